//! Point-to-point calls (MPI 4.1 §3). A source or a tag of `None` is a wildcard.
//!
//! An `Err` means that nothing was started. How an operation ended is in its [`Status`].

use super::Comm;
use crate::engine::Envelope;
use crate::observer::Awaited;
use crate::{Buffer, Error, Message, Request, Result, SendMode, Status, error};

impl Comm {
    /// Starts a send.
    #[inline(always)]
    pub fn isend(&self, buffer: &Buffer, to: usize, tag: i32, mode: SendMode) -> Result<Request> {
        let (peer, envelope) = self.address(to, tag)?;
        Ok(self.runtime().lock().send(peer, envelope, buffer, mode))
    }

    /// Sends, and returns when the buffer is free again.
    #[inline(always)]
    pub fn send(&self, buffer: &Buffer, to: usize, tag: i32) -> Result<()> {
        let request = self.isend(buffer, to, tag, SendMode::Blocking)?;
        self.runtime().wait(request).error.map_or(Ok(()), Err)
    }

    /// Starts a receive.
    #[inline(always)]
    pub fn irecv(&self, buffer: Buffer, from: Option<usize>, tag: Option<i32>) -> Result<Request> {
        let (peer, pattern) = self.pattern(from, tag)?;
        Ok(self.runtime().lock().receive(peer, pattern, buffer, None))
    }

    /// Receives.
    #[inline(always)]
    pub fn recv(&self, buffer: Buffer, from: Option<usize>, tag: Option<i32>) -> Result<Status> {
        Ok(self.receive_now(self.pattern(from, tag)?, buffer))
    }

    #[inline(always)]
    fn receive_now(&self, (peer, pattern): (u32, Envelope), buffer: Buffer) -> Status {
        let mut engine = self.runtime().lock();
        let may_spin = self.runtime().may_spin(&engine);
        if let Some((Envelope { source, tag, .. }, len)) =
            engine.receive_directly((peer as usize, &pattern), (&buffer, 0), None, may_spin)
        {
            return Status { source, tag, len, ..Status::default() };
        }
        let request = engine.receive(peer, pattern, buffer, None);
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
        let pattern = self.pattern(from, receive_tag)?;
        // The send goes first, so that posting the receive overlaps its flight.
        let send = self.isend(outgoing, to, send_tag, SendMode::Standard)?;
        let mut status = self.receive_now(pattern, incoming);
        if let Some(error) = self.runtime().wait(send).error {
            status.error.get_or_insert(error);
        }
        Ok(status)
    }

    /// Waits for a message, and leaves it to be received.
    pub fn probe(&self, from: Option<usize>, tag: Option<i32>) -> Result<Status> {
        let (peer, pattern) = self.pattern(from, tag)?;
        self.runtime()
            .wait_for(|| Awaited::Message(peer, pattern), |engine| engine.probe(peer, &pattern))
            .ok()
    }

    /// Looks for a message, and leaves it to be received.
    pub fn iprobe(&self, from: Option<usize>, tag: Option<i32>) -> Result<Option<Status>> {
        let (peer, pattern) = self.pattern(from, tag)?;
        self.runtime().try_once(|engine| engine.probe(peer, &pattern)).map(Status::ok).transpose()
    }

    /// Waits for a message, and sets it aside for [`Engine::receive_message`](crate::Engine::receive_message).
    pub fn mprobe(&self, from: Option<usize>, tag: Option<i32>) -> Result<Message> {
        let (peer, pattern) = self.pattern(from, tag)?;
        self.runtime().wait_for(|| Awaited::Message(peer, pattern), |engine| engine.claim(peer, &pattern))
    }

    /// Looks for a message, and sets it aside likewise.
    pub fn improbe(&self, from: Option<usize>, tag: Option<i32>) -> Result<Option<Message>> {
        let (peer, pattern) = self.pattern(from, tag)?;
        self.runtime().try_once(|engine| engine.claim(peer, &pattern)).transpose()
    }

    /// Checks a destination and a tag, and gives the destination's rank in the job and the envelope.
    #[inline(always)]
    pub fn address(&self, to: usize, tag: i32) -> Result<(usize, Envelope)> {
        let envelope = Envelope { context: self.context().0, source: self.rank() as u32, tag: checked(tag)? };
        Ok((self.peer(to)?, envelope))
    }

    /// Checks a source and a tag, and gives the source's rank in the job and the pattern.
    #[inline(always)]
    pub fn pattern(&self, from: Option<usize>, tag: Option<i32>) -> Result<(u32, Envelope)> {
        let (peer, source) = match from {
            Some(rank) => (self.peer(rank)? as u32, rank as u32),
            None => (Envelope::ANY_SOURCE, Envelope::ANY_SOURCE),
        };
        let tag = tag.map_or(Ok(Envelope::ANY_TAG), checked)?;
        Ok((peer, Envelope { context: self.context().0, source, tag }))
    }

    #[inline(always)]
    fn peer(&self, rank: usize) -> Result<usize> {
        self.peers().job_rank(rank).ok_or_else(|| self.no_such_rank(rank))
    }

    #[cold]
    fn no_such_rank(&self, rank: usize) -> Error {
        let (size, group) =
            (self.peers().size(), if self.is_inter() { "remote group" } else { "communicator" });
        error!(Rank, "there is no rank {} in a {group} of size {size}", rank as isize)
    }
}

#[inline(always)]
fn checked(tag: i32) -> Result<i32> {
    if tag < 0 { Err(negative(tag)) } else { Ok(tag) }
}

#[cold]
fn negative(tag: i32) -> Error {
    error!(Tag, "the tag {tag} is not between 0 and {}", i32::MAX)
}
