//! Memory for messages (`MPI_Alloc_mem`).

use std::ptr::NonNull;

use super::rank::Runtime;
use crate::{Result, error};

impl Runtime {
    /// `len` bytes at a multiple of `align`, which is a power of two. Where it can, this is memory
    /// that the host's other ranks reach directly, so that a message from it is copied only once.
    pub fn allocate(&self, len: usize, align: usize) -> Result<NonNull<u8>> {
        if align <= 64
            && let Some(view) = self.lock().transports().find_map(|transport| transport.allocate(len))
        {
            return Ok(view.start());
        }
        let mut start = std::ptr::null_mut();
        // SAFETY: `start` is writable; a bad alignment or size only makes the call fail.
        let failed = unsafe { libc::posix_memalign(&mut start, align.max(64), len.max(1)) } != 0;
        NonNull::new(start.cast())
            .filter(|_| !failed)
            .ok_or_else(|| error!(NoMem, "there is no memory for {len} bytes"))
    }

    /// Frees what [`allocate`](Self::allocate) gave.
    ///
    /// # Safety
    /// `start` came from there, and nothing uses the memory any more.
    pub unsafe fn deallocate(&self, start: NonNull<u8>) {
        // SAFETY: the memory is unused, and either a transport's or the C library's.
        unsafe {
            if !self.lock().transports().any(|transport| transport.deallocate(start)) {
                libc::free(start.as_ptr().cast());
            }
        }
    }
}
