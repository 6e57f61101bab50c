//! Finds out whether one host is listed under two names. Its agents then race for an abstract socket name,
//! which takes no traffic and leaves nothing behind.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use crate::meeting::Card;

/// Holds the place of `card` for this agent. It is in use if another agent of the `job` has ranks there.
pub fn claim(job: u64, card: &Card) -> io::Result<UnixDatagram> {
    let hash = shrimpi_core::digest((job, &card.kernel, &card.place));
    UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(format!("shrimpi-place-{hash:x}"))?)
}
