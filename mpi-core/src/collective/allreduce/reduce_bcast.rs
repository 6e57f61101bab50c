//! A reduction to rank 0, and a broadcast from there.
//!
//! Cost: the sum of theirs. Along trees that is 2 (p − 1) messages in all, the fewest possible.

use crate::collective::{Operands, Team, reduce};

pub async fn run(team: Team<'_>, operands: Operands<'_>) {
    reduce::to(team, 0, operands).await;
    team.bcast(operands.output, 0).await;
}
