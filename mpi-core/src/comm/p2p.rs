//! Point-to-point calls (MPI 4.1 §3). A source or a tag of `None` is a wildcard.
//!
//! An `Err` means that nothing was started. How an operation ended is in its [`Status`].

use super::Comm;
use crate::engine::{Awaited, Envelope, Wanted};
use crate::{Buffer, Error, Message, Request, Result, SendMode, Status, error};

impl Comm {
    /// Starts a send.
    #[inline(always)]
    pub fn isend(&self, buffer: &Buffer, to: usize, tag: i32, mode: SendMode) -> Result<Request> {
        let ((peer, envelope), mut engine) = (self.address(to, tag)?, self.runtime().lock());
        let request = engine.send(peer, envelope, buffer, mode);
        Ok(engine.leave_send(request))
    }

    /// The same for a caller that is about to wait for it, so that the helper need not be told.
    #[inline(always)]
    pub(super) fn begin_send(&self, buffer: &Buffer, to: usize, tag: i32, mode: SendMode) -> Result<Request> {
        let (peer, envelope) = self.address(to, tag)?;
        Ok(self.runtime().lock().send(peer, envelope, buffer, mode))
    }

    /// Sends, and returns when the buffer is free again.
    #[inline(always)]
    pub fn send(&self, buffer: &Buffer, to: usize, tag: i32) -> Result<()> {
        let request = self.begin_send(buffer, to, tag, SendMode::Blocking)?;
        self.runtime().wait(request).error.map_or(Ok(()), Err)
    }

    /// Starts a receive.
    #[inline(always)]
    pub fn irecv(&self, buffer: Buffer, from: Option<usize>, tag: Option<i32>) -> Result<Request> {
        let (wanted, mut engine) = (self.wanted(from, tag)?, self.runtime().lock());
        let request = engine.receive(wanted, buffer, None);
        Ok(engine.leave(request))
    }

    /// Receives.
    #[inline(always)]
    pub fn recv(&self, buffer: Buffer, from: Option<usize>, tag: Option<i32>) -> Result<Status> {
        Ok(self.receive_now(self.wanted(from, tag)?, buffer))
    }

    #[inline(always)]
    fn receive_now(&self, wanted: Wanted<'_>, buffer: Buffer) -> Status {
        let mut engine = self.runtime().lock();
        let may_spin = self.runtime().may_spin(&engine);
        if let Some(status) = engine.receive_directly(wanted, &buffer, None, may_spin) {
            return status;
        }
        let request = engine.receive(wanted, buffer, None);
        drop(engine);
        self.runtime().wait(request)
    }

    /// Sends and receives at once. The status is the receive's, with the error of either.
    #[inline]
    pub fn sendrecv(
        &self,
        (outgoing, to, send_tag): (&Buffer, usize, i32),
        (incoming, from, receive_tag): (Buffer, Option<usize>, Option<i32>),
    ) -> Result<Status> {
        let wanted = self.wanted(from, receive_tag)?;
        // The send goes first, so that posting the receive overlaps its flight.
        let send = self.begin_send(outgoing, to, send_tag, SendMode::Standard)?;
        let mut status = self.receive_now(wanted, incoming);
        if let Some(error) = self.runtime().wait(send).error {
            status.error.get_or_insert(error);
        }
        Ok(status)
    }

    /// Waits for a message, and leaves it to be received.
    pub fn probe(&self, from: Option<usize>, tag: Option<i32>) -> Result<Status> {
        let wanted = self.wanted(from, tag)?;
        self.runtime()
            .wait_for(|| Awaited::Message(wanted.peer, wanted.pattern), |engine| engine.probe(wanted))
    }

    /// Looks for a message, and leaves it to be received.
    pub fn iprobe(&self, from: Option<usize>, tag: Option<i32>) -> Result<Option<Status>> {
        let wanted = self.wanted(from, tag)?;
        self.runtime().try_once(|engine| engine.probe(wanted)).transpose()
    }

    /// Waits for a message, and sets it aside for [`Runtime::receive_message`](crate::Runtime::receive_message).
    pub fn mprobe(&self, from: Option<usize>, tag: Option<i32>) -> Result<Message> {
        let wanted = self.wanted(from, tag)?;
        self.runtime()
            .wait_for(|| Awaited::Message(wanted.peer, wanted.pattern), |engine| engine.claim(wanted))
    }

    /// Looks for a message, and sets it aside likewise.
    pub fn improbe(&self, from: Option<usize>, tag: Option<i32>) -> Result<Option<Message>> {
        let wanted = self.wanted(from, tag)?;
        self.runtime().try_once(|engine| engine.claim(wanted)).transpose()
    }

    /// Checks a destination and a tag, and gives the destination's rank in the job and the envelope.
    #[inline(always)]
    pub fn address(&self, to: usize, tag: i32) -> Result<(usize, Envelope)> {
        let envelope =
            Envelope { context: self.context().0, source: self.rank() as u32, tag: checked_tag(tag)? };
        Ok((self.peer(to)?, envelope))
    }

    /// Checks a source and a tag.
    #[inline(always)]
    pub(super) fn wanted(&self, from: Option<usize>, tag: Option<i32>) -> Result<Wanted<'_>> {
        let (peer, source) = match from {
            Some(rank) => (self.peer(rank)? as u32, rank as u32),
            None => (Envelope::ANY_SOURCE, Envelope::ANY_SOURCE),
        };
        let tag = tag.map_or(Ok(Envelope::ANY_TAG), checked_tag)?;
        Ok(Wanted { peer, pattern: Envelope { context: self.context().0, source, tag }, group: self.peers() })
    }

    #[inline(always)]
    fn peer(&self, rank: usize) -> Result<usize> {
        self.peers().job_rank(rank).ok_or_else(|| self.no_such_rank(rank))
    }

    #[cold]
    fn no_such_rank(&self, rank: usize) -> Error {
        let group = if self.is_inter() { "remote group" } else { "communicator" };
        error!(Rank, "there is no rank {} in a {group} of size {}", rank as isize, self.peers().size())
    }
}

#[inline(always)]
pub(crate) fn checked_tag(tag: i32) -> Result<i32> {
    if tag < 0 { Err(negative(tag)) } else { Ok(tag) }
}

#[cold]
fn negative(tag: i32) -> Error {
    error!(Tag, "the tag {tag} is not between 0 and {}", i32::MAX)
}
