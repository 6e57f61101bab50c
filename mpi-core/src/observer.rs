//! What a rank tells whoever reports on it: its waits, its calls, its messages and its mistakes.
//!
//! None of it is on the fast path. Waits are told of only once the thread sleeps; a job that is
//! checked or traced sends every message the slow way, behind a label.

use crate::engine::Envelope;
use crate::{Call, Engine, Request};

/// Hears what a rank does. All but `begin` and `end` are called under the engine's lock.
pub trait Observer: Send + Sync {
    /// The calling thread has found nothing to do, and is about to sleep for at most 100 ms. Its
    /// wait cannot end unless [`Engine::events`] changes, or it is [`Awaited::Launcher`].
    fn asleep(&self, engine: &Engine, wait: Wait);

    /// In a traced job, the calling thread has entered `call`.
    fn begin(&self, call: &'static Call);

    /// It has left the latest call that it entered.
    fn end(&self);

    /// The present, for a message that the calling thread sends.
    fn now(&self) -> Moment;

    /// A receive has matched a message that was sent at `sent`.
    fn matched(&self, sent: Moment, message: &Transfer<'_>);

    /// In a checked job, the program has broken a rule.
    fn object(&self, finding: &str) -> !;
}

/// A place on a timeline. It means something only to the observers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    /// Which thread of its rank.
    pub lane: u32,
    /// When.
    pub time: u64,
}

/// What a thread waits in, and for.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    /// The application's call.
    pub call: Option<&'static Call>,
    /// What would end it.
    pub awaited: Awaited,
}

/// What would end a wait.
#[derive(Clone, Copy, Debug)]
pub enum Awaited {
    /// Some of the requests in progress.
    Some,
    /// This one.
    Request(Request),
    /// A message that the pattern accepts, from this rank of the job or from any.
    Message(u32, Envelope),
    /// Word from the launcher that every rank has finalized.
    Launcher,
}

/// A message, or a wish for one.
#[derive(Clone, Copy, Debug)]
pub struct Transfer<'a> {
    /// Whether this rank is the sender.
    pub is_outgoing: bool,
    /// The other end, as a rank of the job; `None` for any.
    pub peer: Option<usize>,
    /// The communicator.
    pub comm: CommName<'a>,
    /// `None` for any. In a collective, the number of those before it on the communicator.
    pub tag: Option<i32>,
    /// Whether it is part of a collective.
    pub is_collective: bool,
    /// The length of the message, or the room for it.
    pub len: usize,
}

/// What reports call a communicator.
#[derive(Clone, Copy, Debug)]
pub struct CommName<'a> {
    /// Its context, without the flags.
    pub context: u64,
    pub(crate) given: Option<&'a str>,
}

impl std::fmt::Display for CommName<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.given {
            Some(name) => write!(f, "communicator {name:?}"),
            None => crate::context::Context(self.context).fmt(f),
        }
    }
}
