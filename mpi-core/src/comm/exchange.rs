//! The messages of one collective call.
//!
//! An algorithm is an `async fn` of an [`Exchange`], and has no errors to handle: the first is kept
//! for the caller, the algorithm runs to its end so that no rank is left waiting, and whatever it
//! sends from then on makes the receiver fail too, so that nobody takes garbage for a result.

use std::pin::Pin;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{self, Poll};

use super::{Comm, Context};
use crate::engine::Envelope;
use crate::{Buffer, Error, Fold, Request, Result, SendMode};

/// A collective's place in its communicator's order, and so the tag of its messages.
#[derive(Clone, Copy, Debug)]
pub struct Ticket(pub i32);

/// One rank's part in one collective call.
pub struct Exchange<'a> {
    comm: &'a Comm,
    ticket: Ticket,
    error: OnceLock<Error>,
}

/// A send or a receive of a collective. Await each, one at a time, in any order.
#[must_use]
pub struct Pending<'a> {
    exchange: &'a Exchange<'a>,
    request: Request,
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
        Self { comm, ticket, error: OnceLock::new() }
    }

    /// Its communicator.
    #[inline(always)]
    pub fn comm(&self) -> &'a Comm {
        self.comm
    }

    /// Starts a send to member `to` of the communicator's peers.
    #[inline]
    pub fn send(&self, to: usize, buffer: &Buffer, mode: SendMode) -> Pending<'_> {
        let mode = if self.error.get().is_some() { SendMode::Failure } else { mode };
        let (peer, envelope) = (self.peer(to), self.envelope(self.comm.rank()));
        Pending { exchange: self, request: self.comm.runtime().lock().send(peer, envelope, buffer, mode) }
    }

    /// Starts a receive from member `from` of the communicator's peers.
    #[inline]
    pub fn receive(&self, from: usize, buffer: Buffer, fold: Option<Fold>) -> Pending<'_> {
        let (peer, pattern) = (self.peer(from) as u32, self.envelope(from));
        Pending { exchange: self, request: self.comm.runtime().lock().receive(peer, pattern, buffer, fold) }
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
            self.request = Request::DONE;
            if let Some(error) = status.error {
                self.exchange.fail(error);
            }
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
    #[cold]
    fn abandon(&self) {
        let runtime = self.exchange.comm.runtime();
        runtime.lock().cancel(self.request);
        drop(runtime.wait(self.request));
    }
}
