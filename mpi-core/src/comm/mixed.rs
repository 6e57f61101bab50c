//! Communicators whose members are of several jobs.

use std::any::Any;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{MutexGuard, Weak};

use super::Comm;
use crate::{Runtime, lock};

impl Runtime {
    /// Readies it, once, to meet other jobs. They all know this host as `place`. Its contexts go on from
    /// `random`, and follow those of a process that was not spawned if it `is_spawned`.
    pub fn open_up(&self, place: u64, random: u64, is_spawned: bool) {
        self.place.store(place, Relaxed);
        self.contexts.store(u64::from(is_spawned) << 55 | random >> 9 & !(1 << 31), Relaxed);
    }

    pub(super) fn live_mixed(&self) -> MutexGuard<'_, Vec<Weak<dyn Any + Send + Sync>>> {
        let mut mixed = lock(&self.mixed);
        mixed.retain(|comm| comm.strong_count() > 0);
        mixed
    }

    /// Every communicator with guests that something still holds.
    pub fn mixed_comms(&self) -> Vec<Comm> {
        self.live_mixed().iter().filter_map(|comm| comm.upgrade()?.downcast().ok()).map(Comm).collect()
    }
}

impl Comm {
    /// Whether its members, local or remote, are of several jobs.
    #[inline(always)]
    pub fn is_mixed(&self) -> bool {
        self.0.is_mixed
    }

    /// A number that this process has in common with just those members that share its host.
    pub fn place(&self) -> u64 {
        let runtime = self.runtime();
        if self.is_mixed() { runtime.place.load(Relaxed) } else { runtime.host_of(runtime.rank()) as u64 }
    }

    /// The number of the host of local member `rank`, the same on every member. Jobs do not know each
    /// other's numbers, so where they mix each member counts as a host.
    pub fn host_of(&self, rank: usize) -> usize {
        let member = self.group().job_rank(rank).filter(|_| !self.is_mixed());
        member.map_or(rank, |member| self.runtime().host_of(member))
    }

    /// More than any such number.
    #[inline(always)]
    pub fn host_count(&self) -> usize {
        if self.is_mixed() { self.size() } else { self.runtime().host_count() }
    }
}
