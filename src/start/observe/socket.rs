//! The note socket that our mpiexec gives each rank.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::OnceLock;

use rustix::io::retry_on_intr;
use rustix::net::{self, RecvFlags, SendFlags, SocketType};
use shrimpi_meeting::notes::Note;

static SOCKET: OnceLock<OwnedFd> = OnceLock::new();

/// Takes it over, if there is one. The descriptor is readable while a question waits.
pub fn open() -> Option<RawFd> {
    let number = std::env::var(shrimpi_meeting::NOTE_FD).ok()?.parse().ok().filter(|&fd| fd > 2)?;
    // SAFETY: it is only asked its type and duplicated, which fail harmlessly if it is closed.
    let fd = unsafe { BorrowedFd::borrow_raw(number) };
    // A wrapper may have closed it, and the number may since have gone to something else.
    net::sockopt::socket_type(fd).ok().filter(|&kind| kind == SocketType::SEQPACKET)?;
    // The copy gets a number above those of the standard streams.
    fd.try_clone_to_owned().ok().map(|copy| SOCKET.get_or_init(|| copy).as_raw_fd())
}

/// Waits while mpiexec is behind. If it is gone, so is the job.
pub fn send(note: &Note) {
    let bytes = shrimpi_meeting::encode(note);
    SOCKET.get().inspect(|socket| _ = retry_on_intr(|| net::send(socket, &bytes, SendFlags::NOSIGNAL)));
}

/// The next question, if one has come.
pub fn receive() -> Option<u64> {
    let mut bytes = [0; 16];
    let (len, _) = net::recv(SOCKET.get()?, &mut bytes[..], RecvFlags::DONTWAIT).ok()?;
    postcard::from_bytes(&bytes[..len]).ok()
}
