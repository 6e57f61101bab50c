//! Where everything lies in the file that a host's ranks share.
//!
//! ```text
//! | mailbox 0 | … | rings to 0 | rings to 1 | … | cells 1↔0 | cells 2↔0 | … | heap 0 | … | commons |
//! ```
//!
//! Among few ranks, each has a ring from every other. Among many, each has one ring that all write
//! to, so that a rank's share of the file does not grow with their number. The file is sparse, and
//! a ring or a heap is mapped only when it is first used.

use crate::cells;
use crate::mailbox::Mailbox;
use crate::ring::Shape;

/// Up to so many ranks, each pair has its own rings, and cells.
const PAIRS_UP_TO: usize = 16;
/// The most bytes of ring bodies that lead to one rank.
const BODIES: usize = 4 << 20;
/// The least and the most bytes of one body. The least holds eight of the longest packets.
pub const BODY: (usize, usize) = (256 << 10, 1 << 20);
/// The most for a ring that all share. Each of its senders may come to map every page.
const SHARED_BODY: usize = 512 << 10;
/// The span of the file that one rank's heap may use.
pub const HEAP: u64 = 1 << 38;
/// The size of a huge page, where the small ones have 4 KiB.
pub const HUGE: usize = 2 << 20;
/// The span that the commons may use.
pub const COMMONS: u64 = 1 << 60;

/// Each length is a number of bytes, in whole pages.
pub struct Layout {
    pub ranks: usize,
    pub ring: Shape,
    /// How many each pair has: as many bytes of them as a body has.
    pub cells: usize,
    pub mailboxes_len: usize,
    pub ring_len: usize,
    /// Of all the rings that lead to one rank.
    pub rings_len: usize,
    pub cells_len: usize,
}

impl Layout {
    /// For bodies of at most `body` bytes, a power of two.
    pub fn new(ranks: usize, body: usize) -> Self {
        let (body, is_paired) = (body.clamp(BODY.0, BODY.1), ranks <= PAIRS_UP_TO);
        let ring = match is_paired {
            true => Shape { slots: 256, body: body.min(BODIES / ranks.next_power_of_two()) },
            false => Shape { slots: 1024, body: body.min(SHARED_BODY) },
        };
        let (rings, cells) = if is_paired { (ranks, ring.body / ring.packet()) } else { (1, 0) };
        let mailboxes_len = whole_pages(ranks * size_of::<Mailbox>());
        let ring_len = whole_pages(ring.len());
        let cells_len = whole_pages(cells::len(cells, ring.packet()));
        Self { ranks, ring, cells, mailboxes_len, ring_len, rings_len: rings * ring_len, cells_len }
    }

    /// Whether each pair has its own rings.
    #[inline(always)]
    pub fn is_paired(&self) -> bool {
        self.ranks <= PAIRS_UP_TO
    }

    /// A longer message waits for its receive. Among many ranks it would often come early, and
    /// copying it aside would cost more than the round trip.
    pub fn eager(&self) -> usize {
        match self.ranks {
            ..=4 => 256 << 10,
            5..=PAIRS_UP_TO => 64 << 10,
            _ => 32 << 10,
        }
    }

    /// The offset of the ring between two ranks, each given by its place among the host's.
    pub fn ring(&self, to: usize, from: usize) -> u64 {
        let within = if self.is_paired() { from * self.ring_len } else { 0 };
        (self.mailboxes_len + to * self.rings_len + within) as u64
    }

    /// The offset of the cells of two different ranks.
    pub fn cells(&self, one: usize, other: usize) -> u64 {
        let (low, high) = (one.min(other), one.max(other));
        self.ring(self.ranks, 0) + ((high * (high - 1) / 2 + low) * self.cells_len) as u64
    }

    /// The length of a file without heaps and commons.
    pub fn least_len(&self) -> u64 {
        self.cells(self.ranks, 0)
    }

    /// The offset of a rank's heap.
    pub fn heap(&self, owner: usize) -> u64 {
        self.least_len().next_multiple_of(HUGE as u64) + owner as u64 * HEAP
    }

    /// The offset of the commons.
    pub fn commons(&self) -> u64 {
        self.heap(self.ranks)
    }

    /// The length of the whole file.
    pub fn len(&self) -> u64 {
        self.commons() + COMMONS
    }
}

pub fn whole_pages(len: usize) -> usize {
    len.next_multiple_of(rustix::param::page_size())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mailbox::MAX_RANKS;

    #[test]
    fn a_ranks_share_does_not_grow_with_the_host_and_packets_stay_whole() {
        for (ranks, body) in (2..=MAX_RANKS).flat_map(|ranks| [(ranks, 0), (ranks, usize::MAX)]) {
            let layout = Layout::new(ranks, body);
            let most = if layout.is_paired() { 7 << 20 } else { 600 << 10 };
            assert!(layout.least_len() / ranks as u64 <= most, "{ranks} ranks");
            assert_eq!(layout.ring.packet(), 32 << 10);
        }
    }
}
