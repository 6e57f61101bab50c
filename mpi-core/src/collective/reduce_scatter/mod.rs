//! `MPI_Reduce_scatter` and `MPI_Reduce_scatter_block`.

mod direct;
mod halving;
pub(super) mod shares;
mod via_reduce;

use super::call::{check_in_place, check_lengths};
use super::fold::check_items;
use super::{Algorithm, Collective, Kind, ReduceScatter, Team, Work, reduce};
use crate::{Buffer, Comm, Result, error};

impl ReduceScatter {
    /// Where this rank's block of the result belongs.
    #[inline(always)]
    fn output(&self, team: Team<'_>) -> Buffer {
        self.receive.clone().unwrap_or_else(|| self.input().slice(0, self.send.get(team.rank()).len()))
    }

    fn on_heap<'a>(&'a self, team: Team<'a>, algorithm: Algorithm, sum: &'a Buffer) -> Work<'a> {
        if algorithm == Algorithm::ViaReduce {
            return Box::pin(via_reduce::run(team.indirect(), self, sum));
        }
        Box::pin(async move {
            let scratch = team.scratch(self.send.total());
            halving::run(team, &self.send, &self.send.over(&scratch), sum, &self.reducer).await;
        })
    }
}

impl Collective for ReduceScatter {
    const KIND: Kind = Kind::ReduceScatter;

    fn calls_back(&self) -> bool {
        self.reducer.as_builtin().is_none()
    }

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
        match team.select(Self::KIND, self.send.total(), |algorithm| shares::allows(&self.reducer, algorithm))
        {
            Algorithm::Direct => direct::run(team, &self.send, sum, &self.reducer).await,
            algorithm => self.on_heap(team.cutting(&self.send), algorithm, sum).await,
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
        via_reduce::scatter(local.cutting(&self.send), self.send.over(&theirs), self.output(local)).await;
    }
}
