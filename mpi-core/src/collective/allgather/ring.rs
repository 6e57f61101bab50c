//! Each rank passes the block that it got last to the next rank, while that block is in its cache.
//!
//! Cost: (p − 1) α + n β (p − 1) / p, between neighbours only.

use crate::collective::{Allgather, Team};

pub async fn run(team: Team<'_>, call: &Allgather) {
    call.place_own(team);
    let block = |distance| call.receive.get(team.before(distance));
    for round in 1..team.size() {
        team.shift((team.after(1), &block(round - 1)), (team.before(1), block(round))).await;
    }
}
