//! Notices that a peer which owes this rank a service does not poll, so that it gets a knock.

use std::time::{Duration, Instant};

/// So many idle polls go by without a look at the clock.
const BLIND: u32 = 16;
/// The longest time between two knocks.
const RAREST: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Vigil {
    idle_polls: u32,
    /// Since when nothing has moved, and how long after that the last knock came.
    quiet: Option<(Instant, Duration)>,
    /// Whether the peer has had a knock, and not been seen to poll since.
    pub is_away: bool,
    /// Its pulse when this rank last looked, since that knock.
    pub pulse: Option<u32>,
    /// Whether it is bound to come to a fence.
    pub is_patient: bool,
}

impl Vigil {
    #[inline(always)]
    pub fn reset(&mut self) {
        (self.idle_polls, self.quiet) = (0, None);
    }

    /// After a poll that moved nothing: whether to knock, if a pause of `patience` is too long.
    #[inline]
    pub fn is_overdue(&mut self, patience: impl FnOnce() -> Duration) -> bool {
        self.idle_polls = self.idle_polls.saturating_add(1);
        // Nor do most of the next, which come too quickly to matter.
        if self.idle_polls < BLIND
            || self.idle_polls < BLIND * BLIND && !self.idle_polls.is_multiple_of(BLIND)
        {
            return false;
        }
        let now = Instant::now();
        let (since, knocked) = self.quiet.get_or_insert((now, Duration::ZERO));
        let is_overdue = now - *since > *knocked + (*knocked * 3).max(patience()).min(RAREST);
        if is_overdue {
            (*knocked, self.is_away, self.pulse) = (now - *since, true, None);
        }
        is_overdue
    }
}
