//! `MPI_Gather` and `MPI_Gatherv`.

mod flat;
pub(super) mod tree;
mod two_level;

use super::{Algorithm, Collective, Gather, Kind, Pair, Root, Team, check_in_place, on_heap};
use crate::{Comm, Result};

impl Collective for Gather {
    #[inline(always)]
    fn check(&self, comm: &Comm) -> Result<()> {
        self.root.check_blocks(&self.receive, comm)?;
        check_in_place(&self.send, self.root.is_here(comm), comm)
    }

    async fn within(&self, team: Team<'_>) {
        match team.select_rooted(Kind::Gather, self.root.rank(), &self.receive, &self.send) {
            (Algorithm::Flat, _) => flat::run(team, self).await,
            (Algorithm::TwoLevel, len) => on_heap(two_level::run(team.indirect(), self, len)).await,
            (shape, len) => on_heap(tree::run(team.indirect(), self, shape, len)).await,
        }
    }

    #[inline(always)]
    fn in_pair(&self, pair: Pair<'_>) -> bool {
        let Some(own) = self.send.as_ref().filter(|own| !own.is_empty()) else { return false };
        if self.root.rank() != pair.rank {
            return pair.give(own);
        }
        pair.exchange.copy(own, &self.receive.get(pair.rank));
        let incoming = self.receive.get(pair.rank ^ 1);
        !incoming.is_empty() && pair.take(&incoming, None)
    }

    async fn between(&self, _: Team<'_>, remote: Team<'_>) {
        if self.root != Root::Elsewhere {
            flat::run(remote, self).await;
        }
    }
}
