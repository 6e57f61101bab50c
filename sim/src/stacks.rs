//! The ranks' stacks, in one mapping.
//!
//! A guard page splits a mapping, and Linux allows 65,530 in a process. So past the first ranks, a stack has its
//! guard only while its rank runs.

use std::io;

use corosensei::stack::{Stack, StackPointer};
use memmap2::{Advice, MmapOptions, MmapRaw};
use rustix::mm::{MprotectFlags, mprotect};
use rustix::param::page_size;

/// How many stacks keep their guards.
const ALWAYS_GUARDED: usize = 4096;

pub struct Stacks {
    mapping: MmapRaw,
    /// Of each, with its guard page at the bottom.
    size: usize,
}

/// One of them, which must be dropped first.
pub struct Own(std::ops::Range<usize>);

// SAFETY: the range is aligned to pages, and `Stacks::run` has its first page guarded whenever it is in use.
unsafe impl Stack for Own {
    fn base(&self) -> StackPointer {
        StackPointer::new(self.0.end).expect("a mapping is not at 0")
    }

    fn limit(&self) -> StackPointer {
        StackPointer::new(self.0.start).expect("a mapping is not at 0")
    }
}

impl Stacks {
    pub fn new(count: usize, bytes: usize) -> io::Result<Self> {
        let page = page_size();
        let size = bytes.max(page).div_ceil(page).saturating_add(1).saturating_mul(page);
        let len = size.saturating_mul(count).min(isize::MAX as usize);
        let mapping = MmapRaw::from(MmapOptions::new().len(len).stack().no_reserve_swap().map_anon()?);
        // A kernel without huge pages refuses it.
        let _ = mapping.advise(Advice::NoHugePage);
        let stacks = Self { mapping, size };
        (0..count.min(ALWAYS_GUARDED)).try_for_each(|rank| stacks.guard(rank, MprotectFlags::empty()))?;
        Ok(stacks)
    }

    pub fn of(&self, rank: usize) -> Own {
        let start = self.mapping.as_mut_ptr().expose_provenance() + rank * self.size;
        Own(start..start + self.size)
    }

    /// Runs `turn`, which uses the stack of `rank`.
    pub fn run<T>(&self, rank: usize, turn: impl FnOnce() -> T) -> T {
        if rank < ALWAYS_GUARDED {
            return turn();
        }
        self.guard(rank, MprotectFlags::empty()).expect("there is room for two more mappings");
        let output = turn();
        self.guard(rank, MprotectFlags::READ | MprotectFlags::WRITE).expect("a guard can be lifted");
        output
    }

    fn guard(&self, rank: usize, access: MprotectFlags) -> io::Result<()> {
        // SAFETY: the page is in the mapping, and holds nothing.
        Ok(unsafe { mprotect(self.mapping.as_mut_ptr().add(rank * self.size).cast(), page_size(), access) }?)
    }
}
