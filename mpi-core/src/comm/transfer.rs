//! Sends and receives as values: with no process at the other end, in every mode, or both at once
//! (MPI 4.1 §3.4, §3.7, §3.10).

use std::sync::Arc;

use super::Comm;
use super::buffered::SendBuffer;
use crate::pool::Area;
use crate::{Buffer, Request, Result, Runtime, SendMode, Status};

/// When a send may complete.
#[derive(Clone)]
pub enum Mode {
    /// As soon as its buffer is free again.
    Standard,
    /// Once a receive has matched it.
    Synchronous,
    /// At once, as a copy goes through the first of these that is attached.
    Buffered(Box<[SendBuffer; 3]>),
}

/// A send's arguments, except its communicator.
#[derive(Clone)]
pub struct Outgoing {
    /// What it sends.
    pub buffer: Buffer,
    /// `None` for no process.
    pub to: Option<usize>,
    /// Its tag.
    pub tag: i32,
}

impl Outgoing {
    /// Starts it.
    #[inline(always)]
    pub fn start(&self, comm: &Comm, mode: &Mode) -> Result<Request> {
        match (self.to, mode) {
            (Some(to), Mode::Standard) => comm.isend(&self.buffer, to, self.tag, SendMode::Standard),
            _ => self.start_otherwise(comm, mode),
        }
    }

    // Out of line: only the standard mode is worth its own copies of the engine's fast path.
    #[inline(never)]
    fn start_otherwise(&self, comm: &Comm, mode: &Mode) -> Result<Request> {
        match (self.to, mode) {
            (None, _) => Ok(Request::DONE),
            (Some(to), Mode::Buffered(places)) => {
                let place = places.iter().find(|place| place.attached().is_some()).unwrap_or(&places[0]);
                place.send(comm, &self.buffer, to, self.tag).map(|()| Request::DONE)
            }
            (Some(to), _) => comm.isend(&self.buffer, to, self.tag, SendMode::Synchronous),
        }
    }

    /// Does it, and returns when it is complete.
    #[inline(always)]
    pub fn run(&self, comm: &Comm, mode: &Mode) -> Result<()> {
        match (self.to, mode) {
            (Some(to), Mode::Standard) => comm.send(&self.buffer, to, self.tag),
            _ => comm.runtime().wait(self.start_otherwise(comm, mode)?).error.map_or(Ok(()), Err),
        }
    }
}

/// Which messages a receive or a probe accepts. `None` is a wildcard.
#[derive(Clone, Copy)]
pub struct Pattern {
    /// The source.
    pub from: Option<usize>,
    /// The tag.
    pub tag: Option<i32>,
}

/// A receive's arguments, except its communicator.
#[derive(Clone)]
pub struct Incoming {
    /// Where it receives.
    pub buffer: Buffer,
    /// `None` for no process.
    pub pattern: Option<Pattern>,
}

impl Incoming {
    /// Fails if starting would.
    pub fn check(&self, comm: &Comm) -> Result<()> {
        self.pattern.map_or(Ok(()), |Pattern { from, tag }| comm.wanted(from, tag).map(drop))
    }

    /// Starts it.
    #[inline(always)]
    pub fn start(self, comm: &Comm) -> Result<Request> {
        match self.pattern {
            Some(Pattern { from, tag }) => comm.irecv(self.buffer, from, tag),
            None => Ok(comm.runtime().finished(Status::NOBODY)),
        }
    }
}

/// A send and a receive that have both been started. End it by one of its methods.
#[must_use]
pub struct Swap {
    runtime: Arc<Runtime>,
    send: Request,
    receive: Request,
    /// If the receive was diverted from the send's buffer: our memory, as a buffer, and the send's.
    diverted: Option<(Area, Buffer, Buffer)>,
}

impl Swap {
    /// Starts both, or neither. With `replace` they have the same buffer.
    pub fn start(comm: &Comm, outgoing: Outgoing, mut incoming: Incoming, replace: bool) -> Result<Self> {
        incoming.check(comm)?;
        // The send goes first, so that posting the receive overlaps its flight.
        let (send, mut diverted) = (outgoing.start(comm, &Mode::Standard)?, None);
        // A small message has left already, and its buffer can take the reply directly.
        if replace && send != Request::DONE {
            let mut area = comm.runtime().lock().pool().take(incoming.buffer.len());
            // SAFETY: the swap keeps the area until it has finished with the buffer.
            incoming.buffer = unsafe { Buffer::bytes(area.as_mut_ptr(), incoming.buffer.len()) };
            diverted = Some((area, incoming.buffer.clone(), outgoing.buffer));
        }
        Ok(Self { runtime: comm.runtime().clone(), send, receive: incoming.start(comm)?, diverted })
    }

    async fn end(self) -> Status {
        let mut status = self.runtime.completion(self.receive).await;
        status.error = status.error.or(self.runtime.completion(self.send).await.error);
        if let Some((area, staged, target)) = self.diverted {
            status.error = status.error.or(target.copy_from(&staged.slice(0, status.len)).err());
            self.runtime.lock().pool().keep(area);
        }
        status
    }

    /// The receive's status, with the error of either, once both are complete.
    pub fn wait(self) -> Status {
        self.runtime.clone().block_on(self.end())
    }

    /// One request for both.
    pub fn detach(self) -> Request {
        if self.send == Request::DONE { self.receive } else { self.runtime.clone().spawn(false, self.end()) }
    }
}
