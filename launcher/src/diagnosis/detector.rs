//! Decides that a job can never go on, by Mattern's two waves of counters.
//!
//! Ranks report standstills at different times, so the latest of each prove nothing. But if every
//! rank is then asked, and is still at the same one, all were at theirs when the question went out.
//! If as many packets had been received as sent, none was in flight to end any of them.

use crate::meeting::notes::Standstill;

#[derive(Default)]
pub struct Detector {
    latest: Vec<Option<Standstill>>,
    stalled: usize,
    finalized: usize,
    /// Sent less received, over `latest`.
    in_flight: u64,
}

impl Detector {
    pub fn new(size: usize) -> Self {
        Self { latest: vec![None; size], ..Self::default() }
    }

    pub fn update(&mut self, rank: usize, standstill: Option<Standstill>) {
        if let Some(old) = std::mem::replace(&mut self.latest[rank], standstill) {
            self.stalled -= 1;
            self.finalized -= usize::from(old.has_finalized);
            self.in_flight = self.in_flight.wrapping_sub(old.sent).wrapping_add(old.received);
        }
        if let Some(new) = standstill {
            self.stalled += 1;
            self.finalized += usize::from(new.has_finalized);
            self.in_flight = self.in_flight.wrapping_add(new.sent).wrapping_sub(new.received);
        }
    }

    /// Whether the job is in a deadlock, if every rank [`confirms`](Self::confirms) it from now on.
    pub fn has_suspicion(&self) -> bool {
        self.stalled == self.latest.len() && self.finalized < self.stalled && self.in_flight == 0
    }

    pub fn confirms(&self, rank: usize, standstill: Option<Standstill>) -> bool {
        self.latest[rank] == standstill
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(sent: u64, received: u64, has_finalized: bool) -> Option<Standstill> {
        Some(Standstill { digest: 0, sent, received, has_finalized })
    }

    #[test]
    fn a_running_rank_a_packet_in_flight_or_a_finished_job_raises_no_suspicion() {
        let mut detector = Detector::new(2);
        detector.update(0, at(0, 0, true));
        assert!(!detector.has_suspicion());
        detector.update(1, at(1, 0, false));
        assert!(!detector.has_suspicion());
        detector.update(0, at(0, 1, true));
        assert!(detector.has_suspicion());
        assert!(detector.confirms(1, at(1, 0, false)) && !detector.confirms(1, at(2, 1, false)));
        detector.update(1, at(1, 0, true));
        assert!(!detector.has_suspicion());
    }
}
