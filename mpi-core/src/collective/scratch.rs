//! Temporary memory for an algorithm.

use std::mem;

use derive_more::Deref;

use super::Team;
use crate::pool::Area;
use crate::{Buffer, Runtime};

/// A dense buffer that begins on a cache line, and holds nothing in particular. Every operation on
/// it, or on a slice of it, must be complete before it is dropped.
#[derive(Deref)]
pub struct Scratch<'a> {
    runtime: &'a Runtime,
    area: Area,
    #[deref]
    buffer: Buffer,
}

impl<'a> Team<'a> {
    /// `len` bytes of temporary memory.
    #[inline]
    pub fn scratch(self, len: usize) -> Scratch<'a> {
        let runtime = self.runtime();
        let mut area = if len == 0 { Area::default() } else { runtime.lock().pool().take(len) };
        // SAFETY: the area has room for `len` bytes, and lives as long as the buffer.
        let buffer = unsafe { Buffer::bytes(area.as_mut_ptr(), len) };
        Scratch { runtime, area, buffer }
    }
}

impl Drop for Scratch<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.area.capacity() != 0 {
            self.runtime.lock().pool().keep(mem::take(&mut self.area));
        }
    }
}
