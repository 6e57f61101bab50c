//! Keeps ranks that outnumber their CPUs spread evenly over them.
//!
//! The kernel balances by load, and ranks that yield all look equally busy to it: it leaves seven on
//! one CPU and one on the other for seconds. So a waiting rank that is not on the CPU whose turn it
//! was dealt moves there. It is not pinned, and insists less and less if the kernel moves it again.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// The least and the most time between two moves.
const PAUSE: (Duration, Duration) = (Duration::from_millis(1), Duration::from_secs(1));

pub(super) struct Home {
    pub cpu: usize,
    /// When the rank last moved, and how long it stays put after that.
    last: Mutex<(Instant, Duration)>,
}

impl Home {
    /// For the rank that is number `place` on its host, unless it has only one CPU.
    pub fn new(place: usize) -> Option<Self> {
        let allowed = sched_getaffinity(None).ok().filter(|allowed| allowed.count() > 1)?;
        let cpu =
            (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).nth(place % allowed.count() as usize)?;
        Some(Self { cpu, last: Mutex::new((Instant::now(), Duration::ZERO)) })
    }

    #[inline]
    pub fn go(&self) {
        if sched_getcpu() != self.cpu {
            self.come_back();
        }
    }

    #[cold]
    fn come_back(&self) {
        let Ok(mut last) = self.last.try_lock() else { return };
        let (away, pause) = (last.0.elapsed(), last.1);
        if away < pause {
            return;
        }
        *last =
            (Instant::now(), if away > 4 * pause { pause / 2 } else { pause * 2 }.clamp(PAUSE.0, PAUSE.1));
        // The program may have chosen other CPUs since.
        if let Some(allowed) = sched_getaffinity(None).ok().filter(|allowed| allowed.is_set(self.cpu)) {
            let mut only = CpuSet::new();
            only.set(self.cpu);
            let _ = sched_setaffinity(None, &only).and_then(|()| sched_setaffinity(None, &allowed));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_that_goes_home_keeps_all_its_cpus() {
        let before = sched_getaffinity(None).unwrap();
        let homes: Vec<_> = (0..2).filter_map(Home::new).collect();
        assert_eq!(homes.len(), if before.count() > 1 { 2 } else { 0 });
        assert!(homes.windows(2).all(|pair| pair[0].cpu != pair[1].cpu));
        homes.iter().for_each(Home::come_back);
        assert!(sched_getaffinity(None).unwrap() == before);
    }
}
