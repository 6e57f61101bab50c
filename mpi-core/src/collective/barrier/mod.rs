//! `MPI_Barrier`.

mod dissemination;
mod tree;
mod two_level;

use super::Reach;
use super::select::BARRIER_RADIX;
use super::{Algorithm, Barrier, Collective, Kind, Pair, Step, Team, Work};
use crate::{Buffer, Comm, Request, Result};

impl Collective for Barrier {
    const KIND: Kind = Kind::Barrier;

    #[inline(always)]
    fn check(&self, _: &Comm) -> Result<()> {
        Ok(())
    }

    async fn within(&self, team: Team<'_>) {
        if team.shares(Self::KIND, Step::Barrier { root: None }) {
            return;
        }
        let radix = match team.select(Self::KIND, 0, |_| true) {
            Algorithm::Direct => team.size(),
            Algorithm::Dissemination if team.reach == Reach::Host => BARRIER_RADIX.0,
            Algorithm::Dissemination => BARRIER_RADIX.1,
            Algorithm::TwoLevel => return on_heap(team).await,
            shape => return tree::run(team, shape, async {}).await,
        };
        dissemination::run(team, radix).await;
    }

    #[inline(always)]
    fn in_pair(&self, pair: Pair<'_>) -> bool {
        pair.barrier()
    }

    #[inline(always)]
    fn start_in_pair(&self, pair: Pair<'_>) -> Option<Request> {
        pair.start_barrier()
    }

    async fn between(&self, local: Team<'_>, remote: Team<'_>) {
        let meet = async { remote.shift((0, &Buffer::empty()), (0, Buffer::empty())).await };
        tree::run(local, Algorithm::Knomial, meet).await;
    }
}

fn on_heap(team: Team<'_>) -> Work<'_> {
    Box::pin(two_level::run(team))
}
