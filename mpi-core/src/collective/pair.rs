//! Calls between two ranks, as straight-line code. There is nothing to choose there, and
//! choosing would cost as much as the message.
//!
//! Each sends what the default algorithm would, so one rank may decline while the other does not.

use super::select::DOUBLING_PIECE;
use super::{Allgather, Allreduce, Alltoall, Bcast, Blocks, Gather, Kind, Reduce, Scatter};
use crate::comm::{Exchange, Stamp};
use crate::op::Reducer;
use crate::{Buffer, Fold, Request, SendMode};

/// The longest vector that is set aside on the stack, to be reduced in place.
const ON_STACK: usize = 256;

/// A call on an intracommunicator of two.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    exchange: &'a Exchange<'a>,
    rank: usize,
    /// The other rank, in the job.
    peer: usize,
    stamp: Stamp,
}

impl<'a> Pair<'a> {
    #[inline(always)]
    pub(super) fn new(exchange: &'a Exchange<'a>, kind: Kind) -> Option<Self> {
        let (comm, rank) = (exchange.comm(), exchange.comm().rank());
        if comm.is_checked() || !comm.algorithms().is_default(kind) {
            return None;
        }
        let peer = comm.group().job_rank(rank ^ 1).filter(|_| comm.size() == 2 && !comm.is_inter())?;
        Some(Self { exchange, rank, peer, stamp: Stamp::PLAIN.plus(kind as usize) })
    }

    /// Sends `outgoing`, does `meanwhile`, and receives `incoming`.
    #[inline(always)]
    fn swap(self, outgoing: &Buffer, meanwhile: impl FnOnce(), incoming: &Buffer, fold: Option<Fold>) {
        let send = self.exchange.send_inline(self.peer, self.stamp, outgoing, SendMode::Standard);
        meanwhile();
        self.exchange.receive_inline(self.peer, self.stamp, incoming, fold).wait();
        send.wait();
    }

    /// Starts a swap. If the send is over at once, as a short one is, the receive is all that is left.
    #[inline(always)]
    fn start_swap(self, outgoing: &Buffer, incoming: &Buffer, fold: Option<Fold>) -> Request {
        let send =
            self.exchange.send_inline(self.peer, self.stamp, outgoing, SendMode::Standard).into_request();
        let receive = self.exchange.receive_inline(self.peer, self.stamp, incoming, fold).into_request();
        if send == Request::DONE {
            return receive;
        }
        let comm = self.exchange.comm().clone();
        self.exchange.comm().runtime().spawn(false, async move {
            let received = comm.runtime().completion(receive).await.ok();
            received.and(comm.runtime().completion(send).await.ok()).map(drop).into()
        })
    }

    /// Swaps blocks, and meanwhile copies this rank's own. Declines empty ones.
    #[inline(always)]
    fn swap_blocks(self, outgoing: &Buffer, own: &Buffer, receive: &Blocks) -> bool {
        let incoming = receive.get(self.rank ^ 1);
        if outgoing.is_empty() || incoming.is_empty() {
            return false;
        }
        self.swap(outgoing, || self.exchange.copy(own, &receive.get(self.rank)), &incoming, None);
        true
    }

    #[inline(always)]
    pub(super) fn barrier(self) -> bool {
        self.swap(&Buffer::empty(), || {}, &Buffer::empty(), None);
        true
    }

    #[inline(always)]
    pub(super) fn bcast(self, Bcast { buffer, root }: &Bcast) -> bool {
        let is_sent = !buffer.is_empty() || self.exchange.comm().algorithms().sends_empty;
        !is_sent || if root.rank() == self.rank { self.give(buffer) } else { self.take(buffer, None) }
    }

    #[inline(always)]
    fn give(self, buffer: &Buffer) -> bool {
        self.exchange.send_inline(self.peer, self.stamp, buffer, SendMode::Blocking).wait();
        true
    }

    #[inline(always)]
    fn take(self, buffer: &Buffer, fold: Option<Fold>) -> bool {
        self.exchange.receive_inline(self.peer, self.stamp, buffer, fold).wait();
        true
    }

    #[inline(always)]
    pub(super) fn reduce(self, Reduce { send, receive, reducer, root }: &Reduce) -> bool {
        match send.as_ref().filter(|_| root.rank() != self.rank) {
            Some(input) => !input.is_empty() && self.give(input),
            None => self.fold(send, receive, reducer).is_some_and(|(_, fold)| self.take(receive, Some(fold))),
        }
    }

    #[inline(always)]
    pub(super) fn gather(self, Gather { send, receive, root }: &Gather) -> bool {
        let Some(own) = send.as_ref().filter(|own| !own.is_empty()) else { return false };
        if root.rank() != self.rank {
            return self.give(own);
        }
        self.exchange.copy(own, &receive.get(self.rank));
        let incoming = receive.get(self.rank ^ 1);
        !incoming.is_empty() && self.take(&incoming, None)
    }

    #[inline(always)]
    pub(super) fn scatter(self, Scatter { send, receive, root }: &Scatter) -> bool {
        let Some(own) = receive.as_ref().filter(|own| !own.is_empty()) else { return false };
        if root.rank() != self.rank {
            return self.take(own, None);
        }
        let Some(outgoing) = Some(send.get(self.rank ^ 1)).filter(|it| !it.is_empty()) else { return false };
        let sent = self.exchange.send_inline(self.peer, self.stamp, &outgoing, SendMode::Standard);
        self.exchange.copy(&send.get(self.rank), own);
        sent.wait();
        true
    }

    #[inline(always)]
    pub(super) fn allgather(self, Allgather { send, receive }: &Allgather) -> bool {
        send.as_ref().is_some_and(|own| self.swap_blocks(own, own, receive))
    }

    #[inline(always)]
    pub(super) fn alltoall(self, Alltoall { send, receive }: &Alltoall) -> bool {
        let Some(send) = send else { return false };
        self.swap_blocks(&send.get(self.rank ^ 1), &send.get(self.rank), receive)
    }

    #[inline(always)]
    pub(super) fn start_barrier(self) -> Option<Request> {
        Some(self.start_swap(&Buffer::empty(), &Buffer::empty(), None))
    }

    /// The input of a reduction that takes one swap, and what folds the other rank's into the result.
    #[inline(always)]
    fn fold<'b>(
        self,
        send: &'b Option<Buffer>,
        receive: &'b Buffer,
        reducer: &Reducer,
    ) -> Option<(&'b Buffer, Fold)> {
        let input = send.as_ref().unwrap_or(receive);
        receive.as_ptr().filter(|_| (1..=DOUBLING_PIECE).contains(&receive.len()))?;
        // SAFETY: both are dense and equally long, and stay valid until the call is complete.
        Some((input, unsafe { Fold::new(reducer.kernel()?, input.as_ptr()?, self.rank == 1) }))
    }

    #[inline(always)]
    pub(super) fn start_allreduce(self, call: &Allreduce) -> Option<Request> {
        let (input, fold) = self
            .fold(&call.send, &call.receive, &call.reducer)
            .filter(|(input, _)| input.as_ptr() != call.receive.as_ptr())?;
        Some(self.start_swap(input, &call.receive, Some(fold)))
    }

    #[inline(always)]
    pub(super) fn allreduce(self, call: &Allreduce) -> bool {
        let Some((mut outgoing, fold)) = self.fold(&call.send, &call.receive, &call.reducer) else {
            return false;
        };
        let (mut stack, aside);
        if outgoing.as_ptr() == call.receive.as_ptr() {
            let len = outgoing.len();
            if len > ON_STACK {
                return false;
            }
            stack = std::mem::MaybeUninit::<[u8; ON_STACK]>::uninit();
            // SAFETY: the array has room for the vector, and outlives the send.
            aside = unsafe {
                outgoing.payload(0, len).copy_to_ptr(stack.as_mut_ptr().cast());
                Buffer::bytes(stack.as_ptr().cast(), len)
            };
            outgoing = &aside;
        }
        self.swap(outgoing, || {}, &call.receive, Some(fold));
        true
    }
}
