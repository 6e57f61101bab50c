//! Every rank sends its block to every other.
//!
//! Cost: α + n β (p − 1) / p, and p − 1 messages from each rank.

use crate::collective::{Allgather, Team};

#[inline(always)]
pub async fn run(team: Team<'_>, call: &Allgather) {
    let (own, mut batch) = (call.own(team.rank()), team.batch());
    for distance in 1..team.size() {
        batch.send_any(team, team.after(distance), &own);
    }
    call.place_own(team);
    for from in (1..team.size()).map(|distance| team.before(distance)) {
        batch.receive_any(team, from, call.receive.get(from));
    }
    batch.finish().await;
}
