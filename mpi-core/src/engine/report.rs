//! How the engine describes messages, to whoever reports on them.

use std::collections::HashMap;

use super::envelope::Envelope;
use super::requests::Note;
use crate::context::Context;

/// Hears of the messages of a checked or traced job, under the engine's lock.
pub trait Auditor: Send + Sync {
    /// The present, for a message that the calling thread sends.
    fn now(&self) -> Moment;

    /// A receive has matched a message that was sent at `sent`.
    fn matched(&self, sent: Moment, message: &Transfer<'_>);

    /// In a checked job, the program has broken a rule.
    fn object(&self, finding: &str) -> !;
}

/// A place on a timeline. It means something only to the auditors.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    /// Which thread of its rank.
    pub lane: u32,
    /// When.
    pub time: u64,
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
    given: Option<&'a str>,
}

impl std::fmt::Display for CommName<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.given {
            Some(name) => write!(f, "communicator {name:?}"),
            None => Context(self.context).fmt(f),
        }
    }
}

/// What the application calls its communicators, by context.
#[derive(Default)]
pub(super) struct Names(pub HashMap<u64, String>);

impl Names {
    pub fn of(&self, context: u64) -> CommName<'_> {
        let context = Context::of(context).0;
        CommName { context, given: self.0.get(&context).map(String::as_str) }
    }

    pub fn describe(&self, Note { is_outgoing, peer, envelope, len }: Note) -> Transfer<'_> {
        Transfer {
            is_outgoing,
            peer: (peer != Envelope::ANY_SOURCE).then_some(peer as usize),
            comm: self.of(envelope.context),
            tag: (envelope.tag != Envelope::ANY_TAG).then_some(envelope.tag),
            is_collective: envelope.is_collective(),
            len,
        }
    }
}
