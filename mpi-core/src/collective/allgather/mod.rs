//! `MPI_Allgather` and `MPI_Allgatherv`. In the costs, n is the size of all blocks together.

pub(super) mod bruck;
mod direct;
mod ring;
mod two_level;

use super::call::check_in_place;
use super::{Algorithm, Allgather, Collective, Kind, Pair, Step, Team, Work};
use crate::{Comm, Result};

impl Allgather {
    fn on_heap<'a>(&'a self, team: Team<'a>, algorithm: Algorithm) -> Work<'a> {
        match algorithm {
            Algorithm::TwoLevel => Box::pin(two_level::run(team.cutting(&self.receive), self)),
            _ => Box::pin(ring::run(team, self)),
        }
    }
}

impl Collective for Allgather {
    const KIND: Kind = Kind::Allgather;

    #[inline(always)]
    fn check(&self, comm: &Comm) -> Result<()> {
        check_in_place(&self.send, true, comm)?;
        self.receive.check(comm.peers().size())
    }

    async fn within(&self, team: Team<'_>) {
        if !team.skips(self.receive.total()) && team.shares(Self::KIND, Step::Allgather(self)) {
            return;
        }
        match team.select(Self::KIND, self.receive.total(), |_| true) {
            Algorithm::Direct => direct::run(team, self).await,
            Algorithm::Bruck => bruck::run(team.indirect().cutting(&self.receive), self).await,
            algorithm => self.on_heap(team, algorithm).await,
        }
    }

    #[inline(always)]
    fn in_pair(&self, pair: Pair<'_>) -> bool {
        pair.allgather(self)
    }

    async fn between(&self, local: Team<'_>, remote: Team<'_>) {
        let own = self.own(local);
        remote.swap_with_all(|_| own.clone(), &self.receive).await;
    }
}
