//! Everything that the hub and an agent say to each other.

#![allow(missing_docs, reason = "a variant's comment covers its fields")]

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

/// An agent reads no more from its ranks while this many bytes of theirs wait for [`Down::Taken`].
/// The hub can therefore always read its channels, even while its own output is blocked.
pub const WINDOW: usize = 512 << 10;

/// The largest piece of input or output, and the largest note.
pub const CHUNK: usize = 64 << 10;

/// From the hub to an agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Down {
    /// Shows that the hub is alive.
    Beat,
    /// Starts the host's ranks.
    Start { setup: Setup },
    /// Standard input for rank 0; no bytes mean its end. The next waits for [`Up::Fed`].
    Input {
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// The hub has dealt with this many bytes of output and notes.
    Taken { bytes: usize },
    /// A PMI entry that some rank put.
    Put { key: String, value: String },
    /// Every rank is in the PMI barrier.
    Release,
    /// One packet for every rank's note socket.
    Note {
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// Passes a signal to every rank.
    Signal { signal: i32 },
    /// Ends the ranks: with this signal at once, and with SIGKILL soon after.
    Stop { signal: i32 },
}

/// From an agent to the hub.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Up {
    /// Shows that the agent is alive.
    Beat,
    /// What a rank wrote to its standard output or error; no bytes mean that it closed the stream.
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
    /// Rank 0 has taken the last [`Down::Input`].
    Fed,
    /// A PMI entry for every host.
    Put { key: String, value: String },
    /// The first of the host's ranks has entered a PMI barrier.
    Waiting,
    /// So has the last.
    Barrier,
    /// A rank is over. Its last output and notes came before. If it had lost a peer, its failure
    /// is likely to be only an echo.
    Ended { rank: usize, ending: Ending, lost_peer: bool },
    /// A line for the user.
    Say { message: String },
    /// The job cannot go on, and should end with this exit status.
    Failed { status: u8, message: String },
    /// No process of the job is left on the host.
    Done,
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
    Killed { signal: i32 },
    /// By `MPI_Abort` or a fatal error.
    Aborted { code: i32 },
}

/// Which CPUs each rank may use.
#[derive(Clone, Copy, Default, Debug, PartialEq, Serialize, Deserialize)]
pub enum Binding {
    /// An equal share of the host's, if each rank can have one.
    #[default]
    Share,
    /// All of them.
    None,
    /// One hardware thread.
    Thread,
    /// One core.
    Core,
    /// One socket.
    Socket,
    /// One NUMA node.
    Numa,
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
}

/// All that an agent needs to start its ranks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    /// The host, as the user named it.
    pub host: String,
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
    pub binding: Binding,
}
