//! How the engine describes messages, to whoever reports on them.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::envelope::Envelope;
use super::requests::Note;
use crate::context::Context;

/// Hears of the messages of a checked or traced job, under the engine's lock.
pub trait Auditor: Send + Sync {
    /// The present, for a message that the calling thread sends.
    fn now(&self) -> Moment;

    /// A receive has matched a message that was sent at `sent`.
    fn matched(&self, sent: Moment, message: &Transfer);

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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transfer {
    /// Whether this rank is the sender.
    pub is_outgoing: bool,
    /// The other end, as a rank of the job; `None` for any.
    pub peer: Option<usize>,
    /// Tells the communicator from others.
    pub context: u64,
    /// What to call it.
    pub comm: String,
    /// `None` for any. In a collective, the number of those before it on the communicator.
    pub tag: Option<i32>,
    /// Whether it is part of a collective.
    pub is_collective: bool,
    /// The length of the message, or the room for it.
    pub len: usize,
}

impl Transfer {
    /// What keeps this receive from matching `message`; `None` if it is no receive of the application.
    pub fn differences(&self, message: &Self) -> Option<Vec<&'static str>> {
        let all = [
            ("source", self.peer.is_some() && self.peer != message.peer),
            ("tag", self.tag.is_some() && self.tag != message.tag),
            ("communicator", self.context != message.context),
        ];
        let different = all.into_iter().filter_map(|(name, differs)| differs.then_some(name));
        (!self.is_outgoing && !self.is_collective).then(|| different.collect())
    }

    /// "from rank 1 with tag 7 on MPI_COMM_WORLD".
    pub fn address(&self) -> String {
        let way = if self.is_outgoing { "to" } else { "from" };
        let peer = self.peer.map_or("any rank".into(), |rank| format!("rank {rank}"));
        let tag = self.tag.map_or("any tag".into(), |tag| format!("tag {tag}"));
        format!("{way} {peer} with {tag} on {}", self.comm)
    }
}

impl std::fmt::Display for Transfer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.is_collective {
            let (tag, apart) = (self.tag.unwrap_or(0), Envelope::APART);
            let kind = if tag < apart { "" } else { "non-blocking " };
            write!(f, "{kind}collective number {} on {}", tag % apart + 1, self.comm)
        } else if self.is_outgoing {
            write!(f, "a send of {} bytes {}", self.len, self.address())
        } else {
            write!(f, "a receive {}", self.address())
        }
    }
}

/// What the application calls its communicators, by context.
#[derive(Default)]
pub(super) struct Names(pub HashMap<u64, String>);

impl Names {
    pub fn of(&self, context: Context) -> String {
        self.0.get(&context.0).map_or_else(|| context.to_string(), |name| format!("communicator {name:?}"))
    }

    pub fn describe(&self, Note { is_outgoing, peer, envelope, len }: Note) -> Transfer {
        Transfer {
            is_outgoing,
            peer: (peer != Envelope::ANY_SOURCE).then_some(peer as usize),
            context: Context::of(envelope.context).0,
            comm: self.of(Context::of(envelope.context)),
            tag: (envelope.tag != Envelope::ANY_TAG).then_some(envelope.tag),
            is_collective: envelope.is_collective(),
            len,
        }
    }
}
