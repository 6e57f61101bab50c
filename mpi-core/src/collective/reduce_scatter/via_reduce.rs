//! A reduction to rank 0, and a scatter from there. Across hosts, both work in two levels.
//!
//! Cost: the sum of theirs.

use crate::Buffer;
use crate::collective::{ReduceScatter, Scatter, Team, reduce};

pub async fn run(team: Team<'_>, call: &ReduceScatter, sum: &Buffer) {
    let whole = reduce::to_scratch(team, call.input(), &call.reducer).await;
    team.run(Scatter { send: call.send.over(&whole), receive: Some(sum.clone()), root: 0.into() }).await;
}
