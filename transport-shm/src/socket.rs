//! A rank's Unix datagram socket. It brings the shared file at the start, later wakes the rank, and
//! by vanishing shows that the rank has died. Its name is abstract, so no file is left behind. All
//! that a stranger can do with it is to wake the rank for nothing. The same holds for its [`Door`].

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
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

/// A rank's socket, which it makes before it knows its neighbours.
pub struct Socket {
    fd: OwnedFd,
    address: u64,
}

fn name(address: u64) -> SocketAddrUnix {
    SocketAddrUnix::new_abstract_name(format!("shrimpi-{address:016x}").as_bytes())
        .expect("the name is short")
}

fn unbound() -> rustix::io::Result<OwnedFd> {
    net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, SocketFlags::CLOEXEC, None)
}

fn bound() -> io::Result<Socket> {
    let mut random = [0; 8];
    rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty())?;
    let (fd, address) = (unbound()?, u64::from_ne_bytes(random) | 1);
    net::bind(&fd, &name(address))?;
    Ok(Socket { fd, address })
}

/// Makes the socket at `address` readable, or returns false.
fn nudge(from: &OwnedFd, address: u64) -> bool {
    net::sendto(from, &[], SendFlags::DONTWAIT | SendFlags::NOSIGNAL, &name(address)).is_ok()
}

fn explain(errno: Errno) -> io::Error {
    match errno {
        Errno::AGAIN => io::Error::other("another rank of this host did not answer"),
        Errno::CONNREFUSED => io::Error::other("another rank of this host has ended"),
        _ => errno.into(),
    }
}

impl Socket {
    /// Binds a socket to a random address.
    pub fn new() -> io::Result<Self> {
        let socket = above_streams(bound)?;
        set_socket_timeout(&socket.fd, Timeout::Recv, Some(PATIENCE))?;
        set_socket_timeout(&socket.fd, Timeout::Send, Some(PATIENCE))?;
        Ok(socket)
    }

    /// Where others on this host reach it. Never 0.
    pub fn address(&self) -> u64 {
        self.address
    }

    pub(crate) fn fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }

    /// Sends `file`, and a `word` about it, to the first `count` that show the job's secret.
    pub(crate) fn hand_out(
        &self,
        secret: &[u8; 32],
        (file, word): (BorrowedFd<'_>, usize),
        mut count: usize,
    ) -> io::Result<()> {
        while count > 0 {
            let mut shown = [0; 32];
            let (_, len, from) =
                retry_on_intr(|| net::recvfrom(&self.fd, &mut shown, RecvFlags::TRUNC)).map_err(explain)?;
            let difference = shown.iter().zip(secret).fold(0, |difference, (a, b)| difference | (a ^ b));
            let Some(from) = from.filter(|_| len == secret.len() && difference == 0) else { continue };
            let (mut space, files) = ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [file]);
            let mut control = SendAncillaryBuffer::new(&mut space);
            control.push(SendAncillaryMessage::ScmRights(&files));
            retry_on_intr(|| {
                net::sendmsg_addr(
                    &self.fd,
                    &from,
                    &[IoSlice::new(&word.to_ne_bytes())],
                    &mut control,
                    SendFlags::NOSIGNAL,
                )
            })
            .map_err(explain)?;
            count -= 1;
        }
        Ok(())
    }

    /// Gets the file and its word from the socket at `address`.
    pub(crate) fn ask(&self, secret: &[u8; 32], address: u64) -> io::Result<(OwnedFd, usize)> {
        let (giver, mut word) = (name(address), [0; size_of::<usize>()]);
        retry_on_intr(|| net::sendto(&self.fd, secret, SendFlags::NOSIGNAL, &giver)).map_err(explain)?;
        loop {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let mut receive = || {
                net::recvmsg(
                    &self.fd,
                    &mut [IoSliceMut::new(&mut word)],
                    &mut control,
                    RecvFlags::CMSG_CLOEXEC,
                )
            };
            if retry_on_intr(&mut receive).map_err(explain)?.address
                != Some(SocketAddrAny::from(giver.clone()))
            {
                continue;
            }
            return match control.drain().next() {
                Some(RecvAncillaryMessage::ScmRights(mut files)) => files.next(),
                _ => None,
            }
            .map(|file| (file, usize::from_ne_bytes(word)))
            .ok_or_else(|| Errno::MFILE.into());
        }
    }

    /// Makes the socket at `address` readable.
    pub(crate) fn wake(&self, address: u64) {
        nudge(&self.fd, address);
    }

    /// Reads what has woken this rank.
    pub(crate) fn drain(&self) {
        (0..64).take_while(|_| net::recv(&self.fd, &mut [0; 0], RecvFlags::DONTWAIT).is_ok()).count();
    }
}

/// Where neighbours knock, and what this rank calls on them with.
pub struct Door {
    pub socket: Socket,
    /// A datagram counts against its sender's buffer until it is read, which a knock may never be.
    /// Sent from here, knocks cannot hold up a wake-up. It is made early, as descriptors may run out.
    caller: OwnedFd,
}

impl Door {
    pub fn new() -> io::Result<Self> {
        Ok(Self { socket: bound()?, caller: unbound()? })
    }

    /// Knocks at the door at `address`, or returns false.
    pub fn knock(&self, address: u64) -> bool {
        nudge(&self.caller, address)
    }

    /// Whether the socket at `address` is known to be gone.
    pub fn is_gone(&self, address: u64) -> bool {
        net::connect(&self.caller, &name(address)) == Err(Errno::CONNREFUSED)
    }
}
