//! Buffers that two ranks pass back and forth with their longer packets.
//!
//! A cell belongs to whoever received it last, so an answer is written into cache lines that its
//! writer has just read and still holds. In a ring's body it would first have to take each line
//! from the other CPU. Cells are never asked back: a rank that has none uses the ring's body.
//!
//! The ring carries a [`Place`], and its stamp orders the accesses to the cell.

use std::slice;

use shrimpi_core::transport::{Header, Payload};

use crate::ring::{Packet, Producer};
use crate::segment::Mapping;

/// The shortest payload that is worth a cell.
pub const SHORTEST: usize = 1024;
const LINE: usize = 64;

/// Where a payload lies: its cell, its offset in that, and its length.
type Place = [u8; 6];

pub struct Cells {
    mapping: Mapping,
    /// The distance between two cells.
    stride: usize,
    /// A bit for each cell that this rank may write. The lowest is used first, so few are in use.
    owned: u64,
}

/// The bytes that `count` cells take, for payloads of up to `packet` bytes.
pub fn len(count: usize, packet: usize) -> usize {
    count * (packet + LINE)
}

impl Cells {
    /// # Safety
    /// `mapping` has [`len`] bytes for at most 64 cells, and two users, of whom one `is_first`.
    pub unsafe fn new(mapping: Mapping, count: usize, packet: usize, is_first: bool) -> Self {
        let every_other = (u64::MAX / 3) << u32::from(is_first);
        Self { mapping, stride: packet + LINE, owned: every_other & u64::MAX >> (64 - count) }
    }

    /// Puts `payload` into a cell, if this rank has one, and gives the cell up.
    #[inline]
    fn fill(&mut self, payload: &Payload<'_>) -> Option<Place> {
        let cell = (self.owned != 0).then(|| self.owned.trailing_zeros() as u8)?;
        self.owned &= self.owned - 1;
        // Copies are fastest between addresses that lie alike in their lines.
        let offset = payload.as_slice().map_or(0, |bytes| bytes.as_ptr().addr() % LINE);
        let [a, b, c, d] = (payload.len() as u32).to_ne_bytes();
        let place = [cell, offset as u8, a, b, c, d];
        let (start, len) = self.find(&place);
        // SAFETY: the cell was this rank's, so the other does not touch it.
        payload.copy_to(unsafe { slice::from_raw_parts_mut(start, len) });
        Some(place)
    }

    /// The payload at a place that the other rank has sent.
    #[inline]
    pub fn read(&self, place: &[u8]) -> &[u8] {
        let (start, len) = self.find(place);
        // SAFETY: the other rank has given the cell up, and this one has yet to take it.
        unsafe { slice::from_raw_parts(start, len) }
    }

    #[inline]
    fn find(&self, place: &[u8]) -> (*mut u8, usize) {
        let &[cell, offset, a, b, c, d] = place else { unreachable!("a place has six bytes") };
        let (start, len) = (usize::from(cell) * self.stride, u32::from_ne_bytes([a, b, c, d]) as usize);
        assert!(usize::from(offset) + len <= self.stride && start + self.stride <= self.mapping.len());
        (self.mapping.start().as_ptr().wrapping_add(start + usize::from(offset)), len)
    }
}

/// Adds a packet whose payload goes into a cell, if this rank has one.
#[inline(never)]
pub fn push_long(
    ring: &mut Producer,
    cells: &mut Option<Cells>,
    header: Header,
    payload: &Payload<'_>,
) -> bool {
    match cells.as_mut().filter(|_| ring.has_room(0)).and_then(|cells| cells.fill(payload)) {
        Some(place) => ring.push(header, &place[..].into(), true),
        None => ring.push(header, payload, false),
    }
}

/// Shows `read` a packet's header and its real payload, for the last time, and takes its cell.
#[inline(always)]
pub fn consume<T>(packet: Packet<'_>, cells: &mut Option<Cells>, read: impl FnOnce(Header, &[u8]) -> T) -> T {
    let cells = cells.as_mut().filter(|_| packet.is_indirect);
    let output =
        read(packet.header, cells.as_ref().map_or(packet.payload, |cells| cells.read(packet.payload)));
    if let Some(cells) = cells {
        cells.owned |= 1 << packet.payload[0];
    }
    output
}
