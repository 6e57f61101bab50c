//! One rank's ends of rings, each with its mapping.

use shrimpi_core::transport::{Header, Payload};

use crate::cells::{self, Cells, push_long};
use crate::heap::Window;
use crate::layout::Layout;
use crate::neighbours::Neighbours;
use crate::ring::{Consumer, Producer};
use crate::segment::Mapping;

/// A ring whose pages were not faulted in at first has that done once it has carried so many bytes.
const POPULATE_AFTER: usize = 192 << 10;

pub struct Outbox {
    ring: Producer,
    is_shared: bool,
    /// How many more bytes it carries before its pages are faulted in, or 0.
    unpopulated: usize,
    /// The length of the last packet, if it found no room.
    pub refused: Option<usize>,
    /// On the consumer's heap.
    pub window: Window,
    mapping: Mapping,
}

impl Outbox {
    /// # Safety
    /// `mapping` is a ring that `layout` gives to the rank at `place`, which makes no other outbox on it.
    pub unsafe fn new(mapping: Mapping, layout: &Layout, place: usize, is_populated: bool) -> Self {
        // SAFETY: this rank is the one producer, or shares the ring as all do; the mapping stays beside it.
        let ring = unsafe { Producer::new(mapping.start(), layout.ring, place as u16) };
        Self {
            ring,
            is_shared: !layout.is_paired(),
            unpopulated: if is_populated { 0 } else { POPULATE_AFTER },
            refused: None,
            window: Window::default(),
            mapping,
        }
    }

    #[inline(always)]
    pub fn push(&mut self, cells: &mut Option<Cells>, header: Header, payload: &Payload<'_>) -> bool {
        if payload.len() < cells::SHORTEST && !self.is_shared {
            return self.ring.push(header, payload, false);
        }
        if self.unpopulated != 0 && self.refused.is_none() {
            self.unpopulated = self.unpopulated.saturating_sub(payload.len());
            if self.unpopulated == 0 {
                self.mapping.populate(0..self.mapping.len());
            }
        }
        match self.is_shared {
            true => self.ring.push_shared(header, payload),
            false => push_long(&mut self.ring, cells, header, payload),
        }
    }

    /// Whether the refused packet would now find room, in which case it is forgotten.
    pub fn has_got_room(&mut self) -> bool {
        if self.is_shared {
            self.ring.catch_up();
        }
        self.refused.take_if(|len| self.ring.has_room(*len)).is_some()
    }
}

pub struct Inbox {
    pub ring: Consumer,
    /// The place of its producer, unless all share it.
    pub from: Option<usize>,
    _mapping: Mapping,
}

impl Inbox {
    /// # Safety
    /// `mapping` is a ring that leads to this rank, which makes no other inbox on it.
    pub unsafe fn new(mapping: Mapping, layout: &Layout, from: Option<usize>) -> Self {
        // SAFETY: this rank is the one consumer, and the mapping stays beside it.
        Self { ring: unsafe { Consumer::new(mapping.start(), layout.ring) }, from, _mapping: mapping }
    }

    /// Gives back what the rank at `place` has read, if it is time, and wakes those who wait for that.
    #[inline(always)]
    pub fn make_room(&mut self, neighbours: &Neighbours, place: usize) {
        if self.ring.report() {
            neighbours.announce_room(place, self.from);
        }
    }
}
