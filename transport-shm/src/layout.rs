//! Where everything lies in the file that a host's ranks share.
//!
//! ```text
//! | mailbox 0 | … | ring 0←0 | ring 0←1 | … | ring 1←0 | … | cells 1↔0 | cells 2↔0 | … | heap 0 | …
//! ```
//!
//! The file is sparse, and a ring or a heap is mapped only when it is first used, so memory grows
//! with the pairs that talk.

use crate::cells;
use crate::mailbox::Mailbox;
use crate::ring::Shape;

/// The most bytes of ring bodies that lead to one rank, until the bodies reach their least size.
const BODIES: usize = 4 << 20;
/// Up to so many ranks, each pair has cells: as many bytes of them as one body has.
const CELLS_UP_TO: usize = 32;
/// The span of the file that one rank's heap may use.
pub const HEAP: u64 = 1 << 38;

#[derive(Clone, Copy)]
pub struct Layout {
    pub ranks: usize,
    pub ring: Shape,
    /// How many each pair has.
    pub cells: usize,
}

impl Layout {
    pub fn new(ranks: usize) -> Self {
        let body = (BODIES / ranks.next_power_of_two()).clamp(32 << 10, 1 << 20);
        let ring = Shape { slots: (body / 1024).clamp(64, 256), body };
        Self { ranks, ring, cells: if ranks <= CELLS_UP_TO { body / ring.packet() } else { 0 } }
    }

    /// A longer message waits for its receive. Among many ranks it would often come early, and
    /// copying it aside would cost more than the round trip.
    pub fn eager(&self) -> usize {
        (self.ring.body / 4).min(if self.ranks <= 4 { 256 << 10 } else { 64 << 10 })
    }

    pub fn mailboxes_len(&self) -> usize {
        whole_pages(self.ranks * size_of::<Mailbox>())
    }

    pub fn ring_len(&self) -> usize {
        whole_pages(self.ring.len())
    }

    /// The offset of the ring between two ranks, each given by its place among the host's.
    pub fn ring(&self, to: usize, from: usize) -> u64 {
        self.mailboxes_len() as u64 + (to * self.ranks + from) as u64 * self.ring_len() as u64
    }

    pub fn cells_len(&self) -> usize {
        whole_pages(cells::len(self.cells, self.ring.packet()))
    }

    /// The offset of the cells of two different ranks.
    pub fn cells(&self, one: usize, other: usize) -> u64 {
        let (low, high) = (one.min(other), one.max(other));
        self.ring(self.ranks, 0) + ((high * (high - 1) / 2 + low) * self.cells_len()) as u64
    }

    /// The offset of a rank's heap.
    pub fn heap(&self, owner: usize) -> u64 {
        self.cells(self.ranks, 0) + owner as u64 * HEAP
    }
}

pub fn whole_pages(len: usize) -> usize {
    len.next_multiple_of(rustix::param::page_size())
}
