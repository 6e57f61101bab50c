//! A connection that has yet to finish its handshake.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{self, RecvFlags};

use crate::dial::Setback;
use crate::handshake::{GREETING, Handshake};
use crate::knock::KNOCK;
use crate::socket;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Connecting,
    Dialled,
    Accepted,
}

pub(crate) struct Attempt {
    pub socket: OwnedFd,
    /// The listening end.
    pub address: SocketAddr,
    pub phase: Phase,
    pub handshake: Handshake,
    pub started: Duration,
}

impl Attempt {
    /// Goes as far as the bytes that have come allow. Returns whether the handshake is done.
    pub fn advance(&mut self) -> Result<bool, Setback> {
        let mut verdict = Ok(());
        loop {
            // The socket's buffer is all but empty, so it takes these few bytes whole.
            let output = self.handshake.take_output();
            let sent = if output.is_empty() { Ok(0) } else { socket::send(&self.socket, &output) };
            verdict?;
            if sent? < output.len() {
                return Err(Errno::NOBUFS.into());
            }
            let bytes = &mut [0; GREETING][..self.handshake.wanted()];
            if bytes.is_empty() {
                return Ok(socket::establish(&self.socket).map(|()| true)?);
            }
            let may_knock = self.handshake.peer.is_none() && bytes.len() == GREETING;
            verdict = match net::recv(&self.socket, &mut *bytes, RecvFlags::empty()) {
                Ok((1, _)) if may_knock && bytes[0] == KNOCK => return Err(Setback::Knock),
                Err(Errno::CONNRESET) if may_knock => return Err(Setback::Knock),
                Ok((0, _)) => Err(Setback::Closed),
                Ok((count, _)) => self.handshake.feed(&bytes[..count]).map_err(|_| Setback::Stranger),
                Err(Errno::AGAIN | Errno::INTR) => return Ok(false),
                Err(errno) => Err(errno.into()),
            };
        }
    }
}
