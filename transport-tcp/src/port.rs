//! Where a process waits for callers from other jobs, who know its card and a secret. The two shake
//! hands as ranks 0 and 1 would, and then have a plain stream.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use rustix::io::Errno;
use shrimpi_core::{above_streams, random};

use crate::address::Host;
use crate::handshake::{GREETING, Handshake, Identity};
use crate::listener::Listener;
use crate::{Config, socket};

/// How long one of a port's addresses is tried, and how long a caller may take to prove itself.
const PATIENCE: Duration = Duration::from_secs(5);

/// Returns once the descriptor is readable, or says why to wait no longer.
pub type Wait<'a> = &'a mut dyn FnMut(BorrowedFd<'_>) -> io::Result<()>;

/// A listening socket.
pub struct Port {
    listener: Listener,
    secret: [u8; 32],
    patience: Duration,
}

impl Port {
    /// Returns it with its card, which may be cut short by whole addresses of 16 bytes.
    pub fn open(config: &Config, all_local: bool, secret: [u8; 32]) -> io::Result<(Self, Vec<u8>)> {
        let listener = above_streams(|| Listener::open(config, all_local, 0))?;
        let card = listener.card.clone();
        Ok((Self { listener, secret, patience: config.patience }, card))
    }

    /// The next caller that knows the secret.
    pub fn accept(&self, wait: Wait<'_>) -> io::Result<TcpStream> {
        loop {
            wait(self.listener.socket.as_fd())?;
            let socket = match above_streams(|| self.listener.accept()) {
                Err(Errno::AGAIN | Errno::CONNABORTED | Errno::INTR) => continue,
                socket => socket.map_err(socket::failure)?,
            };
            let me = Identity { rank: 0, secret: self.secret, shortage: None };
            let handshake = Handshake::accept(me, socket::local_address(&socket)?, random());
            if let Ok(stream) = shake(socket.into(), handshake, self.patience, &mut |_| Ok(())) {
                return Ok(stream);
            }
        }
    }
}

/// Calls the port that has `card`, and returns once it has accepted.
pub fn call(config: &Config, card: &[u8], secret: [u8; 32], wait: Wait<'_>) -> io::Result<TcpStream> {
    let addresses = above_streams(|| Host::survey(None, false).or_else(|_| Host::survey(None, true)))?;
    let mut causes = Vec::new();
    for address in addresses.candidates(card, false).ok_or_else(|| io::Error::other("its name is damaged"))? {
        let handshake = Handshake::dial(Identity { rank: 1, secret, shortage: None }, 0, address, random());
        let stream = above_streams(|| TcpStream::connect_timeout(&address, PATIENCE));
        match stream.and_then(|stream| shake(stream, handshake, config.patience, wait)) {
            Ok(stream) => return Ok(stream),
            Err(cause) => causes.push(format!("{address}: {cause}")),
        }
    }
    causes.extend(causes.is_empty().then(|| "it has no address that other hosts can reach".into()));
    Err(io::Error::other(causes.join("; ")))
}

fn shake(
    mut stream: TcpStream,
    mut handshake: Handshake,
    patience: Duration,
    wait: Wait<'_>,
) -> io::Result<TcpStream> {
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    loop {
        stream.write_all(&handshake.take_output())?;
        let bytes = &mut [0; GREETING][..handshake.wanted()];
        if bytes.is_empty() {
            break;
        }
        wait(stream.as_fd())?;
        let refused = || io::Error::new(ErrorKind::PermissionDenied, "it has closed, or has another secret");
        stream.read_exact(bytes).ok().and_then(|()| handshake.feed(bytes).ok()).ok_or_else(refused)?;
    }
    stream.set_read_timeout(None)?;
    let socket = stream.into();
    socket::tune(&socket, patience).and_then(|()| socket::establish(&socket))?;
    Ok(socket.into())
}
