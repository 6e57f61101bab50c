//! `MPI_Reduce`.

mod scatter_gather;
mod tree;
mod two_level;

use super::{
    Algorithm, Collective, Kind, Operands, Pair, Reduce, Root, Scratch, Team, Tree, check_in_place, on_heap,
};
use crate::op::Reducer;
use crate::{Buffer, Comm, Result};

/// Reduces to member `root`, the only one whose output counts.
#[inline(always)]
pub(super) async fn to(team: Team<'_>, root: usize, operands: Operands<'_>) {
    if team.skips(operands.len()) || team.shares(Kind::Reduce, operands.step(Some(root))) {
        return;
    }
    match team.select(Kind::Reduce, operands.len(), |algorithm| operands.allow(team, algorithm)) {
        Algorithm::TwoLevel => on_heap(two_level::run(team, root, operands)).await,
        Algorithm::ScatterGather => on_heap(scatter_gather::run(team, root, operands)).await,
        shape => tree::run(team, Tree::new(team, root, shape), operands).await,
    }
}

/// Reduces to temporary memory at member 0. The others get none.
pub(super) async fn to_scratch<'a>(team: Team<'a>, input: &Buffer, reducer: &Reducer) -> Scratch<'a> {
    let sum = team.scratch(if team.rank() == 0 { input.len() } else { 0 });
    to(team, 0, Operands { input, output: &sum, reducer }).await;
    sum
}

impl Collective for Reduce {
    #[inline(always)]
    fn check(&self, comm: &Comm) -> Result<()> {
        self.root.check(comm)?;
        check_in_place(&self.send, self.root.is_here(comm), comm)?;
        let gets_result = self.root.is_here(comm) && !comm.is_inter();
        Operands::new(&self.send, &self.receive, &self.reducer).check(gets_result)
    }

    #[inline(always)]
    fn within(&self, team: Team<'_>) -> impl Future<Output = ()> + Send {
        to(team, self.root.rank(), Operands::new(&self.send, &self.receive, &self.reducer))
    }

    #[inline(always)]
    fn in_pair(&self, pair: Pair<'_>) -> bool {
        let Self { send, receive, reducer, root } = self;
        let input = send.as_ref().unwrap_or(receive);
        if root.rank() != pair.rank {
            return !input.is_empty() && pair.give(input);
        }
        pair.fold(input, receive, reducer).is_some_and(|fold| pair.take(receive, Some(fold)))
    }

    async fn between(&self, local: Team<'_>, remote: Team<'_>) {
        match (self.root, &self.send) {
            (Root::Here, _) => remote.receive(0, self.receive.clone()).await,
            (Root::Rank(root), Some(input)) => {
                let sum = to_scratch(local, input, &self.reducer).await;
                if local.rank() == 0 {
                    remote.send_alone(root, &sum).await;
                }
            }
            _ => {}
        }
    }
}
