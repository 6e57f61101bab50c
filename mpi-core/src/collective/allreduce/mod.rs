//! `MPI_Allreduce`.
//!
//! Every rank gets the same bits: either one rank computes an item for all, or all combine the same
//! operands in the same order.

mod direct;
mod doubling;
mod reduce_bcast;
mod scatter_allgather;
mod two_level;

use super::call::{check_in_place, check_lengths};
use super::fold::check_items;
use super::operands::Operands;
use super::select::DOUBLING_PIECE;
use super::{Algorithm, Allreduce, Bcast, Collective, Kind, Pair, Team, Work, reduce};
use crate::{Comm, Request, Result};

#[inline(always)]
async fn among(team: Team<'_>, operands: Operands<'_>) {
    if team.skips(operands.len()) || team.shares(Kind::Allreduce, operands.step(None)) {
        return;
    }
    match team.select(Kind::Allreduce, operands.len(), |algorithm| operands.allow(team, algorithm)) {
        Algorithm::Doubling if operands.len() <= DOUBLING_PIECE => doubling::run(team, operands).await,
        Algorithm::Direct => direct::run(team, operands).await,
        algorithm => on_heap(team, operands, algorithm).await,
    }
}

fn on_heap<'a>(team: Team<'a>, operands: Operands<'a>, algorithm: Algorithm) -> Work<'a> {
    match algorithm {
        Algorithm::Doubling => Box::pin(doubling::run_in_pieces(team, operands)),
        Algorithm::ReduceBcast => Box::pin(reduce_bcast::run(team, operands)),
        Algorithm::TwoLevel => Box::pin(two_level::run(team, operands)),
        _ => Box::pin(scatter_allgather::run(team, operands)),
    }
}

impl Collective for Allreduce {
    const KIND: Kind = Kind::Allreduce;

    fn calls_back(&self) -> bool {
        self.reducer.as_builtin().is_none()
    }

    #[inline(always)]
    fn check(&self, comm: &Comm) -> Result<()> {
        check_in_place(&self.send, true, comm)?;
        check_lengths(&self.send, &self.receive)?;
        check_items(&self.receive, &self.reducer)
    }

    #[inline(always)]
    fn within(&self, team: Team<'_>) -> impl Future<Output = ()> + Send {
        among(team, Operands::new(&self.send, &self.receive, &self.reducer))
    }

    #[inline(always)]
    fn in_pair(&self, pair: Pair<'_>) -> bool {
        pair.allreduce(self)
    }

    #[inline(always)]
    fn start_in_pair(&self, pair: Pair<'_>) -> Option<Request> {
        pair.start_allreduce(self)
    }

    async fn between(&self, local: Team<'_>, remote: Team<'_>) {
        let input = self.send.as_ref().unwrap_or(&self.receive);
        let sum = reduce::to_scratch(local, 0, input, &self.reducer).await;
        if local.rank() == 0 {
            remote.shift((0, &sum), (0, self.receive.clone())).await;
        }
        Bcast::of(&self.receive, 0).within(local).await;
    }
}
