//! The shared file, and mappings of it. It is a memfd: it has no name that could be left behind or
//! opened by a stranger, and the size of `/dev/shm` does not matter to it.

use std::ffi::c_void;
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use rustix::fs::{self, MemfdFlags};
use rustix::io::{Errno, Result};
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};
use shrimpi_core::transport::remote;

use crate::layout::{HUGE, Layout};

pub struct Segment {
    file: OwnedFd,
    pub layout: Layout,
    /// Whether the file reaches over the heaps and the commons. A limit on file sizes may forbid that.
    pub has_heaps: bool,
}

/// Part of the shared file, in this process's memory until it is dropped.
pub struct Mapping {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: a mapping belongs to the process, not to a thread.
unsafe impl Send for Mapping {}
// SAFETY: likewise.
unsafe impl Sync for Mapping {}

/// A part of a heap or of the commons, in this process's memory until it is dropped.
pub struct Plot {
    pub(crate) segment: Arc<Segment>,
    /// In the file.
    pub(crate) offset: u64,
    pub(crate) mapping: Mapping,
}

fn new_file() -> Result<OwnedFd> {
    fs::memfd_create("shrimpi", MemfdFlags::CLOEXEC)
}

pub fn room() -> u64 {
    new_file().map_or(0, |_| getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX))
}

pub fn create(layout: &Layout) -> Result<OwnedFd> {
    let file = new_file()?;
    fs::fchmod(&file, fs::Mode::RUSR | fs::Mode::WUSR)?;
    fs::ftruncate(&file, if layout.len() <= room() { layout.len() } else { layout.least_len() })?;
    Ok(file)
}

impl Segment {
    pub fn new(file: OwnedFd, layout: Layout) -> io::Result<Self> {
        let len = fs::fstat(&file)?.st_size as u64;
        if len != layout.least_len() && len != layout.len() {
            return Err(io::Error::other("another rank has a different version of shrimpi"));
        }
        Ok(Self { file, has_heaps: len > layout.least_len(), layout })
    }

    /// Maps whole pages. With `populate` they are faulted in at once, which is much the cheaper way.
    pub fn map(&self, offset: u64, len: usize, populate: bool) -> Result<Mapping> {
        let flags = if populate { MapFlags::POPULATE } else { MapFlags::empty() };
        // SAFETY: the kernel chooses the address, so nothing that exists is replaced.
        unsafe { self.map_at(ptr::null_mut(), offset, len, flags) }
    }

    /// Maps whole pages where a huge page of the file, at a multiple of its size from `offset`, is one entry.
    pub fn map_aligned(&self, offset: u64, len: usize) -> Result<Mapping> {
        // SAFETY: the kernel chooses the room. The mapping replaces a part of it, and the rest is unmapped.
        unsafe {
            let room =
                mm::mmap_anonymous(ptr::null_mut(), len + HUGE, ProtFlags::empty(), MapFlags::PRIVATE)?;
            let lead = room.addr().wrapping_neg() % HUGE;
            let mapping = self.map_at(room.byte_add(lead), offset, len, MapFlags::FIXED);
            let end = if mapping.is_ok() { lead + len } else { lead };
            let _ = (mm::munmap(room, lead), mm::munmap(room.byte_add(end), len + HUGE - end));
            mapping
        }
    }

    /// # Safety
    /// As for `mmap`, if the `flags` fix the address.
    unsafe fn map_at(&self, at: *mut c_void, offset: u64, len: usize, flags: MapFlags) -> Result<Mapping> {
        let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, flags | MapFlags::SHARED);
        // SAFETY: passed on.
        let start = unsafe { mm::mmap(at, len, access, flags, &self.file, offset) }?;
        // SAFETY: this advice changes no contents. A core dump would fill the file's holes.
        let _ = unsafe { mm::madvise(start, len, Advice::LinuxDontDump) };
        Ok(Mapping { start: NonNull::new(start.cast()).expect("a mapping is never at 0"), len })
    }
}

impl remote::Plot for Plot {
    fn start(&self) -> NonNull<u8> {
        self.mapping.start()
    }

    fn commit(&self, range: Range<usize>) -> bool {
        self.mapping.make_huge(range.clone());
        self.mapping.populate(range)
    }

    /// It is then zero again for every rank.
    fn discard(&self) {
        let flags = fs::FallocateFlags::PUNCH_HOLE | fs::FallocateFlags::KEEP_SIZE;
        let _ = fs::fallocate(&self.segment.file, flags, self.offset, self.mapping.len as u64);
    }
}

impl Mapping {
    #[inline]
    pub fn start(&self) -> NonNull<u8> {
        self.start
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Faults the pages of `range` in, if the kernel can do that in one call. Returns false if it can,
    /// and a fault would have ended the process.
    pub fn populate(&self, range: Range<usize>) -> bool {
        let start = range.start - range.start % rustix::param::page_size();
        assert!(start <= range.end && range.end <= self.len);
        // SAFETY: the range is inside the mapping, and this advice changes no contents.
        let outcome = unsafe {
            mm::madvise(self.start.add(start).as_ptr().cast(), range.end - start, Advice::LinuxPopulateWrite)
        };
        !matches!(outcome, Err(Errno::FAULT | Errno::NOMEM))
    }

    /// Gives a new part of an aligned mapping huge pages, whatever the system's default for shared files,
    /// if the kernel can (from Linux 6.1 on) and has them.
    pub fn make_huge(&self, range: Range<usize>) {
        const COLLAPSE: libc::c_int = 25;
        let start = range.start - range.start % rustix::param::page_size();
        let whole = start.next_multiple_of(HUGE)..range.end.min(self.len) / HUGE * HUGE;
        // The kernel leaves a stretch alone that has no page yet.
        if !whole.is_empty() && whole.clone().step_by(HUGE).all(|start| self.populate(start..start + 1)) {
            // SAFETY: likewise.
            unsafe { libc::madvise(self.start.add(whole.start).as_ptr().cast(), whole.len(), COLLAPSE) };
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is exactly what was mapped, and whoever points into it holds this value.
        let _ = unsafe { mm::munmap(self.start.as_ptr().cast(), self.len) };
    }
}
