//! Which of a burst of non-blocking sends wait for the next poll, to share a system call.
//!
//! A program that starts its sends and then waits for them loses nothing by that, and saves several
//! microseconds for each. One that computes in between would delay its peer. So holding is a bet, and
//! each time that one is lost, twice as many bursts go by without.

use std::time::{Duration, Instant};

/// With no bet, so many packets of a burst leave at once.
const LEAD: u32 = 4;
/// A bet is won if the poll comes within this time: that of a few system calls.
const PROMPT: Duration = Duration::from_micros(30);
/// The most bursts that go by without a bet.
const WARIEST: u32 = 4096;

#[derive(Default)]
pub(crate) struct Pace {
    /// When the first packet was held on a bet, since the last poll.
    bet: Option<Instant>,
    /// How many bursts are yet to go by without one, and how many the last loss cost.
    wary: u32,
    penalty: u32,
}

impl Pace {
    /// Whether to hold the `nth` packet to a peer since the last poll. `last` is that number for the
    /// packet before it: the first is held only if the peer's last packet had company.
    pub fn holds(&mut self, nth: u32, last: u32) -> bool {
        if nth > LEAD || nth == 1 && last <= 1 {
            return nth > LEAD;
        }
        if self.wary > 0 {
            self.wary -= u32::from(nth == 2);
            return false;
        }
        self.bet.get_or_insert_with(Instant::now);
        true
    }

    #[inline]
    pub fn poll(&mut self) {
        if let Some(since) = self.bet.take() {
            self.settle(since.elapsed());
        }
    }

    fn settle(&mut self, held: Duration) {
        if held > PROMPT {
            self.penalty = (2 * self.penalty).clamp(4, WARIEST);
            self.wary = self.penalty;
        } else {
            self.penalty -= self.penalty.div_ceil(16);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of so many bursts of three, each polled `after` some time, have a packet held.
    fn bets(pace: &mut Pace, bursts: usize, after: Duration) -> usize {
        let burst = |_: &usize| {
            let held = [(1, 3), (2, 1), (3, 2)].map(|(nth, last)| pace.holds(nth, last));
            pace.bet.take().inspect(|_| pace.settle(after));
            held.contains(&true)
        };
        (0..bursts).filter(burst).count()
    }

    #[test]
    fn only_a_program_that_waits_at_once_has_its_sends_held() {
        let mut pace = Pace::default();
        assert!(!pace.holds(1, 1) && pace.holds(LEAD + 1, LEAD) && pace.bet.is_none());
        assert_eq!(bets(&mut pace, 1000, PROMPT / 2), 1000);
        assert!(bets(&mut pace, 10_000, 100 * PROMPT) < 20);
        assert!(bets(&mut pace, 10_000, PROMPT / 2) >= 10_000 - WARIEST as usize);
    }
}
