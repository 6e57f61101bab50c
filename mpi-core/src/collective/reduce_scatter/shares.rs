//! The first step of the reductions of long vectors, after which each rank has a share of the result.

use super::{direct, halving};
use crate::collective::select::{LONGEST_PIECE, SHARE};
use crate::collective::{Algorithm, Blocks, Kind, Operands, Team};
use crate::op::Reducer;

#[inline(always)]
pub fn allows(reducer: &Reducer, algorithm: Algorithm) -> bool {
    algorithm != Algorithm::Halving || reducer.is_commutative()
}

/// The pieces in which `team` shares out a long reduction.
pub fn pieces<'a>(
    team: Team<'a>,
    operands: Operands<'a>,
) -> impl Iterator<Item = (Team<'a>, (usize, usize))> {
    operands.pieces(team.sharing(), LONGEST_PIECE.min(team.size() * SHARE))
}

/// Cuts the output into shares, and reduces this rank's. The others are left with anything.
pub async fn into_shares(team: Team<'_>, operands: Operands<'_>) -> Blocks {
    let input = Blocks::shares(operands.input, team.size(), operands.item());
    let (output, reducer) = (input.over(operands.output), operands.reducer);
    let sum = output.get(team.rank());
    let allows = |algorithm| algorithm != Algorithm::ViaReduce && allows(reducer, algorithm);
    match team.select(Kind::ReduceScatter, operands.len(), allows) {
        Algorithm::Halving => halving::run(team, &input, &output, &sum, reducer).await,
        _ => direct::run(team, &input, &sum, reducer).await,
    }
    output
}
