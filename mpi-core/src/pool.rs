//! Temporary memory, kept from use to use: fresh pages cost more than the copies into them.

/// The most memory that is kept, and the most areas that it is kept in.
const KEPT: (usize, usize) = (32 << 20, 16);
/// An area is not lent for less than this part of it, so that small users do not pin large areas.
const LEAST_PART: usize = 4;
const LINE: usize = 64;

/// Memory that begins on a cache line. It is never uninitialised, as a transport in safe code can
/// claim to have filled it.
#[derive(Default)]
pub(crate) struct Area(Vec<u8>);

impl Area {
    pub fn zeroed(len: usize) -> Self {
        Self(if len == 0 { Vec::new() } else { vec![0; len + LINE] })
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        self.0.len().saturating_sub(LINE)
    }

    #[inline]
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().map_addr(|address| address.next_multiple_of(LINE))
    }
}

/// The areas that nothing is using, the most recently used last.
#[derive(Default)]
pub(crate) struct Pool {
    areas: Vec<Area>,
    bytes: usize,
}

impl Pool {
    /// An area of at least `len` bytes.
    #[inline]
    pub fn take(&mut self, len: usize) -> Area {
        let len = len.next_multiple_of(LINE);
        let fits = |area: &Area| (len..=len.saturating_mul(LEAST_PART)).contains(&area.capacity());
        let Some(place) = self.areas.iter().rposition(fits) else { return Area::zeroed(len) };
        self.bytes -= self.areas[place].capacity();
        if place + 1 == self.areas.len() { self.areas.swap_remove(place) } else { self.areas.remove(place) }
    }

    #[inline]
    pub fn keep(&mut self, area: Area) {
        if (1..=KEPT.0).contains(&area.capacity()) {
            self.bytes += area.capacity();
            self.areas.push(area);
            while self.bytes > KEPT.0 || self.areas.len() > KEPT.1 {
                self.bytes -= self.areas.remove(0).capacity();
            }
        }
    }
}
