//! The registration cache: a buffer that is used again is not pinned again.
//!
//! A registration holds pages, not addresses. If the address gets new pages, a transfer through the
//! old registration succeeds with the wrong bytes. So only watched memory is cached, and every hit
//! is checked with the kernel. A registration is counted by its `Arc`: a transfer keeps it alive
//! when the cache lets go of it.

mod maps;
#[cfg(test)]
mod tests;
mod watcher;

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

pub use maps::is_pinnable;
pub use watcher::{Watcher, monitor_thread};

use crate::Caching;
use crate::sys::Access;

/// Bounds the work of a look-up, and the use of a device's table of regions.
const MAX_ENTRIES: usize = 1024;

/// What a transfer needs, or what a registration gives. Its bounds are exact to the byte.
#[derive(Clone, Debug)]
pub struct Wish {
    pub adapter: usize,
    pub bytes: Range<usize>,
    pub access: Access,
}

impl Wish {
    fn covers(&self, other: &Self) -> bool {
        self.adapter == other.adapter
            && self.access.contains(other.access)
            && self.bytes.start <= other.bytes.start
            && other.bytes.end <= self.bytes.end
    }
}

struct Entry<R> {
    wish: Wish,
    /// Its pages, cut where mappings end.
    pieces: Vec<Range<usize>>,
    last_use: u64,
    registration: Arc<R>,
}

/// An entry's first address, and the time of its making.
type Key = (usize, u64);

#[derive(educe::Educe)]
#[educe(Default(bound(false)))]
pub struct Cache<R> {
    caching: Caching,
    /// The locked-memory limit.
    limit: usize,
    entries: BTreeMap<Key, Entry<R>>,
    /// No entry is longer, which bounds a search by address.
    longest: usize,
    clock: u64,
    /// Started with the first entry.
    watcher: Option<&'static Watcher>,
    changes_seen: usize,
    hits: u64,
    misses: u64,
    evictions: u64,
    invalidations: u64,
}

impl<R> Cache<R> {
    pub fn new(caching: Caching, limit: usize) -> Self {
        Self { caching, limit, ..Self::default() }
    }

    pub fn counters(&self) -> Vec<(&'static str, u64)> {
        let counts = [self.hits, self.misses, self.evictions, self.invalidations];
        crate::COUNTERS.into_iter().zip(counts).collect()
    }

    /// A registration of the pages that are now at the wished addresses: an old one, or one from
    /// `register`. `None` if there is no room even without the idle ones.
    pub fn acquire(
        &mut self,
        mut wish: Wish,
        mut register: impl FnMut(&Wish) -> io::Result<R>,
    ) -> Option<Arc<R>> {
        self.clock += 1;
        if let Some(registration) = self.find(&wish) {
            self.hits += 1;
            return Some(registration);
        }
        self.misses += 1;
        // Watch first: a change between the two steps must not go unseen.
        let pieces = self.watch(&wish.bytes);
        if pieces.is_some() {
            // Pinning for writes gives the process pages of its own, which no later write replaces.
            wish.access |= Access::LOCAL_WRITE;
        }
        let may_fit = wish.bytes.len() <= self.limit;
        let registration = loop {
            match register(&wish) {
                Ok(registration) => break Arc::new(registration),
                Err(error) if error.kind() == io::ErrorKind::OutOfMemory && may_fit && self.evict() => {}
                Err(_) => return None,
            }
        };
        if let Some(pieces) = pieces
            && (self.entries.len() < MAX_ENTRIES || self.evict())
        {
            self.longest = self.longest.max(wish.bytes.len());
            let entry = Entry { wish, pieces, last_use: self.clock, registration: registration.clone() };
            self.entries.insert((entry.wish.bytes.start, self.clock), entry);
        }
        Some(registration)
    }

    /// Drops the idle registration that was used longest ago. Returns whether there was one.
    pub fn evict(&mut self) -> bool {
        let idle = self.entries.iter().filter(|(_, entry)| Arc::strong_count(&entry.registration) == 1);
        let Some((&key, _)) = idle.min_by_key(|(_, entry)| entry.last_use) else { return false };
        self.entries.remove(&key);
        self.evictions += 1;
        true
    }

    /// Unpins the pages that the program has given up, if there seem to be any.
    pub fn catch_up(&mut self) {
        if self.watcher.is_some_and(|watcher| watcher.changes() != self.changes_seen) {
            self.apply_changes();
        }
    }

    fn apply_changes(&mut self) {
        let Some(watcher) = self.watcher else { return };
        while let Some(change) = watcher.next_change(&mut self.changes_seen) {
            self.invalidate(&change);
        }
    }

    fn invalidate(&mut self, addresses: &Range<usize>) {
        let stale: Vec<_> = self.overlapping(addresses).map(|(key, _)| *key).collect();
        self.invalidations += stale.len() as u64;
        stale.iter().for_each(|key| drop(self.entries.remove(key)));
    }

    /// The entries that share a byte with `addresses`, from the highest down.
    fn overlapping(&self, addresses: &Range<usize>) -> impl Iterator<Item = (&Key, &Entry<R>)> {
        let keys = (addresses.start.saturating_sub(self.longest), 0)..(addresses.end, 0);
        self.entries.range(keys).rev().filter(|(_, entry)| entry.wish.bytes.end > addresses.start)
    }

    fn find(&mut self, wish: &Wish) -> Option<Arc<R>> {
        let first_byte = wish.bytes.start..wish.bytes.start + 1;
        let (&key, entry) = self.overlapping(&first_byte).find(|(_, entry)| entry.wish.covers(wish))?;
        // In this order: only what began before the check is sure to be in the log.
        if self.watcher.is_some_and(|watcher| !entry.pieces.iter().all(|piece| watcher.is_intact(piece))) {
            self.entries.remove(&key);
            self.invalidations += 1;
        }
        self.apply_changes();
        let entry = self.entries.get_mut(&key)?;
        entry.last_use = self.clock;
        Some(entry.registration.clone())
    }

    /// Starts to watch `bytes`, if they may be cached, and returns their pages.
    fn watch(&mut self, bytes: &Range<usize>) -> Option<Vec<Range<usize>>> {
        let watcher = match self.caching {
            Caching::Off => return None,
            Caching::Blind if cfg!(debug_assertions) => return Some(Vec::new()),
            Caching::Blind | Caching::Watched => *self.watcher.insert(Watcher::get().ok()?),
        };
        let mappings = maps::watchable(bytes)?;
        self.apply_changes();
        let page = rustix::param::page_size();
        for mapping in &mappings {
            // If this mapping replaced another with no event, watching it would make the old
            // entries look intact. Any one of their pages tells.
            let old = self.overlapping(mapping).flat_map(|(_, entry)| &entry.pieces);
            let shared = old.map(|piece| overlap(piece, mapping)).find(|shared| !shared.is_empty());
            if shared.is_some_and(|shared| !watcher.is_intact(&(shared.start..shared.start + page))) {
                self.invalidate(mapping);
            }
            watcher.watch(mapping).ok()?;
        }
        let pages = bytes.start / page * page..bytes.end.next_multiple_of(page);
        Some(mappings.iter().map(|mapping| overlap(mapping, &pages)).collect())
    }
}

fn overlap(left: &Range<usize>, right: &Range<usize>) -> Range<usize> {
    left.start.max(right.start)..left.end.min(right.end)
}
