//! What shrimpi's ranks and its mpiexec say to each other. Both are released together with this crate.
//!
//! First of all the ranks find each other, without any host hearing of every rank.
//!
//! A rank asks its agent, over PMI, for a [`Desk`]: a socket of their own. There it shows a [`Card`].
//! The cards are summed up the tree, and the [`Tally`] comes back to every rank with the job's
//! [`Layout`]. A rank that opens a network then leaves its addresses with its agent, where they stay
//! until some rank asks for them.
//!
//! ```text
//! rank                agent              parents and mpiexec
//!   Attend  ────────▶   Arrived  ─────────▶   summed at each level
//!   Met     ◀────────   Release  ◀─────────
//!   Publish ────────▶
//!     ...
//!   Ask     ────────▶   Ask      ─────────▶   up, and down to the peer's host,
//!   Found   ◀────────   Record   ◀─────────   unless a node on the way has it
//! ```
//!
//! The sum takes each agent's ranks for one host. If they are not, or if some rank goes to a PMI barrier
//! instead, the meeting is called off, and the ranks use the PMI store as under any other launcher.

mod card;
pub mod codec;
mod desk;
pub mod hardware;
mod layout;
pub mod notes;
mod roster;
pub mod simulation;
pub mod spawning;
mod tally;

use std::hash::Hash;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

pub use card::{Card, Transports, is_crowded, shared_file};
pub use codec::encode;
pub use desk::{Desk, Met, Reply, Request};
pub use layout::Layout;
pub use roster::Roster;
use shrimpi_core::{above_streams, digest};
pub use tally::{Sum, Tally};

/// Both ends of a channel must agree on this, since frames are free to change between releases. The last
/// number counts their changes within one. A rank of another release gets no desk.
pub const FORMAT: &str = concat!(env!("CARGO_PKG_VERSION"), "+7");

/// The largest piece of input or output, and the largest note.
pub const CHUNK: usize = 64 << 10;

/// How long mpiexec and its agents bear each other's silence, unless the user says otherwise.
pub const HOST_TIMEOUT: Duration = Duration::from_secs(15);

/// The variable that tells ranks to send their timelines.
pub const TRACE: &str = "SHRIMPI_INTERNAL_TRACE";

/// The variable with the number of a rank's socket for [`notes`].
pub const NOTE_FD: &str = "SHRIMPI_INTERNAL_NOTE_FD";

/// The variable with a rank's host, as the user named it.
pub const HOST: &str = "SHRIMPI_INTERNAL_HOST";

/// Reads a time limit, as in a flag or a setting.
pub fn parse_seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse::<u32>().ok().filter(|&seconds| seconds > 0);
    let seconds = seconds.ok_or_else(|| format!("{text:?} is not a whole number of seconds above 0"))?;
    Ok(Duration::from_secs(seconds.into()))
}

/// Wins a race among the processes of a host, unless another holds `key`. It takes an abstract socket name, which
/// costs no traffic and leaves nothing behind.
pub fn claim(key: impl Hash) -> io::Result<UnixDatagram> {
    let name = SocketAddr::from_abstract_name(format!("shrimpi-claim-{:x}", digest(key)))?;
    above_streams(|| UnixDatagram::bind_addr(&name))
}
