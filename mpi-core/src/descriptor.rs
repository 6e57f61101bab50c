//! Making descriptors, and waiting for them.

use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags, open};
use smallvec::SmallVec;

/// Sleeps until one of `watched` is readable or closed, or for `limit`. Gives a bit for each that is.
pub fn watch(watched: &[RawFd], limit: Option<Timespec>) -> u32 {
    // SAFETY: it is only polled, which is harmless even if its owner has closed it.
    let watch = |&fd| PollFd::from_borrowed_fd(unsafe { BorrowedFd::borrow_raw(fd) }, PollFlags::IN);
    let mut watched: SmallVec<[PollFd<'_>; 8]> = watched.iter().map(watch).collect();
    let _ = poll(&mut watched, limit.as_ref());
    watched.iter().rfold(0, |ready, it| ready << 1 | u32::from(!it.revents().is_empty()))
}

/// Whether `fd` is so now.
pub fn is_readable(fd: RawFd) -> bool {
    watch(&[fd], Some(Timespec::default())) != 0
}

/// Runs `make`, during which no new descriptor is 0, 1 or 2. If the program has closed its standard output, its next
/// `printf` would otherwise write into a ring or a connection. Closed streams stay closed. Calls may nest, but those
/// of two threads must not overlap: one would free the numbers under the other.
pub fn above_streams<T>(make: impl FnOnce() -> T) -> T {
    let mut streams = [0, 1, 2].map(|fd| libc::pollfd { fd, events: 0, revents: 0 });
    // SAFETY: the array has three entries. One that is closed counts as ready.
    let are_open = unsafe { libc::poll(streams.as_mut_ptr(), 3, 0) } == 0;
    // Reading or writing such a descriptor fails just as on a closed one.
    let plug = || open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok();
    let plugs = std::iter::from_fn(plug).take_while(|plug| plug.as_raw_fd() <= 2);
    let _plugs: Vec<_> = if are_open { Vec::new() } else { plugs.collect() };
    make()
}
