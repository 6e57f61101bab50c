//! `MPI_Reduce`.

mod scatter_gather;
mod tree;
mod two_level;

use super::call::{check_in_place, check_lengths};
use super::fold::check_items;
use super::operands::Operands;
use super::tree::Tree;
use super::{Algorithm, Collective, Kind, Pair, Reduce, Root, Scratch, Team, Work};
use crate::op::Reducer;
use crate::{Buffer, Comm, Result};

/// Reduces to member `root`, the only one whose output counts.
#[inline(always)]
pub(super) async fn to(team: Team<'_>, root: usize, operands: Operands<'_>) {
    if team.skips(operands.len()) || team.shares(Kind::Reduce, operands.step(Some(root))) {
        return;
    }
    match team.select(Kind::Reduce, operands.len(), |algorithm| operands.allow(team, algorithm)) {
        long @ (Algorithm::TwoLevel | Algorithm::ScatterGather) => on_heap(team, root, operands, long).await,
        shape => tree::run(team, Tree::new(team, root, shape), operands).await,
    }
}

fn on_heap<'a>(team: Team<'a>, root: usize, operands: Operands<'a>, algorithm: Algorithm) -> Work<'a> {
    match algorithm {
        Algorithm::TwoLevel => Box::pin(two_level::run(team, root, operands)),
        _ => Box::pin(scatter_gather::run(team, root, operands)),
    }
}

/// Reduces to temporary memory at member `root`. The others get none.
pub(super) async fn to_scratch<'a>(
    team: Team<'a>,
    root: usize,
    input: &Buffer,
    reducer: &Reducer,
) -> Scratch<'a> {
    let sum = team.scratch(if team.rank() == root { input.len() } else { 0 });
    to(team, root, Operands { input, output: &sum, reducer }).await;
    sum
}

impl Collective for Reduce {
    const KIND: Kind = Kind::Reduce;

    fn calls_back(&self) -> bool {
        self.reducer.as_builtin().is_none()
    }

    #[inline(always)]
    fn check(&self, comm: &Comm) -> Result<()> {
        self.root.check(comm)?;
        check_in_place(&self.send, self.root.is_here(comm), comm)?;
        if self.root.is_here(comm) && !comm.is_inter() {
            check_lengths(&self.send, &self.receive)?;
        }
        check_items(self.send.as_ref().unwrap_or(&self.receive), &self.reducer)
    }

    #[inline(always)]
    fn within(&self, team: Team<'_>) -> impl Future<Output = ()> + Send {
        to(team, self.root.rank(), Operands::new(&self.send, &self.receive, &self.reducer))
    }

    #[inline(always)]
    fn in_pair(&self, pair: Pair<'_>) -> bool {
        pair.reduce(self)
    }

    async fn between(&self, local: Team<'_>, remote: Team<'_>) {
        match (self.root, &self.send) {
            (Root::Here, _) => remote.receive(0, self.receive.clone()).await,
            (Root::Rank(root), Some(input)) => {
                let sum = to_scratch(local, 0, input, &self.reducer).await;
                if local.rank() == 0 {
                    remote.send_alone(root, &sum).await;
                }
            }
            _ => {}
        }
    }
}
