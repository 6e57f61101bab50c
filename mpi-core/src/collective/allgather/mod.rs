//! `MPI_Allgather` and `MPI_Allgatherv`. In the costs, n is the size of all blocks together.

pub(super) mod bruck;
mod direct;
mod ring;
mod two_level;

use super::{Algorithm, Allgather, Collective, Kind, Pair, Step, Team, check_in_place, on_heap};
use crate::{Comm, Result};

impl Collective for Allgather {
    #[inline(always)]
    fn check(&self, comm: &Comm) -> Result<()> {
        check_in_place(&self.send, true, comm)?;
        self.receive.check(comm.peers().size())
    }

    async fn within(&self, team: Team<'_>) {
        if !team.skips(self.receive.total()) && team.shares(Kind::Allgather, Step::Allgather(self)) {
            return;
        }
        match team.select(Kind::Allgather, self.receive.total(), |_| true) {
            Algorithm::Direct => direct::run(team, self).await,
            Algorithm::Bruck => bruck::run(team.indirect().cutting(&self.receive), self).await,
            Algorithm::TwoLevel => on_heap(two_level::run(team.cutting(&self.receive), self)).await,
            _ => on_heap(ring::run(team, self)).await,
        }
    }

    #[inline(always)]
    fn in_pair(&self, pair: Pair<'_>) -> bool {
        self.send.as_ref().is_some_and(|own| pair.swap_blocks(own, own, &self.receive))
    }

    async fn between(&self, local: Team<'_>, remote: Team<'_>) {
        let own = self.own(local.rank());
        remote.swap_with_all(|_| own.clone(), &self.receive).await;
    }
}
