//! Which neighbours are lost, and why.

use std::io;
use std::time::{Duration, Instant};

use rustix::io::Errno;

/// An idle rank looks for dead neighbours so often, and at so many each time.
const ROLL_CALL: (Duration, usize) = (Duration::from_millis(90), 16);

/// The cause of a loss, if this `rank` of the job could not map what the two share.
pub fn unmapped(rank: usize, errno: Errno) -> String {
    format!(
        "rank {rank} cannot map their shared memory: {}; raise its limit on address space \
         (`ulimit -v`) or on mappings (vm.max_map_count)",
        io::Error::from(errno)
    )
}

/// Neighbours go by their places.
pub struct Roll {
    lost: Vec<bool>,
    /// The losses that are yet to be reported, each with its cause, and how many packets the neighbour's
    /// ring will have carried once its last is taken, at the most.
    pub news: Vec<(usize, String, Option<u64>)>,
    last_call: Instant,
    /// Where the next roll call begins.
    next: usize,
}

impl Roll {
    pub fn new(ranks: usize) -> Self {
        Self { lost: vec![false; ranks], news: Vec::new(), last_call: Instant::now(), next: 0 }
    }

    pub fn is_lost(&self, place: usize) -> bool {
        self.lost[place]
    }

    /// Only the first cause counts.
    pub fn lose(&mut self, place: usize, cause: String) {
        if !std::mem::replace(&mut self.lost[place], true) {
            self.news.push((place, cause, None));
        }
    }

    /// The neighbours that it is time to look for.
    pub fn due(&mut self) -> impl Iterator<Item = usize> {
        let (first, ranks, mut count) = (self.next, self.lost.len(), 0);
        if self.last_call.elapsed() >= ROLL_CALL.0 {
            count = ranks.min(ROLL_CALL.1);
            (self.last_call, self.next) = (Instant::now(), (first + count) % ranks);
        }
        (first..first + count).map(move |place| place % ranks).filter(|&place| !self.lost[place])
    }
}
