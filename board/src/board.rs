//! The memory that a communicator's members on a host share. Each line has one writer, except those
//! of `sleep`, which are written only when a wait has grown long.
//!
//! ```text
//! sleep    | members gone | for each seat: whether it is awaited, and whom it awaits |
//! desks    | progress, its call, its last failure |                  × seats
//! posts    | position | call | up to 112 bytes, or where they lie |  × seats × 16 slots
//! bodies   | longer posts |                                          × seats
//! ```
//!
//! The posts of one slot lie together, so that a step of a call touches few pages.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::Plot;

/// How many posts a seat can have up at once.
pub const SLOTS: usize = 16;
/// The most bytes that lie in a post itself.
pub const INLINE: usize = 112;
/// The bytes of a seat's body.
pub const BODY: usize = 512 << 10;
/// The longest post. Any one leaves room in the body for the next.
pub const LONGEST: usize = BODY / 4;

/// How far a seat has got. Others look only when they need room, or have waited long.
#[repr(C, align(128))]
pub struct Desk {
    /// It will read no post of an earlier position.
    pub progress: AtomicU64,
    /// Where its latest call began, and what that is.
    pub start: AtomicU64,
    pub call: AtomicU64,
    /// Its progress after its last failure for another cause than that ranks disagree.
    pub failed: AtomicU64,
}

#[repr(C)]
pub struct Post {
    /// Written last.
    pub position: AtomicU64,
    pub call: AtomicU64,
    /// The first of its own bytes; or for a longer post, the offset of those in the body.
    pub offset: AtomicU64,
}

#[repr(C)]
pub struct Sleep {
    /// Not 0 if some seat may be asleep until this one moves on.
    pub is_awaited: AtomicU32,
    /// One more than the seat that this one sleeps for, or 0.
    pub awaits: AtomicU32,
}

/// Two cache lines, because a CPU fetches them in pairs.
const PAIR: usize = 128;

pub struct Board<P: Plot> {
    plot: P,
    start: NonNull<u8>,
    seats: usize,
    /// The offsets of its parts.
    desks: usize,
    posts: usize,
    bodies: usize,
    /// The process that is a member, as a forked child is not.
    process: u32,
}

// SAFETY: `start` is the plot's, which may move between threads.
unsafe impl<P: Plot> Send for Board<P> {}

fn offsets(seats: usize) -> [usize; 3] {
    let desks = ((1 + seats) * size_of::<Sleep>()).next_multiple_of(PAIR);
    let posts = desks + seats * PAIR;
    [desks, posts, (posts + SLOTS * seats * PAIR).next_multiple_of(4096)]
}

/// The bytes of a board for so many.
pub fn len(seats: usize) -> usize {
    offsets(seats)[2] + seats * BODY
}

impl<P: Plot> Board<P> {
    /// # Safety
    /// `plot` has [`len`] bytes, as a [`Machine`](crate::Machine) gives them.
    pub unsafe fn new(plot: P, seats: usize) -> Self {
        let [desks, posts, bodies] = offsets(seats);
        Self { start: plot.start(), plot, seats, desks, posts, bodies, process: std::process::id() }
    }

    #[inline(always)]
    fn at<T>(&self, seat: usize, offset: usize) -> &T {
        assert!(seat < self.seats);
        // SAFETY: each caller gives the aligned place of that seat's `T`, which holds only atomics.
        unsafe { self.start.add(offset).cast().as_ref() }
    }

    #[inline(always)]
    pub fn sleep(&self, seat: usize) -> &Sleep {
        self.at(seat, (1 + seat) * size_of::<Sleep>())
    }

    /// With `None`, for a look that no model should count.
    #[inline(always)]
    pub fn desk(&self, seat: usize, is_write: Option<bool>) -> &Desk {
        let offset = self.desks + seat * PAIR;
        is_write.inspect(|&is_write| self.plot.touch(offset, 1, is_write));
        self.at(seat, offset)
    }

    #[inline(always)]
    fn post_offset(&self, seat: usize, slot: usize) -> usize {
        self.posts + (slot % SLOTS * self.seats + seat) * PAIR
    }

    #[inline(always)]
    pub fn post(&self, seat: usize, slot: usize, is_write: bool) -> &Post {
        self.plot.touch(self.post_offset(seat, slot), 1, is_write);
        self.at(seat, self.post_offset(seat, slot))
    }

    /// Bytes `skip..skip + len` of a post of `whole` bytes, whose offset is set if it needs one.
    #[inline(always)]
    pub fn bytes(&self, seat: usize, slot: usize, [whole, skip, len]: [usize; 3], is_write: bool) -> *mut u8 {
        let post = self.post_offset(seat, slot);
        assert!(seat < self.seats && skip + len <= whole && whole <= LONGEST);
        let start = match whole {
            ..=INLINE => post + PAIR - INLINE,
            // Among ranks that disagree on a call it may be anything.
            _ => {
                self.bodies
                    + seat * BODY
                    + (self.at::<Post>(seat, post).offset.load(Relaxed) as usize).min(BODY - whole)
            }
        };
        self.plot.touch(start + skip, len, is_write);
        self.start.as_ptr().wrapping_add(start + skip)
    }
}

impl<P: Plot> Drop for Board<P> {
    fn drop(&mut self) {
        let gone = self.at::<AtomicU32>(0, 0);
        if self.process == std::process::id() && gone.fetch_add(1, AcqRel) as usize + 1 == self.seats {
            self.plot.discard();
        }
    }
}
