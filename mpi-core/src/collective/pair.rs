//! Blocking calls between two ranks, as straight-line code. There is nothing to choose there, and
//! choosing would cost as much as the message.
//!
//! Each sends what the default algorithm would, so one rank may decline while the other does not.

use super::{Allgather, Allreduce, Alltoall, Bcast};
use crate::comm::Exchange;
use crate::{Buffer, Fold, SendMode};

/// The longest vector that is set aside on the stack, to be reduced in place.
const ON_STACK: usize = 256;

/// A blocking call on an intracommunicator of two.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    exchange: &'a Exchange<'a>,
    rank: usize,
    /// The other rank, in the job.
    peer: usize,
}

impl<'a> Pair<'a> {
    #[inline(always)]
    pub(super) fn new(exchange: &'a Exchange<'a>) -> Option<Self> {
        let (comm, rank) = (exchange.comm(), exchange.comm().rank());
        let peer = comm.group().job_rank(rank ^ 1).filter(|_| comm.size() == 2 && !comm.is_inter())?;
        Some(Self { exchange, rank, peer })
    }

    /// Sends `outgoing`, does `meanwhile`, and receives `incoming`.
    #[inline(always)]
    fn swap(self, outgoing: &Buffer, meanwhile: impl FnOnce(), incoming: &Buffer, fold: Option<Fold>) {
        let send = self.exchange.send_inline(self.peer, outgoing, SendMode::Standard);
        meanwhile();
        self.exchange.receive_inline(self.peer, incoming, fold).wait();
        send.wait();
    }

    /// Swaps blocks, and meanwhile copies this rank's own. Declines empty ones, which are not sent.
    #[inline(always)]
    fn swap_blocks(self, outgoing: &Buffer, own: Option<&Buffer>, receive: &super::Blocks) -> bool {
        let incoming = receive.get(self.rank ^ 1);
        if outgoing.is_empty() || incoming.is_empty() {
            return false;
        }
        let place_own = || {
            if let Some(Err(error)) = own.map(|own| receive.get(self.rank).copy_from(own)) {
                self.exchange.fail(error);
            }
        };
        self.swap(outgoing, place_own, &incoming, None);
        true
    }

    #[inline(always)]
    pub(super) fn barrier(self) -> bool {
        self.swap(&Buffer::empty(), || {}, &Buffer::empty(), None);
        true
    }

    #[inline(always)]
    pub(super) fn bcast(self, Bcast { buffer, root }: &Bcast) -> bool {
        match root.rank() == self.rank {
            _ if buffer.is_empty() => {}
            true => self.exchange.send_inline(self.peer, buffer, SendMode::Blocking).wait(),
            false => self.exchange.receive_inline(self.peer, buffer, None).wait(),
        }
        true
    }

    #[inline(always)]
    pub(super) fn allgather(self, Allgather { send, receive }: &Allgather) -> bool {
        send.as_ref().is_some_and(|own| self.swap_blocks(own, Some(own), receive))
    }

    #[inline(always)]
    pub(super) fn alltoall(self, Alltoall { send, receive }: &Alltoall) -> bool {
        let Some(send) = send else { return false };
        self.swap_blocks(&send.get(self.rank ^ 1), Some(&send.get(self.rank)), receive)
    }

    #[inline(always)]
    pub(super) fn allreduce(self, Allreduce { send, receive, reducer }: &Allreduce) -> bool {
        let (input, len) = (send.as_ref().unwrap_or(receive), receive.len());
        let (Some(kernel), Some(own), Some(out)) = (reducer.kernel(), input.as_ptr(), receive.as_ptr())
        else {
            return false;
        };
        if len == 0 || len > if own == out { ON_STACK } else { super::select::DOUBLING_PIECE } {
            return false;
        }
        let (mut stack, aside);
        let mut outgoing = input;
        if own == out {
            stack = std::mem::MaybeUninit::<[u8; ON_STACK]>::uninit();
            // SAFETY: the array has room for the vector, and outlives the send.
            aside = unsafe {
                crate::copy::copy(own, stack.as_mut_ptr().cast(), len);
                Buffer::bytes(stack.as_ptr().cast(), len)
            };
            outgoing = &aside;
        }
        // SAFETY: both are dense and equally long, and stay borrowed until the receive is complete.
        self.swap(outgoing, || {}, receive, Some(unsafe { Fold::new(kernel, own, self.rank == 1) }));
        true
    }
}
