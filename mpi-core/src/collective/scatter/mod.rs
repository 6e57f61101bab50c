//! `MPI_Scatter` and `MPI_Scatterv`.

mod flat;
pub(super) mod tree;
mod two_level;

use super::call::check_in_place;
use super::{Algorithm, Collective, Kind, Pair, Root, Scatter, Team, Work};
use crate::{Comm, Result};

impl Scatter {
    fn on_heap<'a>(&'a self, team: Team<'a>, algorithm: Algorithm, len: usize) -> Work<'a> {
        match algorithm {
            Algorithm::TwoLevel => Box::pin(two_level::run(team, self, len)),
            shape => Box::pin(tree::run(team, self, shape, len)),
        }
    }
}

impl Collective for Scatter {
    const KIND: Kind = Kind::Scatter;

    #[inline(always)]
    fn check(&self, comm: &Comm) -> Result<()> {
        self.root.check_blocks(&self.send, comm)?;
        check_in_place(&self.receive, self.root.is_here(comm), comm)
    }

    async fn within(&self, team: Team<'_>) {
        match team.select_rooted(Self::KIND, self.root.rank(), &self.send, &self.receive) {
            (Algorithm::Flat, _) => flat::run(team, self).await,
            (algorithm, len) => self.on_heap(team.indirect(), algorithm, len).await,
        }
    }

    #[inline(always)]
    fn in_pair(&self, pair: Pair<'_>) -> bool {
        pair.scatter(self)
    }

    async fn between(&self, _: Team<'_>, remote: Team<'_>) {
        if self.root != Root::Elsewhere {
            flat::run(remote, self).await;
        }
    }
}
