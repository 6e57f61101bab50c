//! `MPI_Bcast`.

mod scatter_allgather;
pub(super) mod tree;
mod two_level;

use super::tree::Tree;
use super::{Algorithm, Bcast, Collective, Kind, Pair, Root, Step, Team, Work};
use crate::{Comm, Result};

impl Bcast {
    fn on_heap<'a>(&'a self, team: Team<'a>, algorithm: Algorithm) -> Work<'a> {
        match algorithm {
            Algorithm::TwoLevel => Box::pin(two_level::run(team, &self.buffer, self.root.rank())),
            _ => Box::pin(scatter_allgather::run(team.sharing(), &self.buffer, self.root.rank())),
        }
    }
}

impl Collective for Bcast {
    const KIND: Kind = Kind::Bcast;

    #[inline(always)]
    fn check(&self, comm: &Comm) -> Result<()> {
        self.root.check(comm)
    }

    async fn within(&self, team: Team<'_>) {
        let step = Step::Bcast { buffer: &self.buffer, root: self.root.rank() };
        if team.skips(self.buffer.len()) || team.shares(Self::KIND, step) {
            return;
        }
        match team.select(Self::KIND, self.buffer.len(), |_| true) {
            long @ (Algorithm::TwoLevel | Algorithm::ScatterAllgather) => self.on_heap(team, long).await,
            shape => tree::run(team, Tree::new(team, self.root.rank(), shape), &self.buffer).await,
        }
    }

    #[inline(always)]
    fn in_pair(&self, pair: Pair<'_>) -> bool {
        pair.bcast(self)
    }

    async fn between(&self, local: Team<'_>, remote: Team<'_>) {
        match self.root {
            Root::Here => remote.send_alone(0, &self.buffer).await,
            Root::Elsewhere => {}
            Root::Rank(root) => {
                if local.rank() == 0 {
                    remote.receive(root, self.buffer.clone()).await;
                }
                Self::of(&self.buffer, 0).within(local).await;
            }
        }
    }
}
