//! Keeps shrimpi's descriptors off the numbers of the standard streams.
//!
//! A new descriptor gets the lowest free number. If the program has closed its standard output, that
//! is 1, and its next `printf` would write into a ring or a connection.

use std::os::fd::AsRawFd;

use rustix::fs::{Mode, OFlags, open};

/// Runs `make`, during which no new descriptor is 0, 1 or 2. Closed streams stay closed. Calls may
/// nest, but those of two threads must not overlap: one would free the numbers under the other.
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
