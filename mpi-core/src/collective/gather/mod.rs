//! `MPI_Gather` and `MPI_Gatherv`.

mod flat;
pub(super) mod tree;
mod two_level;

use super::call::check_in_place;
use super::{Algorithm, Collective, Gather, Kind, Pair, Root, Team, Work};
use crate::{Comm, Result};

impl Gather {
    fn on_heap<'a>(&'a self, team: Team<'a>, algorithm: Algorithm, len: usize) -> Work<'a> {
        match algorithm {
            Algorithm::TwoLevel => Box::pin(two_level::run(team, self, len)),
            shape => Box::pin(tree::run(team, self, shape, len)),
        }
    }
}

impl Collective for Gather {
    const KIND: Kind = Kind::Gather;

    #[inline(always)]
    fn check(&self, comm: &Comm) -> Result<()> {
        self.root.check_blocks(&self.receive, comm)?;
        check_in_place(&self.send, self.root.is_here(comm), comm)
    }

    async fn within(&self, team: Team<'_>) {
        match team.select_rooted(Self::KIND, self.root.rank(), &self.receive, &self.send) {
            (Algorithm::Flat, _) => flat::run(team, self).await,
            (algorithm, len) => self.on_heap(team.indirect(), algorithm, len).await,
        }
    }

    #[inline(always)]
    fn in_pair(&self, pair: Pair<'_>) -> bool {
        pair.gather(self)
    }

    async fn between(&self, _: Team<'_>, remote: Team<'_>) {
        if self.root != Root::Elsewhere {
            flat::run(remote, self).await;
        }
    }
}
