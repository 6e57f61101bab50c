//! A reduction to rank 0, and a scatter from there. Across hosts, both work in two levels.
//!
//! Cost: the sum of theirs.

use super::ReduceScatter;
use crate::Buffer;
use crate::collective::{Blocks, Collective, Root, Scatter, Team, reduce};

pub async fn run(team: Team<'_>, call: &ReduceScatter, sum: &Buffer) {
    let whole = reduce::to_scratch(team, 0, call.input(), &call.reducer).await;
    scatter(team, call.send.over(&whole), sum.clone()).await;
}

/// Gives each member its block of what member 0 has.
pub async fn scatter(team: Team<'_>, send: Blocks, receive: Buffer) {
    Scatter { send, receive: Some(receive), root: Root::Rank(0) }.within(team).await;
}
