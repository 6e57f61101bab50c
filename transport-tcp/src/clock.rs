//! The time that this rank has spent attending to the network.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// A longer gap between two polls means that the rank was computing, or stopped.
const LONGEST_STEP: Duration = Duration::from_millis(500);

/// A clock that all but stands still between polls. Every time-out runs on it, so that a rank that
/// comes back from an hour's work does not blame its peers for the hour.
#[derive(Default)]
pub(crate) struct Clock {
    read: Duration,
    pub now: Duration,
}

impl Clock {
    /// Returns whether the time has changed, which it does every few milliseconds.
    #[inline]
    pub fn advance(&mut self) -> bool {
        let time = clock_gettime(ClockId::MonotonicCoarse);
        let read = Duration::new(time.tv_sec as u64, time.tv_nsec as u32);
        if read == self.read {
            return false;
        }
        self.now += read.saturating_sub(self.read).min(LONGEST_STEP);
        self.read = read;
        true
    }
}
