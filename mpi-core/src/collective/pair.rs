//! The parts of calls between two ranks, which are straight-line code. There is nothing to choose
//! there, and choosing would cost as much as the message.
//!
//! Each call sends what the default algorithm would, so one rank may decline while the other does not.

use super::select::DOUBLING_PIECE;
use super::{Blocks, Kind};
use crate::comm::{Exchange, Partner, Pending, Stamp};
use crate::op::Reducer;
use crate::{Buffer, Fold, Request, SendMode};

/// A call on an intracommunicator of two.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub(super) exchange: &'a Exchange<'a>,
    pub(super) rank: usize,
    other: Partner,
}

impl<'a> Pair<'a> {
    #[inline(always)]
    pub(super) fn new(exchange: &'a Exchange<'a>, kind: Kind) -> Option<Self> {
        let (comm, rank) = (exchange.comm(), exchange.comm().rank());
        if comm.is_checked() || !comm.algorithms().is_default(kind) {
            return None;
        }
        let peer = comm.group().job_rank(rank ^ 1).filter(|_| comm.size() == 2 && !comm.is_inter())?;
        Some(Self { exchange, rank, other: Partner { peer, stamp: Stamp::PLAIN.plus(kind as usize) } })
    }

    /// Starts a send.
    #[inline(always)]
    pub(super) fn send(self, buffer: &Buffer) -> Pending<'a> {
        self.exchange.send_inline(self.other, buffer, SendMode::Standard)
    }

    /// Sends, as all that is left of the call, and returns true.
    #[inline(always)]
    pub(super) fn give(self, buffer: &Buffer) -> bool {
        self.exchange.send_inline(self.other, buffer, SendMode::Blocking).wait();
        true
    }

    /// Receives, and returns true.
    #[inline(always)]
    pub(super) fn take(self, buffer: &Buffer, fold: Option<Fold>) -> bool {
        self.exchange.receive_inline(self.other, buffer, fold).wait();
        true
    }

    /// Sends `outgoing` while it receives `incoming`, and returns true.
    #[inline(always)]
    pub(super) fn swap(self, outgoing: &Buffer, incoming: &Buffer, fold: Option<Fold>) -> bool {
        let send = self.send(outgoing);
        self.take(incoming, fold);
        send.wait();
        true
    }

    /// Starts a swap. If the send is over at once, as a short one is, the receive is all that is left.
    #[inline(always)]
    pub(super) fn start_swap(self, outgoing: &Buffer, incoming: &Buffer, fold: Option<Fold>) -> Request {
        let send = self.send(outgoing).into_request();
        let receive = self.exchange.receive_inline(self.other, incoming, fold).into_request();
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
    pub(super) fn swap_blocks(self, outgoing: &Buffer, own: &Buffer, receive: &Blocks) -> bool {
        let incoming = receive.get(self.rank ^ 1);
        if outgoing.is_empty() || incoming.is_empty() {
            return false;
        }
        let send = self.send(outgoing);
        self.exchange.copy(own, &receive.get(self.rank));
        self.take(&incoming, None);
        send.wait();
        true
    }

    /// What folds the other rank's vector into the result, for a reduction that takes one swap.
    #[inline(always)]
    pub(super) fn fold(self, input: &Buffer, output: &Buffer, reducer: &Reducer) -> Option<Fold> {
        output.as_ptr().filter(|_| (1..=DOUBLING_PIECE).contains(&output.len()))?;
        // SAFETY: both are dense and equally long, and stay valid until the call is complete.
        Some(unsafe { Fold::new(reducer.kernel()?, input.as_ptr()?, self.rank == 1) })
    }
}
