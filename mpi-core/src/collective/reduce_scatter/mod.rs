//! `MPI_Reduce_scatter` and `MPI_Reduce_scatter_block`.

mod direct;
mod halving;
pub(super) mod shares;
mod via_reduce;

use super::operands::{Operands, unequal};
use super::{Algorithm, Collective, Kind, ReduceScatter, Scatter, Team, check_in_place, on_heap, reduce};
use crate::{Comm, Result, error};

impl Collective for ReduceScatter {
    #[inline(always)]
    fn check(&self, comm: &Comm) -> Result<()> {
        check_in_place(&self.receive, true, comm)?;
        self.send.check(comm.size())?;
        let Some(input) = self.send.whole() else {
            return Err(error!(Arg, "the blocks of a reduction must follow each other in one buffer"));
        };
        if let Some(receive) = &self.receive
            && self.send.get(comm.rank()).len() != receive.len()
        {
            return Err(unequal(self.send.get(comm.rank()).len(), receive.len()));
        }
        Operands::new(&None, input, &self.reducer).check(false)
    }

    async fn within(&self, team: Team<'_>) {
        // In place, the result waits aside until nothing is sent from the start of the vector any more.
        // It cannot wait in this rank's own block: programs expect the rest of the vector to stay.
        let output = self.output(team);
        let aside = (self.receive.is_none() && team.rank() != 0).then(|| team.scratch(output.len()));
        let sum = aside.as_deref().unwrap_or(&output);
        let allows = |algorithm| shares::allows(&self.reducer, algorithm);
        match team.select(Kind::ReduceScatter, self.send.total(), allows) {
            Algorithm::Direct => direct::run(team, &self.send, sum, &self.reducer).await,
            Algorithm::Halving => on_heap(halving::in_scratch(team.cutting(&self.send), self, sum)).await,
            _ => on_heap(via_reduce::run(team.cutting(&self.send).indirect(), self, sum)).await,
        }
        if aside.is_some() {
            team.copy(sum, &output);
        }
    }

    async fn between(&self, local: Team<'_>, remote: Team<'_>) {
        let ours = reduce::to_scratch(local, self.input(), &self.reducer).await;
        let theirs = local.scratch(ours.len());
        if local.rank() == 0 {
            remote.shift((0, &ours), (0, theirs.clone())).await;
        }
        let (send, receive) = (self.send.over(&theirs), Some(self.output(local)));
        local.cutting(&self.send).run(Scatter { send, receive, root: 0.into() }).await;
    }
}
