//! Memory that any of a host's ranks can map, for what several of them share. No packet goes through it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::layout::{COMMONS, HUGE, whole_pages};
use crate::segment::{Plot, Segment};

/// The part of the shared file that plots are cut from. No part of it is used twice, and its first page
/// counts the bytes that have been reserved.
pub struct Commons(pub(crate) Arc<Segment>);

impl Commons {
    /// The key of `len` new bytes, by which each rank can [`map`](Self::map) them.
    pub fn reserve(&self, len: usize) -> Option<u64> {
        let (len, page) = (whole_pages(len.min(COMMONS as usize)) as u64, whole_pages(1) as u64);
        let first = self.0.map(self.0.layout.commons(), page as usize, false).ok()?;
        // SAFETY: the page is mapped until the end of this function, and holds only that count.
        let used = unsafe { first.start().cast::<AtomicU64>().as_ref() };
        let align = if len >= HUGE as u64 { HUGE as u64 } else { 1 };
        let place = |used: u64| (used + page).next_multiple_of(align);
        let fits = |used| place(used).checked_add(len).filter(|&end| end <= COMMONS).map(|end| end - page);
        used.fetch_update(Relaxed, Relaxed, fits).ok().map(place)
    }

    /// The `len` bytes that were reserved under `key`, which are zero at first.
    pub fn map(&self, key: u64, len: usize) -> Option<Plot> {
        let len = whole_pages(len);
        key.checked_add(len as u64).filter(|&end| end <= COMMONS)?;
        let offset = self.0.layout.commons() + key;
        let mapping =
            if len >= HUGE { self.0.map_aligned(offset, len) } else { self.0.map(offset, len, false) };
        Some(Plot { mapping: mapping.ok()?, segment: self.0.clone(), offset })
    }
}
