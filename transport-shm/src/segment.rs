//! The shared file, and mappings of it. It is a memfd: it has no name that could be left behind or
//! opened by a stranger, and the size of `/dev/shm` does not matter to it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::{self, NonNull};

use rustix::fs::{self, MemfdFlags};
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};

use crate::layout::Layout;

pub struct Segment {
    file: OwnedFd,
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

fn new_file() -> io::Result<OwnedFd> {
    Ok(fs::memfd_create("shrimpi", MemfdFlags::CLOEXEC)?)
}

pub fn room() -> u64 {
    new_file().map_or(0, |_| getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX))
}

impl Segment {
    pub fn create(layout: &Layout) -> io::Result<Self> {
        let file = new_file()?;
        fs::fchmod(&file, fs::Mode::RUSR | fs::Mode::WUSR)?;
        fs::ftruncate(&file, if layout.len() <= room() { layout.len() } else { layout.heap(0) })?;
        Self::adopt(file, layout)
    }

    pub fn adopt(file: OwnedFd, layout: &Layout) -> io::Result<Self> {
        let len = fs::fstat(&file)?.st_size as u64;
        if len != layout.heap(0) && len != layout.len() {
            return Err(io::Error::other("another rank has a different version of shrimpi"));
        }
        Ok(Self { file, has_heaps: len > layout.heap(0) })
    }

    pub fn file(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    /// Maps whole pages. With `populate` they are faulted in at once, which is much the cheaper way.
    pub fn map(&self, offset: u64, len: usize, populate: bool) -> rustix::io::Result<Mapping> {
        let flags = MapFlags::SHARED | if populate { MapFlags::POPULATE } else { MapFlags::empty() };
        // SAFETY: the kernel chooses the address, so nothing that exists is replaced.
        let start = unsafe {
            mm::mmap(ptr::null_mut(), len, ProtFlags::READ | ProtFlags::WRITE, flags, &self.file, offset)
        }?;
        // SAFETY: this advice changes no contents. A core dump would fill the file's holes.
        let _ = unsafe { mm::madvise(start, len, Advice::LinuxDontDump) };
        Ok(Mapping { start: NonNull::new(start.cast()).expect("a mapping is never at 0"), len })
    }

    /// Gives the pages of a range back to the system.
    pub fn discard(&self, offset: u64, len: usize) {
        let flags = fs::FallocateFlags::PUNCH_HOLE | fs::FallocateFlags::KEEP_SIZE;
        let _ = fs::fallocate(&self.file, flags, offset, len as u64);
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

    /// Faults all its pages in, if the kernel can do that in one call.
    pub fn populate(&self) {
        // SAFETY: this advice changes no contents.
        let _ = unsafe { mm::madvise(self.start.as_ptr().cast(), self.len, Advice::LinuxPopulateWrite) };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is exactly what was mapped, and whoever points into it holds this value.
        let _ = unsafe { mm::munmap(self.start.as_ptr().cast(), self.len) };
    }
}
