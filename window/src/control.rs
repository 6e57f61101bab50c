//! The words of one member of a window that its host's ranks share. Each row has two cache lines, as
//! CPUs fetch them in pairs.
//!
//! ```text
//! | tickets  served  sleepers |   the window's lock
//! | drowsy |                      how many sleep at this member, for a lock or a signal
//! | pulse |                       grows while this member polls
//! | is_swept |                    the gate of accumulates: set by the one long accumulate,
//! | visitors | × 8                and counting the short ones, by their origins
//! ```

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use crossbeam_utils::CachePadded;

const STRIPES: usize = 8;

/// Zeroes make one.
#[derive(Default)]
#[repr(C)]
pub struct Control {
    pub lock: CachePadded<Lock>,
    pub drowsy: CachePadded<AtomicU32>,
    pub pulse: CachePadded<AtomicU32>,
    pub gate: Gate,
}

/// How many signals of each kind two members have sent each other: first the lower one, then the higher.
/// With both in one line, the later to write has the other's news already.
#[repr(align(64))]
pub struct Counts {
    pub by: [[AtomicU32; 4]; 2],
}

/// Whether others may hold a lock too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    /// They may, if theirs is shared.
    Shared,
    /// They may not.
    Exclusive,
}

impl LockKind {
    /// Exclusive locks are counted in the lower half of a word. A carry comes to both words alike.
    #[inline(always)]
    fn step(self) -> u64 {
        if self == Self::Shared { 1 << 32 } else { 1 }
    }
}

/// The fair readers-writer lock of Mellor-Crummey and Scott: requests are served in order, so a rank
/// that locks in a loop starves nobody.
#[derive(Default)]
pub struct Lock {
    tickets: AtomicU64,
    served: AtomicU64,
    /// How many of those who wait must be told of a release.
    pub sleepers: AtomicU32,
}

/// A place in a lock's queue.
#[derive(Clone, Copy)]
pub struct Ticket(LockKind, u64);

impl Lock {
    #[inline(always)]
    pub fn ask(&self, kind: LockKind) -> Ticket {
        Ticket(kind, self.tickets.fetch_add(kind.step(), SeqCst))
    }

    /// Whether the ticket's holder has the lock.
    #[inline(always)]
    pub fn is_due(&self, Ticket(kind, before): Ticket) -> bool {
        let served = self.served.load(SeqCst);
        if kind == LockKind::Shared { served as u32 == before as u32 } else { served == before }
    }

    /// Returns whether there are sleepers. One that comes later finds the lock released.
    #[inline(always)]
    pub fn release(&self, kind: LockKind) -> bool {
        self.served.fetch_add(kind.step(), SeqCst);
        self.sleepers.load(SeqCst) != 0
    }
}

/// Keeps the two ways to accumulate apart. Any number of short accumulates *visit* at once, and use
/// atomic instructions. A long one *sweeps* alone, with vector instructions.
#[derive(Default)]
pub struct Gate {
    is_swept: CachePadded<AtomicBool>,
    visitors: [CachePadded<AtomicU32>; STRIPES],
}

/// The right to accumulate, until it is dropped. Its holder must be brief, and wait for nothing.
pub enum Pass<'a> {
    /// With whether no other rank counts there.
    Visit(&'a AtomicU32, bool),
    Sweep(&'a AtomicBool),
}

impl Gate {
    /// Waits until nobody sweeps, as the rank at `place` of so many `places`. One thread of a rank visits at a time.
    #[inline(always)]
    pub fn visit(&self, (place, places): (usize, usize)) -> Pass<'_> {
        let visitors = &self.visitors[place % STRIPES];
        visitors.fetch_add(1, SeqCst);
        if !self.is_swept.load(SeqCst) {
            return Pass::Visit(visitors, places <= STRIPES);
        }
        visitors.fetch_sub(1, Release);
        self.sweep()
    }

    /// Waits until nobody else accumulates.
    #[inline(never)]
    pub fn sweep(&self) -> Pass<'_> {
        while self.is_swept.swap(true, SeqCst) {
            spin_while(|| self.is_swept.load(Acquire));
        }
        self.visitors.iter().for_each(|visitors| spin_while(|| visitors.load(SeqCst) != 0));
        Pass::Sweep(&self.is_swept)
    }
}

impl Drop for Pass<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        match self {
            Self::Visit(visitors, true) => visitors.store(0, Release),
            Self::Visit(visitors, false) => _ = visitors.fetch_sub(1, Release),
            Self::Sweep(is_swept) => is_swept.store(false, Release),
        }
    }
}

/// Whoever is in the way may have lost its CPU, perhaps to this very thread.
fn spin_while(is_held: impl Fn() -> bool) {
    let mut spins = 200u32;
    while is_held() {
        spins = spins.saturating_sub(1);
        if spins > 0 { std::hint::spin_loop() } else { std::thread::yield_now() }
    }
}

impl Control {
    /// Shows that this member polls.
    #[inline]
    pub fn beat(&self) {
        self.pulse.store(self.pulse.load(Relaxed).wrapping_add(1), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::LockKind::{Exclusive, Shared};
    use super::*;

    #[test]
    fn the_lock_serves_in_order_across_the_wrap_of_either_count() {
        for start in [0, u64::from(u32::MAX), u64::MAX - 1, u64::MAX << 32] {
            let lock = Lock { tickets: start.into(), served: start.into(), sleepers: 0.into() };
            let kinds = [Shared, Shared, Exclusive, Exclusive, Shared, Shared, Exclusive];
            let tickets = kinds.map(|kind| lock.ask(kind));
            for (first, holders) in [2, 1, 1, 1, 2, 1, 1].into_iter().enumerate() {
                let due: Vec<_> = (first..7).filter(|&it| lock.is_due(tickets[it])).collect();
                assert_eq!(due, Vec::from_iter(first..first + holders), "from {start:#x}");
                lock.release(kinds[first]);
            }
        }
    }
}
