//! `MPI_Scatter` and `MPI_Scatterv`.

mod flat;
pub(super) mod tree;
mod two_level;

use super::{Algorithm, Collective, Kind, Pair, Root, Scatter, Team, check_in_place, on_heap};
use crate::{Comm, Result};

impl Collective for Scatter {
    #[inline(always)]
    fn check(&self, comm: &Comm) -> Result<()> {
        self.root.check_blocks(&self.send, comm)?;
        check_in_place(&self.receive, self.root.is_here(comm), comm)
    }

    async fn within(&self, team: Team<'_>) {
        match team.select_rooted(Kind::Scatter, self.root.rank(), &self.send, &self.receive) {
            (Algorithm::Flat, _) => flat::run(team, self).await,
            (Algorithm::TwoLevel, len) => on_heap(two_level::run(team.indirect(), self, len)).await,
            (shape, len) => on_heap(tree::run(team.indirect(), self, shape, len)).await,
        }
    }

    #[inline(always)]
    fn in_pair(&self, pair: Pair<'_>) -> bool {
        let Some(own) = self.receive.as_ref().filter(|own| !own.is_empty()) else { return false };
        if self.root.rank() != pair.rank {
            return pair.take(own, None);
        }
        let outgoing = self.send.get(pair.rank ^ 1);
        if outgoing.is_empty() {
            return false;
        }
        let sent = pair.send(&outgoing);
        pair.exchange.copy(&self.send.get(pair.rank), own);
        sent.wait();
        true
    }

    async fn between(&self, _: Team<'_>, remote: Team<'_>) {
        if self.root != Root::Elsewhere {
            flat::run(remote, self).await;
        }
    }
}
