//! `MPI_Bcast`.

mod scatter_allgather;
pub(super) mod tree;
mod two_level;

use super::{Algorithm, Bcast, Collective, Kind, Pair, Root, Step, Team, Tree, on_heap};
use crate::{Buffer, Comm, Result};

impl Team<'_> {
    /// A broadcast from member `root`, as a step of another collective.
    #[inline(always)]
    pub(super) fn bcast(self, buffer: &Buffer, root: usize) -> impl Future<Output = ()> + Send {
        self.run(Bcast { buffer: buffer.clone(), root: Root::Rank(root) })
    }
}

impl Collective for Bcast {
    #[inline(always)]
    fn check(&self, comm: &Comm) -> Result<()> {
        self.root.check(comm)
    }

    async fn within(&self, team: Team<'_>) {
        let (buffer, root) = (&self.buffer, self.root.rank());
        if team.skips(buffer.len()) || team.shares(Kind::Bcast, Step::Bcast { buffer, root }) {
            return;
        }
        match team.select(Kind::Bcast, buffer.len(), |_| true) {
            Algorithm::TwoLevel => on_heap(two_level::run(team, buffer, root)).await,
            Algorithm::ScatterAllgather => on_heap(scatter_allgather::run(team, buffer, root)).await,
            shape => tree::run(team, Tree::new(team, root, shape), buffer).await,
        }
    }

    #[inline(always)]
    fn in_pair(&self, pair: Pair<'_>) -> bool {
        if self.buffer.is_empty() && !pair.exchange.comm().algorithms().sends_empty {
            return true;
        }
        if self.root.rank() == pair.rank { pair.give(&self.buffer) } else { pair.take(&self.buffer, None) }
    }

    async fn between(&self, local: Team<'_>, remote: Team<'_>) {
        match self.root {
            Root::Here => remote.send_alone(0, &self.buffer).await,
            Root::Elsewhere => {}
            Root::Rank(root) => {
                if local.rank() == 0 {
                    remote.receive(root, self.buffer.clone()).await;
                }
                local.bcast(&self.buffer, 0).await;
            }
        }
    }
}
