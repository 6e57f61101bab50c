//! What a rank remembers of its own posts: where they lie, and who may still be reading them.

use std::ops::Range;

use crate::board::{BODY, SLOTS};

/// A step of a call, in one order over all calls: the call's number, and below that the step's.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(pub u64);

impl Position {
    /// How many steps a call may have.
    const STEPS: u64 = 1 << 24;

    #[inline(always)]
    pub fn plus(self, steps: usize) -> Self {
        Self(self.0 + steps as u64)
    }

    /// The first step of the call that comes `calls` later.
    #[inline(always)]
    pub fn later(self, calls: u64) -> Self {
        Self((self.0 / Self::STEPS + calls).saturating_mul(Self::STEPS))
    }

    /// Whether so many `steps` from here are all of this call, and another call can follow.
    #[inline(always)]
    pub fn has_room(self, steps: usize) -> bool {
        self.0 % Self::STEPS + (steps as u64) < Self::STEPS && self.later(1).0 != u64::MAX
    }

    /// Steps that follow each other get different slots, and so do the first few of a call and the next.
    #[inline(always)]
    pub fn slot(self) -> usize {
        (self.0 / Self::STEPS * 5).wrapping_add(self.0) as usize % SLOTS
    }
}

#[derive(Default)]
pub struct Entry {
    pub position: Position,
    /// Where it lies in the body.
    pub body: Range<usize>,
    /// Those who are not known to be done with it.
    pub readers: Vec<u16>,
}

#[derive(Default)]
pub struct Ledger {
    pub entries: [Entry; SLOTS],
    /// All are done with the posts before this.
    pub floor: Position,
    /// Where the latest post ends in the body.
    end: usize,
}

impl Ledger {
    /// Room for `len` bytes in the body, or else the slot of the oldest post there. The start of the
    /// body is preferred, which keeps the lines in use few.
    pub fn place(&mut self, len: usize) -> Result<Range<usize>, usize> {
        let (len, floor) = (len.next_multiple_of(128), self.floor);
        let live = self.entries.iter().filter(|it| !it.body.is_empty() && it.position >= floor);
        let is_free = |&start: &usize| {
            start + len <= BODY && live.clone().all(|it| it.body.end <= start || start + len <= it.body.start)
        };
        let Some(start) = [0, self.end].into_iter().find(is_free) else {
            let oldest = live.min_by_key(|it| it.position);
            return Err(oldest.expect("an empty body has room").position.slot());
        };
        self.end = start + len;
        Ok(start..self.end)
    }
}
