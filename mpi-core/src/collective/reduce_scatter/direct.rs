//! Every rank sends each block straight to its owner, who folds them in one by one.
//!
//! Cost: α + n β (p − 1) / p, and p − 1 messages from each rank. It needs no temporary memory.

use crate::Buffer;
use crate::collective::{Blocks, Team};
use crate::op::Reducer;

/// `sum` is this rank's block of `input`, or overlaps none of it.
#[inline(always)]
pub async fn run(team: Team<'_>, input: &Blocks, sum: &Buffer, reducer: &Reducer) {
    let mut sends = team.batch();
    for to in (1..team.size()).map(|distance| team.after(distance)) {
        sends.send_any(team, to, &input.get(to));
    }
    let own = input.get(team.rank());
    if team.size() == 1 || team.skips(own.len()) {
        team.copy(&own, sum);
        return sends.finish().await;
    }
    for turn in 1..team.size() {
        // Round the ring, no two ranks wait for the same sender. Rank order has to grow outwards.
        let from = if turn <= team.rank() || reducer.is_commutative() { team.before(turn) } else { turn };
        team.fold((from, team.side_of(from)), reducer, if turn == 1 { &own } else { sum }, sum).await;
    }
    sends.finish().await;
}
