//! Everything that an agent and its parent say to each other.

#![allow(missing_docs, reason = "a variant's comment covers its fields")]

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::Failure;
use crate::meeting::Sum;
use crate::office::Record;
use crate::tree::Brief;

/// While this many bytes wait for [`Down::Taken`], an agent reads no more from its ranks, and says `Taken`
/// to no branch. So every channel can always be read, even while mpiexec's own output is blocked.
pub const WINDOW: usize = 512 << 10;

/// To an agent from its parent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Down {
    /// Shows that the parent is alive.
    Beat,
    /// Has the agent start those below it, and answer [`Up::Ready`].
    Brief { brief: Brief },
    /// Standard input for ranks on this host; no bytes mean its end. The next waits for [`Up::Fed`].
    Input { host: usize, bytes: ByteBuf },
    /// The parent has dealt with this many bytes of output and notes.
    Taken { bytes: usize },
    /// A PMI entry that some rank put.
    Put { key: String, value: String },
    /// Every rank of the job is waiting, and this is their sum.
    Release { sum: Sum },
    /// One packet for every rank's note socket.
    Note { bytes: ByteBuf },
    /// Passes a signal to every rank; SIGUSR1 only to those that catch it.
    Signal { signal: i32 },
    /// Asks the ranks to end, by this signal, and leaves it to a later `Stop` to make them.
    Interrupt { signal: i32 },
    /// Ends the ranks: with this signal at once, and with SIGKILL soon after.
    Stop { signal: i32 },
    /// Starts the ranks.
    Start,
    /// Some rank wants the addresses on this host, which is the agent's or below it.
    Ask { host: usize },
    /// The answer to [`Up::Ask`], as of the meeting of this number.
    Record { meeting: u32, record: Record },
}

/// From an agent to its parent. It speaks for its own host and those below it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Up {
    /// Shows that the agent is alive.
    Beat,
    /// What a rank wrote to its standard output or error; no bytes mean that it closed the stream
    /// in the middle of a line.
    Output { rank: usize, stream: Stream, bytes: ByteBuf },
    /// One packet from a rank's note socket, which the runtime finds in [`NOTE_FD`](crate::meeting::NOTE_FD).
    Note { rank: usize, bytes: ByteBuf },
    /// The ranks on this host have taken the last [`Down::Input`].
    Fed { host: usize, wants_more: bool },
    /// A PMI entry for every host.
    Put { key: String, value: String },
    /// The first of the ranks has entered a PMI barrier or a meeting.
    Waiting,
    /// So has the last.
    Arrived { sum: Sum },
    /// A rank is over. Its last output and notes came before. Of the ranks that end well, only the first is told of.
    Ended { rank: usize, fault: Option<Fault> },
    /// A line for the user.
    Say { message: String },
    /// The job cannot go on.
    Failed(Failure),
    /// An agent was sent this signal, as schedulers send one to every process of a job.
    Interrupted { signal: i32 },
    /// A process catches the signal of [`Down::Interrupt`].
    Caught,
    /// No process of the job is left on the hosts.
    Done,
    /// Every agent below has greeted, or was `Unreachable`.
    Ready,
    /// The agent that was to head these hosts did not start. They are left to mpiexec.
    Unreachable { hosts: Range<usize>, cause: String },
    /// Some rank wants the addresses on this host, which is not below.
    Ask { host: usize },
    /// The answer to [`Down::Ask`], as of the meeting of this number.
    Record { meeting: u32, record: Record },
}

impl Up {
    /// How much of the [`WINDOW`] it takes.
    pub(crate) fn weight(&self) -> usize {
        match self {
            Self::Output { bytes, .. } | Self::Note { bytes, .. } => bytes.len(),
            _ => 0,
        }
    }
}

/// One of a rank's two output streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Stream {
    /// Standard output.
    Out,
    /// Standard error.
    Err,
}

/// How a rank has ended, if not well.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub status: i32,
    /// Such as "exited with status 3".
    pub what: String,
    /// Whether it had called `MPI_Finalize`.
    pub has_finalized: bool,
    /// Whether it had lost a peer. Its failure is then likely to be only an echo.
    pub lost_peer: bool,
}
