//! Temporary memory, kept from use to use: fresh pages cost more than the copies into them.

use std::mem::MaybeUninit;

/// The most memory that is kept, and the most areas that it is kept in.
const KEPT: (usize, usize) = (32 << 20, 16);
/// An area is not lent for less than this part of it, so that small users do not pin large areas.
const LEAST_PART: usize = 4;

#[repr(align(64))]
pub(crate) struct Line(#[expect(dead_code, reason = "reached through a buffer")] [u8; 64]);

/// Memory that is only ever reached through raw pointers: all of it is spare capacity.
pub(crate) type Area = Vec<MaybeUninit<Line>>;

/// The areas that nothing is using, the most recently used last.
#[derive(Default)]
pub(crate) struct Pool {
    areas: Vec<Area>,
    lines: usize,
}

impl Pool {
    /// An area of at least `len` bytes.
    #[inline]
    pub fn take(&mut self, len: usize) -> Area {
        let lines = len.div_ceil(size_of::<Line>());
        let fits = |area: &Area| (lines..=lines.saturating_mul(LEAST_PART)).contains(&area.capacity());
        let Some(place) = self.areas.iter().rposition(fits) else { return Area::with_capacity(lines) };
        self.lines -= self.areas[place].capacity();
        if place + 1 == self.areas.len() { self.areas.swap_remove(place) } else { self.areas.remove(place) }
    }

    #[inline]
    pub fn keep(&mut self, area: Area) {
        const KEPT_LINES: usize = KEPT.0 / size_of::<Line>();
        if (1..=KEPT_LINES).contains(&area.capacity()) {
            self.lines += area.capacity();
            self.areas.push(area);
            while self.lines > KEPT_LINES || self.areas.len() > KEPT.1 {
                self.lines -= self.areas.remove(0).capacity();
            }
        }
    }
}
