//! Temporary memory, kept from call to call: fresh pages cost more than the copies into them.

use std::mem::{self, MaybeUninit};
use std::ops::Deref;

use super::Team;
use super::select::{KEPT_AREAS, KEPT_BYTES};
use crate::{Buffer, Runtime};

#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "reached through a buffer")] [u8; 64]);

/// Memory that is only ever reached through raw pointers: all of it is spare capacity.
type Area = Vec<MaybeUninit<Line>>;

/// The areas that no call is using, the most recently used last.
#[derive(Default)]
pub(crate) struct Pool {
    areas: Vec<Area>,
    lines: usize,
}

impl Pool {
    #[inline]
    fn take(&mut self, lines: usize) -> Option<Area> {
        let place = self.areas.iter().rposition(|area| area.capacity() >= lines)?;
        let area = if place + 1 == self.areas.len() { self.areas.pop()? } else { self.areas.remove(place) };
        self.lines -= area.capacity();
        Some(area)
    }

    #[inline]
    fn keep(&mut self, area: Area) {
        const KEPT_LINES: usize = KEPT_BYTES / size_of::<Line>();
        if area.capacity() <= KEPT_LINES {
            self.lines += area.capacity();
            self.areas.push(area);
            while self.lines > KEPT_LINES || self.areas.len() > KEPT_AREAS {
                self.lines -= self.areas.remove(0).capacity();
            }
        }
    }
}

/// A dense buffer that begins on a cache line, and holds nothing in particular. Every operation on
/// it, or on a slice of it, must be complete before it is dropped.
pub struct Scratch<'a> {
    runtime: &'a Runtime,
    area: Area,
    buffer: Buffer,
}

impl<'a> Team<'a> {
    /// `len` bytes of temporary memory.
    #[inline]
    pub fn scratch(self, len: usize) -> Scratch<'a> {
        let (runtime, lines) = (self.runtime(), len.div_ceil(size_of::<Line>()));
        let kept = if len == 0 { None } else { runtime.lock().scratch.take(lines) };
        let mut area = kept.unwrap_or_else(|| Area::with_capacity(lines));
        // SAFETY: the area has room for `len` bytes, and lives as long as the buffer.
        let buffer = unsafe { Buffer::bytes(area.as_mut_ptr().cast(), len) };
        Scratch { runtime, area, buffer }
    }
}

impl Deref for Scratch<'_> {
    type Target = Buffer;

    #[inline(always)]
    fn deref(&self) -> &Buffer {
        &self.buffer
    }
}

impl Drop for Scratch<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.area.capacity() != 0 {
            self.runtime.lock().scratch.keep(mem::take(&mut self.area));
        }
    }
}
