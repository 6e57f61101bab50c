//! Everything that the hub and an agent say to each other.

use std::ffi::OsString;

use super::codec::wire;

/// An agent reads no more from its ranks while this many bytes of theirs wait for [`Down::Taken`].
/// The hub can therefore always read its channels, even while its own output is blocked.
pub const WINDOW: usize = 512 << 10;

/// The largest piece of input or output, and the largest note.
pub const CHUNK: usize = 64 << 10;

wire! {
    /// From the hub to an agent.
    pub enum Down {
        /// Shows that the hub is alive.
        0 => Beat,
        /// Starts the host's ranks.
        1 => Start { setup: Setup },
        /// Standard input for rank 0; no bytes mean its end. The next waits for [`Up::Fed`].
        2 => Input { bytes: Vec<u8> },
        /// The hub has dealt with this many bytes of output and notes.
        3 => Taken { bytes: usize },
        /// A PMI entry that some rank put.
        4 => Put { key: String, value: String },
        /// Every rank is in the PMI barrier.
        5 => Release,
        /// One packet for a rank's note socket.
        6 => Note { rank: usize, bytes: Vec<u8> },
        /// Passes a signal to every rank.
        7 => Signal { signal: i32 },
        /// Ends the ranks: with this signal at once, and with SIGKILL soon after.
        8 => Stop { signal: i32 },
    }
}

wire! {
    /// From an agent to the hub.
    pub enum Up {
        /// Shows that the agent is alive.
        0 => Beat,
        /// What a rank wrote to its standard output or error; no bytes mean that it closed the stream.
        1 => Output { rank: usize, stream: Stream, bytes: Vec<u8> },
        /// One packet from a rank's note socket, which the runtime finds in `SHRIMPI_INTERNAL_NOTE_FD`.
        2 => Note { rank: usize, bytes: Vec<u8> },
        /// Rank 0 has taken the last [`Down::Input`].
        3 => Fed,
        /// A PMI entry for every host.
        4 => Put { key: String, value: String },
        /// The first of the host's ranks has entered a PMI barrier.
        5 => Waiting,
        /// So has the last.
        6 => Barrier,
        /// A rank is over. Its last output and notes came before.
        7 => Ended { rank: usize, ending: Ending },
        /// A line for the user.
        8 => Say { message: String },
        /// The job cannot go on, and should end with this exit status.
        9 => Failed { status: i32, message: String },
        /// No process of the job is left on the host.
        10 => Done,
    }
}

wire! {
    /// One of a rank's two output streams.
    #[derive(Copy)]
    pub enum Stream {
        /// Standard output.
        0 => Out,
        /// Standard error.
        1 => Err,
    }
}

wire! {
    /// How far a rank got with MPI.
    #[derive(Copy)]
    pub enum Stage {
        /// It has not called `MPI_Init`.
        0 => Outside,
        /// It is between `MPI_Init` and `MPI_Finalize`.
        1 => Active,
        /// It has called `MPI_Finalize`.
        2 => Finalized,
    }
}

wire! {
    /// How a rank ended.
    #[derive(Copy)]
    pub enum Ending {
        /// By its own exit.
        0 => Exited { code: i32, stage: Stage },
        /// By a signal.
        1 => Killed { signal: i32 },
        /// By `MPI_Abort` or a fatal error.
        2 => Aborted { code: i32 },
    }
}

wire! {
    /// Which CPUs each rank may use.
    #[derive(Copy, Default)]
    pub enum Binding {
        /// An equal share of the host's, if each rank can have one.
        #[default]
        0 => Share,
        /// All of them.
        1 => None,
        /// One hardware thread.
        2 => Thread,
        /// One core.
        3 => Core,
        /// One socket.
        4 => Socket,
        /// One NUMA node.
        5 => Numa,
    }
}

wire! {
    /// One program of the command line.
    #[derive(Default)]
    pub struct Program {
        /// Its name, then its arguments.
        pub command: Vec<OsString>,
        /// Variables that the command line sets for it.
        pub variables: Vec<(OsString, OsString)>,
        /// The folder that `-wdir` names.
        pub folder: Option<OsString>,
    }
}

wire! {
    /// All that an agent needs to start its ranks.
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
        /// Whether to report each rank's process and CPUs.
        pub debug: bool,
    }
}
