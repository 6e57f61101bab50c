//! Memory that the host's other ranks can map, so that a message from it is copied only once.

use std::collections::BTreeMap;
use std::ptr::NonNull;
use std::sync::Arc;

use rangemap::RangeSet;
use shrimpi_core::transport::remote::Plot as _;

use crate::layout::{HEAP, HUGE, whole_pages};
use crate::segment::{Mapping, Plot, Segment};

/// Less than this is never worth offering, and is left to `malloc`.
const LEAST: usize = 4096;
/// Each block is a mapping, and a process may have only so many.
const MOST_BLOCKS: usize = 4096;
/// So many freed blocks, each at most so long, are kept for a program that allocates in a loop.
const SPARES: (usize, usize) = (4, 4 << 20);
/// A block up to this long gets its pages at once, so that no transfer stops for each of them.
const POPULATE_UP_TO: usize = 16 << 20;
/// So does one up to this long, if they are huge pages, which a peer too maps with a fault for each.
const HUGE_UP_TO: usize = 256 << 20;
/// Unless the host's ranks would then have more than this part of its memory, which they may never touch.
const HUGE_PART: u64 = 8;
/// A shorter view is not worth a system call to fault its pages in.
const POPULATE_FROM: usize = 128 << 10;

/// This rank's heap.
#[derive(Default)]
pub struct Heap {
    /// In the file.
    start: u64,
    /// By address.
    blocks: BTreeMap<usize, Plot>,
    /// The ranges of the file that its blocks have.
    taken: RangeSet<u64>,
    spares: Vec<Plot>,
    /// The bytes of its blocks.
    used: usize,
}

impl Heap {
    pub fn new(start: u64) -> Self {
        Self { start, ..Self::default() }
    }

    pub fn allocate(&mut self, segment: &Arc<Segment>, len: usize) -> Option<NonNull<u8>> {
        if len < LEAST || len as u64 > memory() || self.blocks.len() == MOST_BLOCKS {
            return None;
        }
        let len = whole_pages(len);
        let block = match self.spares.iter().position(|spare| spare.mapping.len() == len) {
            Some(spare) => self.spares.remove(spare),
            None => self.cut(segment, len)?,
        };
        let start = block.mapping.start();
        self.blocks.insert(start.addr().get(), block);
        Some(start)
    }

    fn cut(&mut self, segment: &Arc<Segment>, len: usize) -> Option<Plot> {
        let is_huge = (HUGE..=HUGE_UP_TO).contains(&len)
            && (self.used + len) as u64 <= memory() / HUGE_PART / segment.layout.ranks as u64;
        let place = |start: u64| if is_huge { start.next_multiple_of(HUGE as u64) } else { start };
        let whole = self.start..self.start + HEAP;
        let offset =
            place(self.taken.gaps(&whole).find(|gap| place(gap.start) + len as u64 <= gap.end)?.start);
        let mapping = match is_huge {
            true => segment.map_aligned(offset, len).inspect(|it| it.make_huge(0..len)),
            false => segment.map(offset, len, len <= POPULATE_UP_TO),
        };
        let mapping = mapping.ok()?;
        if is_huge && len <= POPULATE_UP_TO {
            mapping.populate(0..len);
        }
        self.taken.insert(offset..offset + len as u64);
        self.used += len;
        Some(Plot { segment: segment.clone(), offset, mapping })
    }

    pub fn deallocate(&mut self, start: NonNull<u8>) -> bool {
        let Some(block) = self.blocks.remove(&start.addr().get()) else { return false };
        match block.mapping.len() > SPARES.1 {
            true => self.release(block),
            false => self.spares.push(block),
        }
        if self.spares.len() > SPARES.0 {
            let oldest = self.spares.remove(0);
            self.release(oldest);
        }
        true
    }

    fn release(&mut self, block: Plot) {
        block.discard();
        self.used -= block.mapping.len();
        self.taken.remove(block.offset..block.offset + block.mapping.len() as u64);
    }

    /// Where in the heap `region` is, if all of it is there.
    #[inline]
    pub fn find(&self, region: NonNull<[u8]>) -> Option<u64> {
        let (start, block) = self.blocks.range(..=region.addr().get()).next_back()?;
        let inside = region.addr().get() - start;
        (inside + region.len() <= block.mapping.len()).then_some(block.offset - self.start + inside as u64)
    }
}

/// The machine's memory. The kernel would map more than that, where `malloc` rightly refuses.
fn memory() -> u64 {
    let machine = rustix::system::sysinfo();
    (machine.totalram as u64 + machine.totalswap as u64) * u64::from(machine.mem_unit)
}

/// Another rank's heap, mapped from its start: each mapping at least twice as long as the last,
/// which stays because a view may still point into it.
#[derive(Default)]
pub struct Window {
    mappings: Vec<Mapping>,
    /// The farthest that a view through the last has reached.
    reached: usize,
}

impl Window {
    /// The address of `len` bytes at `offset` in the heap of `owner`.
    #[inline]
    pub fn reach(&mut self, segment: &Segment, owner: usize, offset: u64, len: usize) -> Option<NonNull<u8>> {
        let end = offset.checked_add(len as u64).filter(|&end| end <= HEAP)? as usize;
        if self.mappings.last().is_none_or(|mapping| mapping.len() < end) {
            let span = end.next_power_of_two().max(16 << 20);
            self.mappings.push(segment.map_aligned(segment.layout.heap(owner), span).ok()?);
            self.reached = 0;
        }
        let mapping = self.mappings.last()?;
        if end > self.reached {
            // A read fault maps its neighbours too, but a write fault one page alone.
            if len >= POPULATE_FROM {
                mapping.populate(self.reached.max(offset as usize)..end);
            }
            self.reached = end;
        }
        // SAFETY: the mapping reaches to `end`.
        Some(unsafe { mapping.start().add(offset as usize) })
    }
}
