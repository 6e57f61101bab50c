//! Everything that an agent and its parent say to each other.

#![allow(missing_docs, reason = "a variant's comment covers its fields")]

use std::ffi::OsString;
use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use crate::meeting::CHUNK;
use crate::meeting::Sum;
use crate::office::Record;
pub use crate::pinning::{Binding, Pinning};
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
    Input {
        host: usize,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// The parent has dealt with this many bytes of output and notes.
    Taken { bytes: usize },
    /// A PMI entry that some rank put.
    Put { key: String, value: String },
    /// Every rank of the job is waiting, and this is their sum.
    Release { sum: Sum },
    /// One packet for every rank's note socket.
    Note {
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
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
    Output {
        rank: usize,
        stream: Stream,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// One packet from a rank's note socket, which the runtime finds in [`NOTE_FD`](crate::NOTE_FD).
    Note {
        rank: usize,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// The ranks on this host have taken the last [`Down::Input`].
    Fed { host: usize, wants_more: bool },
    /// A PMI entry for every host.
    Put { key: String, value: String },
    /// The first of the ranks has entered a PMI barrier or a meeting.
    Waiting,
    /// So has the last.
    Arrived { sum: Sum },
    /// A rank is over. Its last output and notes came before. If it had lost a peer, its failure
    /// is likely to be only an echo. Of the ranks that end well, only the first is told of.
    Ended { rank: usize, ending: Ending, lost_peer: bool },
    /// A line for the user.
    Say { message: String },
    /// The job cannot go on, and should end with this exit status.
    Failed { status: u8, message: String },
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
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stream {
    /// Standard output.
    Out,
    /// Standard error.
    Err,
}

/// How far a rank got with MPI.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    /// It has not called `MPI_Init`.
    Outside,
    /// It is between `MPI_Init` and `MPI_Finalize`.
    Active,
    /// It has called `MPI_Finalize`.
    Finalized,
}

/// How a rank ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    /// By its own exit.
    Exited { code: i32, stage: Stage },
    /// By a signal.
    Killed { signal: i32, stage: Stage },
    /// By `MPI_Abort` or a fatal error.
    Aborted { code: i32 },
}

/// One program of the command line.
#[derive(Clone, Default, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    /// Its name, then its arguments.
    pub command: Vec<OsString>,
    /// Variables that the command line sets for it.
    pub variables: Vec<(OsString, OsString)>,
    /// The folder that `-wdir` names.
    pub folder: Option<OsString>,
    /// The folders in which to look for it before those of `PATH`.
    pub path: Option<OsString>,
    /// The only variables that it inherits from mpiexec, beside those of the login and the settings.
    pub only: Option<Vec<OsString>>,
    /// Variables that it does not inherit.
    pub except: Vec<OsString>,
}

/// All that an agent needs to start its ranks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    /// The host, as the user named it.
    pub host: String,
    /// Its place among the job's hosts.
    pub host_index: usize,
    /// The number of ranks in the job.
    pub size: usize,
    /// The number of slots in the job's host list.
    pub universe_size: usize,
    /// The host's ranks in rising order, each with the index of its program.
    pub ranks: Vec<(usize, usize)>,
    /// The job's programs.
    pub programs: Vec<Program>,
    /// Variables to set over the agent's own.
    pub variables: Vec<(OsString, OsString)>,
    /// mpiexec's working folder; `None` for an agent that has inherited it.
    pub folder: Option<OsString>,
    /// The same relative to the user's home folder, if it is inside.
    pub folder_in_home: Option<OsString>,
    /// How to pin the ranks.
    pub pinning: Pinning,
    /// The ranks that read mpiexec's input.
    pub readers: Vec<Range<usize>>,
}
