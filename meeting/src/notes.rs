//! What a rank's runtime and the hub say to each other, over the rank's note socket.

#![allow(missing_docs, reason = "a variant's comment covers its fields")]

use serde::{Deserialize, Serialize};
pub use shrimpi_core::observer::Transfer;

/// From a rank to the hub.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Note {
    /// The rank has come to a standstill, which only a packet can end.
    Stalled { standstill: Standstill },
    /// The answer to a question, which is the hub's one note: a number. A rank answers when it next
    /// sleeps, or else by its helper thread.
    Answer { question: u64, standstill: Option<Standstill>, picture: Picture },
    /// More of the rank's timeline.
    Trace { events: Vec<Event> },
}

/// A state in which no thread of a rank can go on. If two are equal, it lasted from one to the other.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standstill {
    /// Differs once any wait may have ended, or any other thread has run.
    pub digest: u64,
    /// The packets that the rank has sent.
    pub sent: u64,
    /// The packets that it has received.
    pub received: u64,
    /// Whether it waits for the others to finalize.
    pub has_finalized: bool,
}

/// What a rank is waiting for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Picture {
    /// The first few of its waiting threads.
    pub waits: Vec<Wait>,
    /// Whether it waits for the others to finalize.
    pub has_finalized: bool,
    /// The messages that no receive has matched.
    pub unmatched: Sample,
    /// Its sends and receives that are not complete.
    pub pending: Sample,
    /// If no thread waits, the call that one was in.
    pub call: Option<String>,
}

/// One waiting thread.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    /// Such as `MPI_Recv`.
    pub call: String,
    /// Such as ` at ring.c:12`, or nothing.
    pub place: String,
    /// The sends and receives that hold it up.
    pub obstacles: Sample,
    /// What else does, in words, each with the ranks that are to act.
    pub others: Vec<(String, Vec<usize>)>,
}

/// A few of perhaps very many.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// The few.
    pub shown: Vec<Transfer>,
    /// How many others there are.
    pub more: usize,
}

/// Something that a thread of a traced rank did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// The thread's number in its rank.
    pub lane: u32,
    /// Nanoseconds since the job began.
    pub time: u64,
    /// What it did.
    pub deed: Deed,
}

/// What happened in an [`Event`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Deed {
    /// It entered this call.
    Begin { call: std::borrow::Cow<'static, str> },
    /// It left the latest.
    End,
    /// A receive matched `message`, which that lane of its sender sent at that time.
    Match { message: Transfer, lane: u32, sent: u64 },
}
