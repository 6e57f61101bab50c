//! A rank's Unix datagram socket. It brings the shared file at the start, later wakes the rank, and
//! by vanishing shows that the rank has died. Its name is abstract, so no file is left behind. All
//! that a stranger can do with it is to wake the rank for nothing. The same holds for its door.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::io::{Errno, retry_on_intr};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrAny, SocketAddrUnix, SocketFlags, SocketType,
};
use shrimpi_core::above_streams;

/// How long the ranks of a host, which have all just left a barrier, may take to meet.
const PATIENCE: Duration = Duration::from_secs(120);
const ONE_FILE: usize = rustix::cmsg_space!(ScmRights(1));

/// A rank's socket, which it makes before it knows its neighbours.
pub struct Socket {
    pub(crate) fd: OwnedFd,
    /// Where others on this host reach it. Never 0.
    pub address: u64,
}

fn name(address: u64) -> SocketAddrUnix {
    SocketAddrUnix::new_abstract_name(format!("shrimpi-{address:016x}").as_bytes())
        .expect("the name is short")
}

pub fn unbound() -> rustix::io::Result<OwnedFd> {
    net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, SocketFlags::CLOEXEC, None)
}

pub fn bound() -> io::Result<Socket> {
    let (fd, address) = (unbound()?, shrimpi_core::random::<u64>() | 1);
    net::bind(&fd, &name(address))?;
    Ok(Socket { fd, address })
}

/// Makes the socket at `address` readable, or returns false.
pub fn nudge(from: &OwnedFd, address: u64) -> bool {
    net::sendto(from, &[], SendFlags::DONTWAIT | SendFlags::NOSIGNAL, &name(address)).is_ok()
}

/// Whether the socket at `address` is known to be gone.
pub fn is_gone(from: &OwnedFd, address: u64) -> bool {
    net::connect(from, &name(address)) == Err(Errno::CONNREFUSED)
}

/// Does a step of the ranks' meeting, again if a signal interrupts it.
fn meet<T>(step: impl FnMut() -> rustix::io::Result<T>) -> io::Result<T> {
    retry_on_intr(step).map_err(|errno| match errno {
        Errno::AGAIN => io::Error::other("another rank of this host did not answer"),
        Errno::CONNREFUSED => io::Error::other("another rank of this host has ended"),
        _ => errno.into(),
    })
}

impl Socket {
    /// Binds a socket to a random address.
    pub fn new() -> io::Result<Self> {
        let socket = above_streams(bound)?;
        set_socket_timeout(&socket.fd, Timeout::Recv, Some(PATIENCE))?;
        set_socket_timeout(&socket.fd, Timeout::Send, Some(PATIENCE))?;
        Ok(socket)
    }

    /// Sends `file`, and a `word` about it, to the first that shows the job's secret.
    pub(crate) fn give(&self, secret: &[u8; 32], file: &OwnedFd, word: usize) -> io::Result<()> {
        let asker = loop {
            let mut shown = [0; 32];
            let (_, len, from) = meet(|| net::recvfrom(&self.fd, &mut shown, RecvFlags::TRUNC))?;
            let difference = shown.iter().zip(secret).fold(0, |difference, (a, b)| difference | (a ^ b));
            if let Some(from) = from.filter(|_| len == secret.len() && difference == 0) {
                break from;
            }
        };
        let (word, files) = (word.to_ne_bytes(), [file.as_fd()]);
        let (data, mut space) = ([IoSlice::new(&word)], [MaybeUninit::uninit(); ONE_FILE]);
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&files));
        meet(|| net::sendmsg_addr(&self.fd, &asker, &data, &mut control, SendFlags::NOSIGNAL)).map(drop)
    }

    /// Gets the file and its word from the socket at `address`.
    pub(crate) fn ask(&self, secret: &[u8; 32], address: u64) -> io::Result<(OwnedFd, usize)> {
        let (giver, mut word) = (SocketAddrAny::from(name(address)), [0; size_of::<usize>()]);
        meet(|| net::sendto(&self.fd, secret, SendFlags::NOSIGNAL, &giver))?;
        loop {
            let (mut data, mut space) = ([IoSliceMut::new(&mut word)], [MaybeUninit::uninit(); ONE_FILE]);
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let message = meet(|| net::recvmsg(&self.fd, &mut data, &mut control, RecvFlags::CMSG_CLOEXEC))?;
            if message.address.as_ref() == Some(&giver) {
                let Some(RecvAncillaryMessage::ScmRights(mut files)) = control.drain().next() else {
                    return Err(Errno::MFILE.into());
                };
                return Ok((files.next().ok_or(Errno::MFILE)?, usize::from_ne_bytes(word)));
            }
        }
    }

    /// Reads what has woken this rank.
    pub(crate) fn drain(&self) {
        (0..64).take_while(|_| net::recv(&self.fd, &mut [0; 0], RecvFlags::DONTWAIT).is_ok()).count();
    }
}
