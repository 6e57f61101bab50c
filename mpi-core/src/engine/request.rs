//! Operations in progress, and the requests that name them.

use std::mem;
use std::ops::{Index, IndexMut};
use std::pin::Pin;

use super::{Engine, Envelope, SendMode};
use crate::context::Context;
use crate::pool::Area;
use crate::transport::Offer;
use crate::{Buffer, Error, Fold, Result, error};

/// Names an operation, until its status is taken or it is released.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Request(pub(super) u32);

impl Request {
    /// A send that was complete when it returned. It takes no memory, and is never used up.
    pub const DONE: Self = Self(0);

    /// A small number: below the most operations that were ever in progress at once, plus one.
    pub fn to_raw(self) -> u32 {
        self.0
    }

    /// The inverse of [`to_raw`](Self::to_raw). The status of a number that names nothing is an error.
    pub fn from_raw(raw: u32) -> Self {
        Self(raw)
    }
}

/// How an operation ended. The source, tag and length are those of a received message.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Status {
    /// The sender's rank in the communicator.
    pub source: u32,
    /// The message's tag.
    pub tag: i32,
    /// The packed bytes that were received, or that a probed message has.
    pub len: usize,
    /// Whether the operation was cancelled before it took effect.
    pub cancelled: bool,
    /// Why it failed, if it did.
    pub error: Option<Error>,
}

impl Status {
    /// The error, if there is one.
    #[inline]
    pub fn ok(mut self) -> Result<Self> {
        self.error.take().map_or(Ok(self), Err)
    }
}

impl From<Result<()>> for Status {
    fn from(result: Result<()>) -> Self {
        Self { error: result.err(), ..Self::default() }
    }
}

/// Work that the engine's progress drives, such as a non-blocking collective.
pub(crate) type Task = Pin<Box<dyn Future<Output = Status> + Send>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Free,
    /// A send in its peer's backlog, of which nothing has left.
    Queued,
    /// An eager send of several packets, of which some have left.
    Begun,
    /// A send whose receiver knows of it.
    Announced,
    /// A send that its transport has taken, but still holds.
    Flushing,
    /// A receive at this place in the queue of posted ones.
    Posted(u32),
    /// A matched receive.
    Receiving,
    /// A matched receive that its transport is filling.
    Fetching,
    /// A task, or a request that its maker completes.
    External,
    Done,
}

/// What happens when an operation completes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Then {
    /// Its status is kept until it is taken.
    Keep,
    /// It is kept, and this task goes on.
    Resume(u32),
    Release,
    /// It held an early message, which now goes to this receive.
    Forward(u32),
}

/// What an operation owns.
pub(super) enum Owned {
    Nothing,
    /// The memory behind its buffer.
    Storage(Area),
    Task(Task),
    /// A task that some thread is running was told to go on.
    Reminder,
}

/// While it is free, everything from `then` on has its first value again.
pub(super) struct Operation {
    pub stage: Stage,
    /// A rank in the job, or `Envelope::ANY_SOURCE`.
    pub peer: u32,
    pub envelope: Envelope,
    pub buffer: Buffer,
    /// The length of the message received.
    pub len: usize,
    /// A send's bytes that have left, or the end of its stream while it has one; a receive's bytes
    /// that have yet to come.
    pub cursor: usize,
    pub mode: SendMode,
    /// How many parties (the receiver, a stream) still read an announced send's buffer.
    pub readers: u8,
    /// The send that a receive is fetching from.
    pub partner: u32,
    pub then: Then,
    pub cancelled: bool,
    pub error: Option<Error>,
    pub fold: Option<Fold>,
    /// What it has offered to its peer.
    pub offer: Option<Offer>,
    pub owned: Owned,
}

impl Operation {
    fn new(stage: Stage) -> Self {
        Self {
            stage,
            peer: 0,
            envelope: Envelope::default(),
            buffer: Buffer::empty(),
            len: 0,
            cursor: 0,
            mode: SendMode::Standard,
            readers: 0,
            partner: 0,
            then: Then::Keep,
            cancelled: false,
            error: None,
            fold: None,
            offer: None,
            owned: Owned::Nothing,
        }
    }

    #[inline(always)]
    fn status(&self, error: Option<Error>) -> Status {
        let Envelope { source, tag, .. } = self.envelope;
        Status { source, tag, len: self.len, cancelled: self.cancelled, error }
    }
}

pub(super) struct Operations {
    all: Vec<Operation>,
    free: Vec<u32>,
}

impl Operations {
    pub fn new() -> Self {
        Self { all: vec![Operation::new(Stage::Done)], free: Vec::new() }
    }

    #[inline(always)]
    pub fn add(&mut self, stage: Stage, peer: u32, envelope: Envelope, buffer: Buffer) -> u32 {
        let id = self.free.pop().unwrap_or_else(|| self.grow());
        let operation = &mut self[id];
        (operation.stage, operation.peer, operation.envelope) = (stage, peer, envelope);
        // A free operation's buffer is empty, and has nothing to drop.
        mem::forget(mem::replace(&mut operation.buffer, buffer));
        operation.len = 0;
        id
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        self.all.push(Operation::new(Stage::Free));
        u32::try_from(self.all.len() - 1).expect("fewer than 2^32 operations")
    }

    #[inline(always)]
    pub fn remove(&mut self, id: u32) {
        let operation = &mut self[id];
        (operation.stage, operation.then, operation.cancelled) = (Stage::Free, Then::Keep, false);
        (operation.buffer, operation.error, operation.fold) = (Buffer::empty(), None, None);
        self.free.push(id);
    }

    /// The operation that `peer` names, if it has one of that number at that stage.
    #[inline]
    pub fn named_by(&mut self, peer: usize, id: u32, stage: Stage) -> Option<&mut Operation> {
        self.all
            .get_mut(id as usize)
            .filter(|operation| operation.stage == stage && operation.peer as usize == peer)
    }

    #[inline(always)]
    pub fn stage(&self, id: u32) -> Stage {
        self.all.get(id as usize).map_or(Stage::Free, |operation| operation.stage)
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.free.len() + 1 == self.all.len()
    }

    pub fn ids(&self) -> std::ops::Range<u32> {
        1..self.all.len() as u32
    }
}

impl Index<u32> for Operations {
    type Output = Operation;

    #[inline(always)]
    fn index(&self, id: u32) -> &Operation {
        &self.all[id as usize]
    }
}

impl IndexMut<u32> for Operations {
    #[inline(always)]
    fn index_mut(&mut self, id: u32) -> &mut Operation {
        &mut self.all[id as usize]
    }
}

impl Engine {
    /// Whether [`take`](Self::take) would give a status.
    #[inline(always)]
    pub fn is_done(&self, request: Request) -> bool {
        matches!(self.operations.stage(request.0), Stage::Done | Stage::Free)
    }

    /// The status of a complete operation, which uses the request up.
    #[inline(always)]
    pub fn take(&mut self, request: Request) -> Option<Status> {
        match self.operations.stage(request.0) {
            _ if request == Request::DONE => Some(Status::default()),
            Stage::Done => {
                let operation = &mut self.operations[request.0];
                let error = operation.error.take();
                let status = operation.status(error);
                self.operations.remove(request.0);
                Some(status)
            }
            Stage::Free => Some(stale()),
            _ => None,
        }
    }

    /// The status of a complete operation; the request stays.
    pub fn peek(&self, request: Request) -> Option<Status> {
        match self.operations.stage(request.0) {
            Stage::Done => Some(self.operations[request.0].status(self.operations[request.0].error.clone())),
            Stage::Free => Some(stale()),
            _ => None,
        }
    }

    /// Gives the request up. The operation goes on, and its status is dropped.
    pub fn release(&mut self, request: Request) {
        match self.operations.stage(request.0) {
            Stage::Free => {}
            Stage::Done => drop(self.take(request)),
            _ => self.operations[request.0].then = Then::Release,
        }
    }

    /// Asks that a send or a receive be cancelled. It still has to complete; its status tells.
    /// A collective goes on regardless.
    pub fn cancel(&mut self, request: Request) {
        if !self.is_done(request) && self.operations[request.0].envelope.context & Context::COLLECTIVE == 0 {
            self.cancel_any(request);
        }
    }

    pub(crate) fn cancel_any(&mut self, request: Request) {
        match self.operations.stage(request.0) {
            Stage::Posted(place) => {
                self.posted.remove(place);
                self.complete_cancelled(request.0);
            }
            Stage::Queued | Stage::Announced => self.cancel_send(request.0),
            _ => {}
        }
    }

    /// A request that stays incomplete until it is given to [`complete_external`](Self::complete_external).
    pub fn add_external(&mut self) -> Request {
        let id = self.operations.add(Stage::External, 0, Envelope::default(), Buffer::empty());
        self.audit_external(id);
        Request(id)
    }

    /// Completes a request from [`add_external`](Self::add_external).
    pub fn complete_external(&mut self, request: Request, status: Status) {
        if self.operations.stage(request.0) == Stage::External {
            let operation = &mut self.operations[request.0];
            (operation.envelope.source, operation.envelope.tag) = (status.source, status.tag);
            (operation.len, operation.cancelled, operation.error) =
                (status.len, status.cancelled, status.error);
            operation.owned = Owned::Nothing;
            self.complete(request.0);
        }
    }

    #[inline(always)]
    pub(super) fn complete(&mut self, id: u32) {
        self.events += 1;
        let operation = &mut self.operations[id];
        operation.stage = Stage::Done;
        if operation.then != Then::Keep || operation.offer.is_some() {
            self.follow_up(id);
        }
    }

    #[inline(never)]
    fn follow_up(&mut self, id: u32) {
        let operation = &mut self.operations[id];
        if let Some(offer) = operation.offer.take() {
            self.chores.push_back(super::Chore::Withdraw { peer: operation.peer as usize, offer });
        }
        match operation.then {
            Then::Keep => {}
            Then::Resume(task) => self.runnable.push_back(task),
            Then::Release => self.operations.remove(id),
            Then::Forward(receive) => self.forward(id, receive),
        }
    }

    pub(super) fn complete_cancelled(&mut self, id: u32) {
        self.operations[id].cancelled = true;
        self.complete(id);
    }

    #[cold]
    pub(super) fn fail(&mut self, id: u32, error: Error) {
        (self.operations[id].error, self.operations[id].len) = (Some(error), 0);
        self.complete(id);
    }
}

#[cold]
fn stale() -> Status {
    Err(error!(Request, "the request has been completed or freed already")).into()
}
