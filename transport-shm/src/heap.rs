//! Memory that the host's other ranks can map, so that a message from it is copied only once.

use std::collections::BTreeMap;
use std::ptr::NonNull;

use crate::layout::{HEAP, whole_pages};
use crate::segment::{Mapping, Segment};

/// Less than this is never worth offering, and is left to `malloc`.
const LEAST: usize = 4096;
/// Each block is a mapping, and a process may have only so many.
const MOST_BLOCKS: usize = 4096;
/// So many freed blocks, each at most so long, are kept for a program that allocates in a loop.
const SPARES: (usize, usize) = (4, 4 << 20);
/// A block up to this long gets its pages at once, so that no transfer stops for each of them.
const POPULATE_UP_TO: usize = 16 << 20;

struct Block {
    /// In the owner's heap.
    offset: u64,
    mapping: Mapping,
}

/// This rank's heap.
pub struct Heap {
    /// In the file.
    start: u64,
    /// By address.
    blocks: BTreeMap<usize, Block>,
    /// The unused ranges: their ends by their starts.
    gaps: BTreeMap<u64, u64>,
    spares: Vec<Block>,
}

impl Heap {
    pub fn new(start: u64) -> Self {
        Self { start, blocks: BTreeMap::new(), gaps: BTreeMap::from([(0, HEAP)]), spares: Vec::new() }
    }

    pub fn allocate(&mut self, segment: &Segment, len: usize) -> Option<NonNull<u8>> {
        if len < LEAST || len as u64 > memory() || self.blocks.len() == MOST_BLOCKS {
            return None;
        }
        let len = whole_pages(len);
        let block = match self.spares.iter().position(|spare| spare.mapping.len() == len) {
            Some(spare) => self.spares.remove(spare),
            None => {
                let (&offset, &end) = self.gaps.iter().find(|&(start, end)| end - start >= len as u64)?;
                let mapping = segment.map(self.start + offset, len, len <= POPULATE_UP_TO).ok()?;
                self.gaps.remove(&offset);
                if offset + (len as u64) < end {
                    self.gaps.insert(offset + len as u64, end);
                }
                Block { offset, mapping }
            }
        };
        let start = block.mapping.start();
        self.blocks.insert(start.addr().get(), block);
        Some(start)
    }

    pub fn deallocate(&mut self, segment: &Segment, start: NonNull<u8>) -> bool {
        let Some(block) = self.blocks.remove(&start.addr().get()) else { return false };
        if block.mapping.len() > SPARES.1 {
            self.release(segment, block);
            return true;
        }
        if self.spares.len() == SPARES.0 {
            let oldest = self.spares.remove(0);
            self.release(segment, oldest);
        }
        self.spares.push(block);
        true
    }

    fn release(&mut self, segment: &Segment, Block { offset, mapping }: Block) {
        segment.discard(self.start + offset, mapping.len());
        let end = offset + mapping.len() as u64;
        let end = self.gaps.remove(&end).unwrap_or(end);
        let before = self.gaps.range(..offset).next_back().filter(|&(_, &end)| end == offset);
        self.gaps.insert(before.map_or(offset, |(&start, _)| start), end);
    }

    /// Where in the heap `region` is, if all of it is there.
    #[inline]
    pub fn find(&self, region: NonNull<[u8]>) -> Option<u64> {
        let (start, block) = self.blocks.range(..=region.addr().get()).next_back()?;
        let inside = region.addr().get() - start;
        (inside + region.len() <= block.mapping.len()).then_some(block.offset + inside as u64)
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
pub struct Window(Vec<Mapping>);

impl Window {
    /// The address of `len` bytes at `offset` in the heap that begins at `start` in the file.
    #[inline]
    pub fn reach(
        &mut self,
        segment: &Segment,
        start: impl FnOnce() -> u64,
        offset: u64,
        len: usize,
    ) -> Option<NonNull<u8>> {
        let end = offset.checked_add(len as u64).filter(|&end| end <= HEAP)? as usize;
        if self.0.last().is_none_or(|mapping| mapping.len() < end) {
            self.0.push(segment.map(start(), end.next_power_of_two().max(16 << 20), false).ok()?);
        }
        // SAFETY: the last mapping reaches to `end`.
        Some(unsafe { self.0.last()?.start().add(offset as usize) })
    }
}
