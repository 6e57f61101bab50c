//! A rank that has the h blocks from its own on sends them h places back, and so gets the next h.
//! Blocks that wrap round the end go as a second message, so nothing has to be rotated.
//!
//! Cost: ⌈log₂ p⌉ α + n β (p − 1) / p.

use crate::collective::{Allgather, Blocks, Team};

pub async fn run(team: Team<'_>, call: &Allgather) {
    if call.receive.whole().is_some() {
        call.place_own(team);
        return circulate(team, &call.receive, None).await;
    }
    let scratch = team.scratch(call.receive.total());
    let packed = call.receive.over(&scratch);
    team.copy(&call.own(team.rank()), &packed.get(team.rank()));
    circulate(team, &packed, None).await;
    for rank in 0..team.size() {
        team.copy(&packed.get(rank), &call.receive.get(rank));
    }
}

/// Completes `blocks`, of which each member has its own. Member `complete` has all, and is sent none.
pub async fn circulate(team: Team<'_>, blocks: &Blocks, complete: Option<usize>) {
    let (mut held, mut batch) = (1, team.batch());
    while held < team.size() {
        let (count, to, from) = (held.min(team.size() - held), team.before(held), team.after(held));
        for run in team.arc(0..count).filter(|_| complete != Some(to)) {
            batch.send_any(team, to, &blocks.run(run));
        }
        for run in team.arc(held..held + count).filter(|_| complete != Some(team.rank())) {
            batch.receive_any(team, from, blocks.run(run));
        }
        batch.finish().await;
        held += count;
    }
}
