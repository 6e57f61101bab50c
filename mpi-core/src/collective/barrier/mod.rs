//! `MPI_Barrier`.

mod dissemination;
mod tree;
mod two_level;

use super::select::BARRIER_RADIX;
use super::{Algorithm, Barrier, Collective, Kind, Pair, Reach, Step, Team, on_heap};
use crate::{Buffer, Request};

impl Collective for Barrier {
    async fn within(&self, team: Team<'_>) {
        if team.shares(Kind::Barrier, Step::Barrier { root: None }) {
            return;
        }
        let radix = match team.select(Kind::Barrier, 0, |_| true) {
            Algorithm::Direct => team.size(),
            Algorithm::Dissemination if team.reach == Reach::Host => BARRIER_RADIX.0,
            Algorithm::Dissemination => BARRIER_RADIX.1,
            Algorithm::TwoLevel => return on_heap(two_level::run(team)).await,
            shape => return tree::run(team, shape, async {}).await,
        };
        dissemination::run(team, radix).await;
    }

    #[inline(always)]
    fn in_pair(&self, pair: Pair<'_>) -> bool {
        pair.swap(&Buffer::empty(), &Buffer::empty(), None)
    }

    #[inline(always)]
    fn start_in_pair(&self, pair: Pair<'_>) -> Option<Request> {
        Some(pair.start_swap(&Buffer::empty(), &Buffer::empty(), None))
    }

    async fn between(&self, local: Team<'_>, remote: Team<'_>) {
        let meet = async { remote.shift((0, &Buffer::empty()), (0, Buffer::empty())).await };
        tree::run(local, Algorithm::Knomial, meet).await;
    }
}
