//! Operations in progress, and the requests that name them. An operation's buffer is not here, but
//! with the part that is working on it.
//!
//! ```text
//! send       Queued ──▶ Begun or Lent ──▶ Flushing ──▶ Done
//! receive    Posted ──▶ Filling ─────────────────────▶ Done
//! task       Running ◀─▶ Suspended;  Running ────────▶ Done
//! external   External ───────────────────────────────▶ Done
//! ```

use std::collections::VecDeque;
use std::mem::{self, ManuallyDrop};
use std::pin::Pin;

use super::envelope::Envelope;
use crate::{Error, Result, error};

/// One step of the generation in a request's upper half.
const GENERATION: u64 = 1 << 32;

/// Names an operation, until its status is taken or it is released. It holds a generation, so it
/// never names a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Request(u64);

impl Request {
    /// A send that was complete when it returned. It takes no memory, and is never used up.
    pub const DONE: Self = Self(0);

    /// As a number, which is never `u64::MAX`.
    pub fn to_raw(self) -> u64 {
        self.0
    }

    /// The inverse of [`to_raw`](Self::to_raw). The status of a number that names nothing is an error.
    pub fn from_raw(raw: u64) -> Self {
        Self(raw)
    }

    #[inline(always)]
    fn index(self) -> usize {
        self.0 as u32 as usize
    }

    #[inline(always)]
    fn is_live(self) -> bool {
        self.0 & GENERATION != 0
    }
}

/// How an operation ended. The source, tag and length are those of a received message.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Status {
    /// The sender's rank in the communicator.
    pub source: u32,
    /// The message's tag. It is negative only after a receive from no process.
    pub tag: i32,
    /// The packed bytes that were received, or that a probed message has.
    pub len: usize,
    /// Whether the operation was cancelled before it took effect.
    pub cancelled: bool,
    /// Why it failed, if it did.
    pub error: Option<Error>,
}

impl Status {
    /// Of a receive from no process.
    pub const NOBODY: Self = Self { source: u32::MAX, tag: -1, len: 0, cancelled: false, error: None };
    pub(super) const CANCELLED: Self = Self { source: 0, tag: 0, len: 0, cancelled: true, error: None };

    /// The error, if there is one.
    #[inline]
    pub fn ok(mut self) -> Result<Self> {
        self.error.take().map_or(Ok(self), Err)
    }

    #[inline(always)]
    pub(crate) fn of(envelope: Envelope, len: usize) -> Self {
        Self { source: envelope.source, tag: envelope.tag, len, ..Self::default() }
    }
}

impl From<Result<()>> for Status {
    fn from(result: Result<()>) -> Self {
        Self { error: result.err(), ..Self::default() }
    }
}

/// Work that the engine's progress drives, such as a non-blocking collective.
pub(crate) struct Task {
    pub future: Pin<Box<dyn Future<Output = Status> + Send>>,
    /// Whether running or dropping it may run code of the application.
    pub calls_back: bool,
}

pub(super) enum State {
    /// A send in its peer's line, of which nothing has left.
    Queued,
    /// An eager send of several packets, of which some have left.
    Begun,
    /// A send whose buffer waits for its receiver, under this loan's number.
    Lent(u64),
    /// A send that its transport has taken, but still holds.
    Flushing,
    /// A receive at this place in the queue of posted ones.
    Posted(u32),
    /// A matched receive whose bytes are on their way.
    Filling,
    /// A task that some thread is running. If it is `woken` meanwhile, it runs again.
    Running { woken: bool },
    /// A task that awaits a request, or its turn.
    Suspended(Task),
    /// Its maker completes it.
    External,
    /// It holds its status until that is taken.
    Done(Status),
}

/// What happens when an operation completes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Then {
    /// Its status is kept until it is taken.
    Keep,
    /// It is kept, and this task goes on.
    Resume(Request),
    /// It is kept, and listed in [`Requests::reported`].
    Report,
    Release,
}

/// A message, or the wish for one.
#[derive(Clone, Copy)]
pub(super) struct Note {
    pub is_outgoing: bool,
    /// A rank in the job, or `Envelope::ANY_SOURCE`.
    pub peer: u32,
    pub envelope: Envelope,
    pub len: usize,
}

impl Note {
    #[inline(always)]
    pub fn incoming(peer: usize, envelope: Envelope, len: usize) -> Self {
        Self { is_outgoing: false, peer: peer as u32, envelope, len }
    }

    #[inline(always)]
    pub fn peer(&self) -> usize {
        self.peer as usize
    }
}

pub(super) struct Operation {
    /// Its index, below a generation that is odd while it is in use.
    pub name: Request,
    pub state: State,
    pub then: Then,
    pub note: Option<Note>,
}

impl Operation {
    /// The old state must own nothing: it is not `Suspended`, nor `Done` with its error untaken.
    #[inline(always)]
    pub fn move_on(&mut self, state: State) {
        mem::forget(mem::replace(&mut self.state, state));
    }
}

/// The operations of one rank. The slab is our own, as it writes an operation in place: through
/// `slotmap`, a posted receive costs a sixth more.
#[derive(Default)]
pub struct Requests {
    all: Vec<Operation>,
    free: Vec<u32>,
    /// Tasks that can go on.
    runnable: VecDeque<Request>,
    pub(super) reported: Vec<Request>,
    /// Counts what a waiting thread would want to know of.
    pub(super) events: u64,
}

impl Requests {
    #[inline(always)]
    pub(super) fn add(&mut self, state: State, note: Option<Note>) -> Request {
        // Were it dropped on a panic below, it would have to be built on the stack and copied.
        let state = ManuallyDrop::new(state);
        let index = self.free.pop().unwrap_or_else(|| self.grow());
        let operation = &mut self.all[index as usize];
        operation.move_on(ManuallyDrop::into_inner(state));
        (operation.then, operation.note) = (Then::Keep, note);
        operation.name.0 = operation.name.0.wrapping_add(GENERATION);
        operation.name
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        let index = u32::try_from(self.all.len() + 1).expect("fewer than 2^32 operations") - 1;
        let name = Request(index.into());
        self.all.push(Operation { name, state: State::External, then: Then::Keep, note: None });
        index
    }

    /// A request that stays incomplete until its maker gives it to [`complete`](Self::complete).
    pub fn add_external(&mut self) -> Request {
        self.add(State::External, None)
    }

    /// Has the threads that wait look again, for something that no request stands for.
    #[inline(always)]
    pub fn stir(&mut self) {
        self.events += 1;
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.free.len() == self.all.len()
    }

    #[inline(always)]
    pub(super) fn get(&self, request: Request) -> Option<&Operation> {
        self.all.get(request.index()).filter(|operation| operation.name == request && request.is_live())
    }

    #[inline(always)]
    fn get_mut(&mut self, request: Request) -> Option<&mut Operation> {
        self.all.get_mut(request.index()).filter(|operation| operation.name == request && request.is_live())
    }

    #[inline(always)]
    pub(super) fn state(&self, request: Request) -> Option<&State> {
        Some(&self.get(request)?.state)
    }

    /// An operation that is known to exist.
    #[inline(always)]
    pub(super) fn at(&mut self, request: Request) -> &mut Operation {
        debug_assert!(self.get(request).is_some());
        &mut self.all[request.index()]
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Operation> {
        self.all.iter().filter(|operation| operation.name.is_live())
    }

    /// Whether [`take`](Self::take) would give a status.
    #[inline(always)]
    pub fn is_done(&self, request: Request) -> bool {
        matches!(self.state(request), None | Some(State::Done(_)))
    }

    /// The status of a complete operation, which uses the request up.
    #[inline(always)]
    pub fn take(&mut self, request: Request) -> Option<Status> {
        let Some(operation) = self.get_mut(request) else { return Some(absent(request)) };
        let State::Done(status) = &mut operation.state else { return None };
        let status = Status { error: status.error.take(), ..*status };
        operation.name.0 = operation.name.0.wrapping_add(GENERATION);
        self.free.push(request.index() as u32);
        Some(status)
    }

    /// The status of a complete operation; the request stays.
    pub fn peek(&self, request: Request) -> Option<Status> {
        match self.state(request) {
            Some(State::Done(status)) => Some(status.clone()),
            Some(_) => None,
            None => Some(absent(request)),
        }
    }

    /// Gives the request up. The operation goes on, and its status is dropped.
    pub fn release(&mut self, request: Request) {
        if self.take(request).is_none() {
            self.at(request).then = Then::Release;
        }
    }

    /// Completes a request from [`add_external`](Self::add_external), and no other.
    pub fn complete(&mut self, request: Request, status: Status) {
        if let Some(State::External) = self.state(request) {
            self.finish(request, status);
        }
    }

    #[inline(always)]
    pub(crate) fn finish(&mut self, request: Request, status: Status) {
        self.events += 1;
        let operation = self.at(request);
        operation.move_on(State::Done(status));
        if operation.then != Then::Keep {
            self.follow_up(request);
        }
    }

    #[inline(never)]
    fn follow_up(&mut self, request: Request) {
        match self.at(request).then {
            Then::Keep => {}
            Then::Resume(task) => self.runnable.push_back(task),
            Then::Report => self.reported.push(request),
            Then::Release => drop(self.take(request)),
        }
    }

    #[cold]
    pub(super) fn fail(&mut self, request: Request, error: &Error) {
        let envelope = self.at(request).note.map(|note| note.envelope).unwrap_or_default();
        let status = Status::of(Envelope { tag: envelope.tag.max(0), ..envelope }, 0);
        self.finish(request, Status { error: Some(error.clone()), ..status });
    }

    /// The request of a task that this thread is about to run.
    pub(crate) fn add_task(&mut self) -> Request {
        self.add(State::Running { woken: false }, None)
    }

    /// Has `task` go on when `request`, which is incomplete, completes.
    pub(crate) fn resume_after(&mut self, request: Request, task: Request) {
        self.at(request).then = Then::Resume(task);
    }

    #[inline(always)]
    pub(crate) fn has_runnable(&self) -> bool {
        !self.runnable.is_empty()
    }

    /// Takes out a task that can go on; one that calls back only if this thread `may`.
    pub(crate) fn next_runnable(&mut self, may: impl Fn() -> bool) -> Option<(Request, Task)> {
        loop {
            let is_barred =
                |it| matches!(self.state(it), Some(State::Suspended(task)) if task.calls_back && !may());
            let request = self.runnable.remove(self.runnable.iter().position(|&it| !is_barred(it))?)?;
            match self.get_mut(request).map(|operation| &mut operation.state) {
                Some(State::Running { woken }) => *woken = true,
                Some(state @ State::Suspended(_)) => {
                    if let State::Suspended(task) = mem::replace(state, State::Running { woken: false }) {
                        return Some((request, task));
                    }
                }
                _ => {}
            }
        }
    }

    /// Puts back a task that has to wait.
    pub(crate) fn suspend(&mut self, request: Request, task: Task) {
        let before = mem::replace(&mut self.at(request).state, State::Suspended(task));
        if let State::Running { woken: true } = before {
            self.runnable.push_back(request);
            self.events += 1;
        }
    }
}

#[inline]
fn absent(request: Request) -> Status {
    if request == Request::DONE { Status::default() } else { stale() }
}

#[cold]
fn stale() -> Status {
    Err(error!(Request, "the request has been completed or freed already")).into()
}
