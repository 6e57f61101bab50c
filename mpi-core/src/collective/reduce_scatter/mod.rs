//! `MPI_Reduce_scatter` and `MPI_Reduce_scatter_block`.

mod direct;
mod halving;
mod via_reduce;

use super::call::{check_in_place, check_lengths};
use super::fold::check_items;
use super::operands::Operands;
use super::select::{LONGEST_PIECE, SHARE};
use super::{Algorithm, Blocks, Collective, Kind, Team, Work, blocks, reduce};
use crate::op::Reducer;
use crate::{Buffer, Comm, Result, error};

/// All ranks' vectors are combined item by item in rank order, and each rank gets one block.
pub struct ReduceScatter {
    /// This rank's vector: an even or a packed block for each rank of the local group.
    pub send: Blocks,
    /// For this rank's block of the result. In place, that goes to the start of `send`.
    pub receive: Option<Buffer>,
    /// How items combine.
    pub reducer: Reducer,
}

impl ReduceScatter {
    fn input(&self) -> &Buffer {
        self.send.whole().expect("listed blocks are refused")
    }

    /// Where this rank's block of the result belongs.
    #[inline(always)]
    fn output(&self, team: Team<'_>) -> Buffer {
        self.receive.clone().unwrap_or_else(|| self.input().slice(0, self.send.get(team.rank()).len()))
    }

    fn on_heap<'a>(&'a self, team: Team<'a>, algorithm: Algorithm, sum: &'a Buffer) -> Work<'a> {
        if algorithm == Algorithm::ViaReduce {
            return Box::pin(via_reduce::run(team, self, sum));
        }
        Box::pin(async move {
            let scratch = team.scratch(self.send.total());
            halving::run(team, &self.send, &self.send.over(&scratch), sum, &self.reducer).await;
        })
    }
}

impl Collective for ReduceScatter {
    const KIND: Kind = Kind::ReduceScatter;

    #[inline(always)]
    fn check(&self, comm: &Comm) -> Result<()> {
        check_in_place(&self.receive, true, comm)?;
        self.send.check(comm.size())?;
        if self.send.whole().is_none() {
            return Err(error!(Arg, "the blocks of a reduction must follow each other in one buffer"));
        }
        if let Some(receive) = &self.receive {
            check_lengths(&Some(self.send.get(comm.rank())), receive)?;
        }
        check_items(self.input(), &self.reducer)
    }

    async fn within(&self, team: Team<'_>) {
        // In place, the result waits aside until nothing is sent from the start of the vector any more.
        // It cannot wait in this rank's own block: programs expect the rest of the vector to stay.
        let output = self.output(team);
        let aside = (self.receive.is_none() && team.rank() != 0).then(|| team.scratch(output.len()));
        let sum = aside.as_deref().unwrap_or(&output);
        match team.select(Self::KIND, self.send.total(), |algorithm| allows(&self.reducer, algorithm)) {
            Algorithm::Direct => direct::run(team, &self.send, sum, &self.reducer).await,
            algorithm => self.on_heap(team, algorithm, sum).await,
        }
        if aside.is_some() {
            team.copy(sum, &output);
        }
    }

    async fn between(&self, local: Team<'_>, remote: Team<'_>) {
        let ours = reduce::to_scratch(local, 0, self.input(), &self.reducer).await;
        let theirs = local.scratch(ours.len());
        if local.rank() == 0 {
            remote.shift((0, &ours), (0, theirs.clone())).await;
        }
        via_reduce::scatter(local, self.send.over(&theirs), self.output(local)).await;
    }
}

#[inline(always)]
fn allows(reducer: &Reducer, algorithm: Algorithm) -> bool {
    algorithm != Algorithm::Halving || reducer.is_commutative()
}

/// The pieces in which `team` shares out a long reduction.
pub(super) fn pieces(team: Team<'_>, operands: Operands<'_>) -> impl Iterator<Item = (usize, usize)> + use<> {
    blocks::pieces(operands.len(), LONGEST_PIECE.min(team.size() * SHARE), operands.item())
}

/// Cuts the output into shares, and reduces this rank's. The others are left with anything.
pub(super) async fn into_shares(team: Team<'_>, operands: Operands<'_>) -> Blocks {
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
