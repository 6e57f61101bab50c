//! The ranks' stacks, in one mapping.
//!
//! A guard page splits a mapping, and Linux allows 65,530 in a process. So past the first ranks, a stack has its
//! guard only while its rank runs.

use std::ffi::c_void;
use std::io;

use corosensei::stack::{Stack, StackPointer};
use rustix::mm::{Advice, MapFlags, MprotectFlags, ProtFlags, madvise, mmap_anonymous, mprotect, munmap};

/// How many stacks keep their guards.
const ALWAYS_GUARDED: usize = 4096;

pub struct Stacks {
    start: *mut c_void,
    count: usize,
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
        let (page, flags) =
            (rustix::param::page_size(), MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::STACK);
        let size = bytes.max(page).div_ceil(page).saturating_add(1).saturating_mul(page);
        // SAFETY: the mapping is new, and the advice changes none of its contents.
        let stacks = unsafe {
            let len = size.saturating_mul(count);
            let start = mmap_anonymous(std::ptr::null_mut(), len, ProtFlags::READ | ProtFlags::WRITE, flags)?;
            // A kernel without huge pages refuses it.
            let _ = madvise(start, len, Advice::LinuxNoHugepage);
            Self { start, count, size }
        };
        (0..count.min(ALWAYS_GUARDED)).try_for_each(|rank| stacks.guard(rank, MprotectFlags::empty()))?;
        Ok(stacks)
    }

    pub fn of(&self, rank: usize) -> Own {
        let start = self.start.expose_provenance() + rank * self.size;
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
        Ok(unsafe { mprotect(self.start.byte_add(rank * self.size), rustix::param::page_size(), access) }?)
    }
}

impl Drop for Stacks {
    fn drop(&mut self) {
        // SAFETY: the coroutines are gone.
        let _ = unsafe { munmap(self.start, self.count * self.size) };
    }
}
