//! `MPI_Allreduce`.
//!
//! Every rank gets the same bits: either one rank computes an item for all, or all combine the same
//! operands in the same order.

mod direct;
mod doubling;
mod reduce_bcast;
mod scatter_allgather;
mod two_level;

use std::mem::MaybeUninit;

use super::select::DOUBLING_PIECE;
use super::{Algorithm, Allreduce, Collective, Kind, Operands, Pair, Team, check_in_place, on_heap, reduce};
use crate::{Buffer, Comm, Request, Result};

/// The longest vector that one of two ranks sets aside on the stack, to be reduced in place.
const ON_STACK: usize = 256;

impl Collective for Allreduce {
    #[inline(always)]
    fn check(&self, comm: &Comm) -> Result<()> {
        check_in_place(&self.send, true, comm)?;
        Operands::new(&self.send, &self.receive, &self.reducer).check(true)
    }

    #[inline(always)]
    async fn within(&self, team: Team<'_>) {
        let operands = Operands::new(&self.send, &self.receive, &self.reducer);
        if team.skips(operands.len()) || team.shares(Kind::Allreduce, operands.step(None)) {
            return;
        }
        match team.select(Kind::Allreduce, operands.len(), |algorithm| operands.allow(team, algorithm)) {
            Algorithm::Doubling if operands.len() <= DOUBLING_PIECE => doubling::run(team, operands).await,
            Algorithm::Doubling => on_heap(doubling::run_in_pieces(team, operands)).await,
            Algorithm::Direct => direct::run(team, operands).await,
            Algorithm::ReduceBcast => on_heap(reduce_bcast::run(team, operands)).await,
            Algorithm::TwoLevel => on_heap(two_level::run(team, operands)).await,
            _ => on_heap(scatter_allgather::run(team, operands)).await,
        }
    }

    #[inline(always)]
    fn in_pair(&self, pair: Pair<'_>) -> bool {
        let mut outgoing = self.send.as_ref().unwrap_or(&self.receive);
        let Some(fold) = pair.fold(outgoing, &self.receive, &self.reducer) else { return false };
        let (mut stack, aside);
        if outgoing.as_ptr() == self.receive.as_ptr() {
            let len = outgoing.len();
            if len > ON_STACK {
                return false;
            }
            stack = MaybeUninit::<[u8; ON_STACK]>::uninit();
            // SAFETY: the array has room for the vector, and outlives the send.
            aside = unsafe {
                outgoing.payload(0, len).copy_to_ptr(stack.as_mut_ptr().cast());
                Buffer::bytes(stack.as_ptr().cast(), len)
            };
            outgoing = &aside;
        }
        pair.swap(outgoing, &self.receive, Some(fold))
    }

    #[inline(always)]
    fn start_in_pair(&self, pair: Pair<'_>) -> Option<Request> {
        let input = self.send.as_ref().filter(|input| input.as_ptr() != self.receive.as_ptr())?;
        let fold = pair.fold(input, &self.receive, &self.reducer)?;
        Some(pair.start_swap(input, &self.receive, Some(fold)))
    }

    async fn between(&self, local: Team<'_>, remote: Team<'_>) {
        let sum = reduce::to_scratch(local, self.send.as_ref().unwrap_or(&self.receive), &self.reducer).await;
        if local.rank() == 0 {
            remote.shift((0, &sum), (0, self.receive.clone())).await;
        }
        local.bcast(&self.receive, 0).await;
    }
}
