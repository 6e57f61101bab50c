//! The shared-memory transport of shrimpi.
//!
//! The ranks of a host share one nameless file, drawn in `layout`, which the first of them makes and
//! hands out over a Unix `socket`. Packets go through a `ring` in it, or through the `cells` of a pair.
//! Each rank has a `mailbox`, which tells it which rings to look at and tells others whether it
//! sleeps, and a `heap`, whose memory its peers copy from directly. The `commons` are for other parts.
//! `tests/models` compiles `ring`, `cells` and `mailbox` again, over loom's atomics.

mod cells;
mod commons;
mod ends;
mod heap;
mod layout;
mod machine;
mod mailbox;
mod neighbours;
mod pull;
mod reach;
mod ring;
mod roll;
mod segment;
mod socket;
#[cfg(test)]
mod tests;
mod transport;

use rustix::io::Errno;
use shrimpi_core::transport::Job;
use shrimpi_core::{Result, above_streams, error};

pub use crate::commons::Commons;
use crate::layout::{BODY, Layout};
pub use crate::segment::Plot;
pub use crate::socket::Socket;
pub use crate::transport::Shm;

/// The transport's name.
pub const NAME: &str = "shm";

/// What the user may choose.
#[derive(Clone, Debug, educe::Educe, PartialEq, Eq)]
#[educe(Default(expression = Self { heap: true, pull: true }))]
pub struct Config {
    /// `SHRIMPI_SHM_HEAP`: whether `MPI_Alloc_mem` gives memory that the host's ranks share.
    pub heap: bool,
    /// `SHRIMPI_SHM_PULL`: whether ranks may reach each other's private memory, for long messages and windows.
    pub pull: bool,
}

/// The largest shared file that this process may make: 0 if it can make none.
pub fn room() -> u64 {
    above_streams(segment::room)
}

/// Whether so many ranks can share a file of at most `room` bytes.
pub fn fits(ranks: usize, room: u64) -> bool {
    ranks <= mailbox::MAX_RANKS && Layout::new(ranks, BODY.1).least_len() <= room
}

/// Joins the ranks `locals` of the job, in ascending order, which all call this now. `first` is the
/// [address](Socket#structfield.address) of the first one's socket.
pub fn open(job: &Job, config: &Config, socket: Socket, locals: &[usize], first: u64) -> Result<Shm> {
    above_streams(|| transport::join(job, config, socket, locals, first)).map_err(|cause| {
        let remedy = match Errno::from_io_error(&cause) {
            Some(Errno::MFILE | Errno::TOOMANYREFS) => "raise its limit on open files (`ulimit -n`)",
            Some(Errno::NOMEM) => "raise its limit on address space (`ulimit -v`)",
            _ => "SHRIMPI_TRANSPORTS=tcp does without it",
        };
        error!(Other, "{} cannot set up shared memory: {cause}; {remedy}", job.describe(job.rank))
    })
}
