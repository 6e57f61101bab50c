//! Keeps shrimpi's descriptors off the numbers of the standard streams.
//!
//! A new descriptor gets the lowest free number. If the program has closed its standard output, that
//! is 1, and its next `printf` would write into a ring or a connection.

use std::os::fd::AsRawFd;

use rustix::fs::{Mode, OFlags, open};

/// Runs `make`, during which no new descriptor is 0, 1 or 2. Closed streams stay closed.
pub fn above_streams<T>(make: impl FnOnce() -> T) -> T {
    // Reading or writing such a descriptor fails just as on a closed one.
    let plug = || open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok();
    let _plugs: Vec<_> = std::iter::from_fn(plug).take_while(|plug| plug.as_raw_fd() <= 2).collect();
    make()
}
