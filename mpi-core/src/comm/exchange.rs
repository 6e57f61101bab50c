//! The messages of one collective call.
//!
//! An algorithm is an `async fn` of an [`Exchange`], and has no errors to handle: the first is kept
//! for the caller, the algorithm runs to its end so that no rank is left waiting, and whatever it
//! sends from then on makes the receiver fail too, so that nobody takes garbage for a result.
//!
//! A message must have exactly the length and the [`Stamp`] that its receive expects.

use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{self, Poll};

use super::{Comm, Context};
use crate::engine::{Awaited, Envelope, Wanted};
use crate::{Buffer, Engine, Error, ErrorClass, Fold, Request, Result, SendMode, Status};

/// A collective's place in its communicator's order, and so the tag of its messages.
#[derive(Clone, Copy, Debug)]
pub struct Ticket(pub i32);

impl Ticket {
    /// The numbers wrap around here. Those of calls that are [apart](Comm::start_apart) have this added.
    pub const APART: i32 = Envelope::APART;
}

/// What a message is: of which collective, and which part of its data. Ranks that disagree on a call
/// may well exchange messages of the lengths that each expects, but those differ in this.
#[derive(Clone, Copy)]
pub(crate) struct Stamp(u8);

impl Stamp {
    pub const PLAIN: Self = Self(0);
    /// How many there are for messages with data. A prime, so that it suits a checksum.
    pub const COUNT: usize = 61;
    /// What no receive expects. It passes on the news that ranks disagree.
    const AT_ODDS: Self = Self(Self::COUNT as u8);

    #[inline(always)]
    pub fn plus(self, step: usize) -> Self {
        Self(((usize::from(self.0) + step) % Self::COUNT) as u8)
    }
}

/// The other end of a message, and the stamp that both ends give it.
#[derive(Clone, Copy)]
pub(crate) struct Partner {
    /// Its rank in the job.
    pub peer: usize,
    pub stamp: Stamp,
}

/// One rank's part in one collective call.
pub struct Exchange<'a> {
    comm: &'a Comm,
    ticket: Ticket,
    /// Whether the caller does nothing else until the call ends.
    pub(crate) is_blocking: bool,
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
        self.next_ticket(false)
    }

    #[inline(always)]
    pub(crate) fn next_ticket(&self, is_apart: bool) -> Ticket {
        // Threads must order their collectives on one communicator, so this needs no atomic update.
        let sequence = &self.0.sequence[usize::from(is_apart)];
        let next = sequence.load(Relaxed);
        sequence.store(next.wrapping_add(1), Relaxed);
        Ticket((next as i32 & (Ticket::APART - 1)) | (i32::from(is_apart) * Ticket::APART))
    }
}

impl<'a> Exchange<'a> {
    /// The call on `comm` that has `ticket`.
    #[inline(always)]
    pub fn new(comm: &'a Comm, ticket: Ticket) -> Self {
        Self { comm, ticket, is_blocking: false, error: OnceLock::new() }
    }

    /// The next call on `comm`, for a caller that waits for its end.
    #[inline(always)]
    pub fn blocking(comm: &'a Comm) -> Self {
        Self { comm, ticket: comm.ticket(), is_blocking: true, error: OnceLock::new() }
    }

    /// Its communicator.
    #[inline(always)]
    pub fn comm(&self) -> &'a Comm {
        self.comm
    }

    /// Its place in the communicator's order.
    pub fn ticket(&self) -> Ticket {
        self.ticket
    }

    /// Waits as a probe for this call's messages from `peer` would, so that reports and losses treat it
    /// as one, but until `ready`, which is told whether there is such a message.
    pub(crate) fn wait_for<T>(&self, peer: usize, mut ready: impl FnMut(bool) -> Option<T>) -> Result<T> {
        let wanted = self.wanted(Partner { peer, stamp: Stamp::PLAIN });
        let look = |engine: &mut Engine| {
            let found = engine.probe(wanted);
            ready(matches!(found, Some(Ok(_)))).map(Ok).or(found.and_then(Result::err).map(Err))
        };
        self.comm.runtime().wait_for(|| Awaited::Message(wanted.peer, wanted.pattern), look)
    }

    /// Starts a send. This and the next are the only copies of the engine's fast paths that all
    /// algorithms share.
    #[inline(never)]
    pub(crate) fn send(&self, to: Partner, buffer: &Buffer, mode: SendMode) -> Pending<'_> {
        self.send_inline(to, buffer, mode)
    }

    /// Starts a receive. In a blocking call it may wait a moment for the message, so start the sends first.
    #[inline(never)]
    pub(crate) fn receive(&self, from: Partner, buffer: &Buffer, fold: Option<Fold>) -> Pending<'_> {
        self.receive_inline(from, buffer, fold)
    }

    /// [`send`](Self::send) without a call.
    #[inline(always)]
    pub(crate) fn send_inline(&self, to: Partner, buffer: &Buffer, mode: SendMode) -> Pending<'_> {
        if self.has_failed() {
            return self.pending(self.send_failure(to));
        }
        let mode = if mode == SendMode::Blocking && !self.is_blocking { SendMode::Standard } else { mode };
        let runtime = self.comm.runtime();
        let request = runtime.lock().send(to.peer, self.envelope(runtime.rank(), to.stamp), buffer, mode);
        self.pending(request)
    }

    #[cold]
    #[inline(never)]
    fn send_failure(&self, Partner { peer, stamp }: Partner) -> Request {
        let (stamp, mode) =
            if self.is_at_odds() { (Stamp::AT_ODDS, SendMode::Standard) } else { (stamp, SendMode::Failure) };
        let runtime = self.comm.runtime();
        runtime.lock().send(peer, self.envelope(runtime.rank(), stamp), &Buffer::empty(), mode)
    }

    /// [`receive`](Self::receive) without a call.
    #[inline(always)]
    pub(crate) fn receive_inline(&self, from: Partner, buffer: &Buffer, fold: Option<Fold>) -> Pending<'_> {
        let (runtime, wanted) = (self.comm.runtime(), self.wanted(from));
        let mut engine = runtime.lock();
        let may_spin = self.is_blocking && runtime.may_spin(&engine);
        if engine.receive_directly(wanted, buffer, fold.as_ref(), may_spin).is_some() {
            return self.pending(Request::DONE);
        }
        self.pending(engine.receive(wanted, buffer.clone(), fold.as_ref()))
    }

    #[inline(always)]
    fn wanted(&self, Partner { peer, stamp }: Partner) -> Wanted<'a> {
        Wanted { peer: peer as u32, pattern: self.envelope(peer, stamp), group: self.comm.peers() }
    }

    /// Copies `source` to `target`, as a message to oneself would. After a failure the source may be
    /// temporary memory that nothing has filled, so nothing is copied.
    #[inline(always)]
    pub(crate) fn copy(&self, source: &Buffer, target: &Buffer) {
        if source.len() != target.len() {
            self.fail(unequal(source.len(), target.len()));
        } else if !self.has_failed() {
            target.copy_from(source).expect("it fits");
        }
    }

    /// Takes up again what [`Pending::into_request`] gave.
    #[inline(always)]
    pub(crate) fn pending(&self, request: Request) -> Pending<'_> {
        Pending { exchange: self, request }
    }

    /// Whether an error has been kept.
    #[inline(always)]
    pub fn has_failed(&self) -> bool {
        self.error.get().is_some()
    }

    /// Whether that error is that ranks disagree on the call.
    pub fn is_at_odds(&self) -> bool {
        matches!(self.error.get().map(Error::class), Some(ErrorClass::NotSame | ErrorClass::Truncate))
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

    /// The source is a rank in the job, so that an intercommunicator's two groups are told apart.
    #[inline(always)]
    fn envelope(&self, source: usize, stamp: Stamp) -> Envelope {
        let marks = Context::COLLECTIVE | u64::from(stamp.0) << Context::STAMP.trailing_zeros();
        Envelope { context: self.comm.context().0 | marks, source: source as u32, tag: self.ticket.0 }
    }
}

#[cold]
fn unequal(sent: usize, due: usize) -> Error {
    let text =
        format_args!("this rank sends itself {sent} bytes where {due} are due; make its two counts agree");
    Error::new(if sent > due { ErrorClass::Truncate } else { ErrorClass::NotSame }, text)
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

    /// Whether it is complete by now.
    pub fn test(&mut self) -> bool {
        let take = |engine: &mut Engine| Some(engine.requests.take(self.request));
        if !self.is_done()
            && let Some(status) = self.exchange.comm.runtime().try_once(take).flatten()
        {
            self.conclude(status);
        }
        self.is_done()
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
        }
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
