//! One rank's ends of rings.

use shrimpi_core::transport::{Header, Payload};

use crate::cells::{self, Cells, push_long};

use crate::neighbours::Neighbours;
use crate::ring::{Consumer, Producer};

/// A ring whose pages were not faulted in at first has that done once it has carried so many bytes.
const POPULATE_AFTER: usize = 192 << 10;

pub struct Outbox {
    ring: Producer,
    pub is_shared: bool,
    /// How many more bytes it carries before its pages are faulted in, or 0.
    unpopulated: usize,
    /// The length of the last packet, if it found no room.
    pub refused: Option<usize>,
}

impl Outbox {
    pub fn new(ring: Producer, is_shared: bool, is_populated: bool) -> Self {
        let unpopulated = if is_populated { 0 } else { POPULATE_AFTER };
        Self { ring, is_shared, unpopulated, refused: None }
    }

    #[inline(always)]
    pub fn push(&mut self, cells: &mut Option<Cells>, header: Header, payload: &Payload<'_>) -> bool {
        if payload.len() < cells::SHORTEST && !self.is_shared {
            return self.ring.push(header, payload, false);
        }
        if self.unpopulated != 0 && self.refused.is_none() {
            self.unpopulated = self.unpopulated.saturating_sub(payload.len());
            if self.unpopulated == 0 {
                self.ring.mapping().populate(0..self.ring.mapping().len());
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
}

impl Inbox {
    /// Gives back what the rank at `place` has read, if it is time, and wakes those who wait for that.
    #[inline(always)]
    pub fn make_room(&mut self, neighbours: &Neighbours, place: usize) {
        if self.ring.report() {
            neighbours.announce_room(place, self.from);
        }
    }
}
