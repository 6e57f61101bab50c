//! The messages of one collective call.
//!
//! An algorithm is an `async fn` of an [`Exchange`], and has no errors to handle: the first is kept
//! for the caller, the algorithm runs to its end so that no rank is left waiting, and whatever it
//! sends from then on makes the receiver fail too, so that nobody takes garbage for a result.

use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{self, Poll};

use super::{Comm, Context};
use crate::engine::{Envelope, Wanted, too_short};
use crate::{Buffer, Error, Fold, Request, Result, SendMode, Status};

/// A collective's place in its communicator's order, and so the tag of its messages.
#[derive(Clone, Copy, Debug)]
pub struct Ticket(pub i32);

/// One rank's part in one collective call.
pub struct Exchange<'a> {
    comm: &'a Comm,
    ticket: Ticket,
    /// Whether the caller does nothing else until the call ends.
    blocking: bool,
    error: OnceLock<Error>,
}

/// A send or a receive of a collective. Await each, one at a time, in any order.
#[must_use]
pub struct Pending<'a> {
    exchange: &'a Exchange<'a>,
    request: Request,
    /// A message shorter than this is an error.
    least: usize,
}

impl Comm {
    /// The next collective's ticket. Take it in the call, for futures are lazy; a persistent
    /// collective takes one for all its starts.
    #[inline(always)]
    pub fn ticket(&self) -> Ticket {
        // Threads must order their collectives on one communicator, so this needs no atomic update.
        let next = self.0.sequence.load(Relaxed);
        self.0.sequence.store(next.wrapping_add(1), Relaxed);
        Ticket(next as i32 & i32::MAX)
    }
}

impl<'a> Exchange<'a> {
    /// The call on `comm` that has `ticket`.
    #[inline(always)]
    pub fn new(comm: &'a Comm, ticket: Ticket) -> Self {
        Self { comm, ticket, blocking: false, error: OnceLock::new() }
    }

    /// The next call on `comm`, for a caller that waits for its end.
    #[inline(always)]
    pub fn blocking(comm: &'a Comm) -> Self {
        Self { comm, ticket: comm.ticket(), blocking: true, error: OnceLock::new() }
    }

    /// Its communicator.
    #[inline(always)]
    pub fn comm(&self) -> &'a Comm {
        self.comm
    }

    /// Starts a send to member `to` of the communicator's peers.
    #[inline]
    pub fn send(&self, to: usize, buffer: &Buffer, mode: SendMode) -> Pending<'_> {
        self.send_in_job(self.peer(to), buffer, mode)
    }

    /// Starts a receive from member `from` of the communicator's peers.
    #[inline]
    pub fn receive(&self, from: usize, buffer: Buffer, fold: Option<Fold>) -> Pending<'_> {
        self.receive_in_job(self.peer(from), buffer, fold)
    }

    /// Starts a send to `peer`, a rank in the job.
    #[inline(always)]
    pub(crate) fn send_in_job(&self, peer: usize, buffer: &Buffer, mode: SendMode) -> Pending<'_> {
        self.pending(self.start_send(peer, buffer, mode))
    }

    /// Starts a receive from `peer`, a rank in the job. In a blocking call it may wait a moment for
    /// the message, so start the sends first.
    #[inline(always)]
    pub(crate) fn receive_in_job(&self, peer: usize, buffer: Buffer, fold: Option<Fold>) -> Pending<'_> {
        self.pending(self.start_receive(peer, &buffer, fold))
    }

    // These two are the only copies of the engine's fast paths that all algorithms share.
    #[inline(never)]
    fn start_send(&self, peer: usize, buffer: &Buffer, mode: SendMode) -> Request {
        self.send_inline(peer, buffer, mode).into_request()
    }

    #[inline(never)]
    fn start_receive(&self, peer: usize, buffer: &Buffer, fold: Option<Fold>) -> Request {
        self.receive_inline(peer, buffer, fold).into_request()
    }

    /// [`send_in_job`](Self::send_in_job) without a call.
    #[inline(always)]
    pub(crate) fn send_inline(&self, peer: usize, buffer: &Buffer, mode: SendMode) -> Pending<'_> {
        let mode = match mode {
            _ if self.has_failed() => SendMode::Failure,
            SendMode::Blocking if !self.blocking => SendMode::Standard,
            mode => mode,
        };
        let runtime = self.comm.runtime();
        let request = runtime.lock().send(peer, self.envelope(runtime.rank()), buffer, mode);
        self.pending(request)
    }

    /// [`receive_in_job`](Self::receive_in_job) without a call.
    #[inline(always)]
    pub(crate) fn receive_inline(&self, peer: usize, buffer: &Buffer, fold: Option<Fold>) -> Pending<'_> {
        let runtime = self.comm.runtime();
        let wanted = Wanted { peer: peer as u32, pattern: self.envelope(peer), group: self.comm.peers() };
        let mut engine = runtime.lock();
        let may_spin = self.blocking && runtime.may_spin(&engine);
        if engine.receive_directly(wanted, buffer, fold.as_ref(), may_spin).is_some() {
            return self.pending(Request::DONE);
        }
        let request = engine.receive(wanted, buffer.clone(), fold);
        self.pending(request)
    }

    /// Takes up again what [`Pending::into_request`] gave.
    #[inline(always)]
    pub(crate) fn pending(&self, request: Request) -> Pending<'_> {
        Pending { exchange: self, request, least: 0 }
    }

    /// Whether an error has been kept.
    #[inline(always)]
    pub fn has_failed(&self) -> bool {
        self.error.get().is_some()
    }

    /// Keeps `error`, if it is the first.
    #[cold]
    pub fn fail(&self, error: Error) {
        let _ = self.error.set(error);
    }

    /// How the call went.
    #[inline(always)]
    pub fn finish(self) -> Result<()> {
        self.error.into_inner().map_or(Ok(()), Err)
    }

    #[inline(always)]
    fn peer(&self, rank: usize) -> usize {
        self.comm.peers().job_rank(rank).expect("an algorithm names only members")
    }

    /// The source is a rank in the job, so that an intercommunicator's two groups are told apart.
    #[inline(always)]
    fn envelope(&self, source: usize) -> Envelope {
        Envelope {
            context: self.comm.context().0 | Context::COLLECTIVE,
            source: source as u32,
            tag: self.ticket.0,
        }
    }
}

impl Future for Pending<'_> {
    type Output = ();

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<()> {
        if self.request != Request::DONE {
            let status = task::ready!(self.exchange.comm.runtime().poll_request(self.request, context));
            self.conclude(status);
        }
        Poll::Ready(())
    }
}

// Only a panic drops one unawaited, and is about to free its buffer.
impl Drop for Pending<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.request != Request::DONE {
            self.abandon();
        }
    }
}

impl Pending<'_> {
    /// Whether it was complete when it started, as a short send is.
    #[inline(always)]
    pub fn is_done(&self) -> bool {
        self.request == Request::DONE
    }

    /// What awaiting it does in a blocking call.
    #[inline(always)]
    pub(crate) fn wait(mut self) {
        if self.request != Request::DONE {
            self.conclude(self.exchange.comm.runtime().wait(self.request));
        }
    }

    #[inline(always)]
    fn conclude(&mut self, status: Status) {
        self.request = Request::DONE;
        if let Some(error) = status.error {
            self.exchange.fail(error);
        } else if status.len < self.least {
            self.exchange.fail(too_short(status.source, status.len, self.least));
        }
    }

    /// Makes it an error if fewer than `len` bytes come.
    #[inline(always)]
    pub(crate) fn of_at_least(mut self, len: usize) -> Self {
        self.least = len;
        self
    }

    /// The bare request, which the caller must see to its end.
    #[inline(always)]
    pub(crate) fn into_request(self) -> Request {
        ManuallyDrop::new(self).request
    }

    #[cold]
    fn abandon(&self) {
        let runtime = self.exchange.comm.runtime();
        runtime.lock().cancel_any(self.request);
        drop(runtime.wait(self.request));
    }
}
