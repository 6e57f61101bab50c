//! A queue of packets from one rank to another, with no atomic update and, for a short packet, a
//! single cache line that changes hands.
//!
//! ```text
//! cursors  | slots read, body bytes read |                      written by the consumer, seldom
//! slots    | stamp, length | header 16 B | payload 40 B |  × n  written by the producer
//! body     | longer payloads, each at a multiple of 64  |       written by the producer
//! ```
//!
//! A slot is full when its stamp is its number, counted from 1, so neither side reads the other's
//! position on the way. Both work out alike where each longer payload lies. The consumer reports
//! its position only after a good part of the ring, and the producer looks only when it seems full.

use std::cell::UnsafeCell;
use std::ptr::NonNull;
use std::slice;
use std::sync::atomic::Ordering::{Acquire, Release};

use shrimpi_core::transport::{Header, Payload};

use crate::sync::AtomicU64;

/// The longest payload that travels in its slot.
const INLINE: usize = 40;
/// The longest payload in any ring: the consumer starts on a message when so much of it is there.
const LONGEST: usize = 32 << 10;

const INDIRECT: u64 = 1 << 63;

/// A packet where it lies.
pub struct Packet<'a> {
    pub header: Header,
    pub payload: &'a [u8],
    /// The payload only says where the real one is.
    pub is_indirect: bool,
}

/// The number of slots and the bytes of the body: powers of two.
#[derive(Clone, Copy)]
pub struct Shape {
    pub slots: usize,
    pub body: usize,
}

#[repr(C, align(64))]
struct Slot {
    /// From the top: [`INDIRECT`], the payload's length, and in the lower half the stamp.
    word: AtomicU64,
    header: UnsafeCell<Header>,
    inline: UnsafeCell<[u8; INLINE]>,
}

// Two lines, because a CPU fetches them in pairs.
#[repr(C, align(128))]
struct Cursors {
    slots: AtomicU64,
    bytes: AtomicU64,
}

const _: () = assert!(size_of::<Slot>() == 64);

/// How many slots and body bytes have ever been used.
#[derive(Clone, Copy, Default)]
struct Position {
    slots: u64,
    bytes: u64,
}

impl Shape {
    pub fn len(&self) -> usize {
        self.body + self.slots * size_of::<Slot>() + size_of::<Cursors>()
    }

    /// The longest payload. With what may be skipped at the body's end and what the consumer has
    /// yet to report, there is always room for it in a drained ring.
    #[inline]
    pub fn packet(&self) -> usize {
        (self.body / 8).min(LONGEST)
    }
}

/// One end's view of the memory.
struct Ring {
    body: NonNull<u8>,
    slots: NonNull<Slot>,
    shape: Shape,
}

// SAFETY: each end is used by one thread at a time, and the protocol keeps the two ends apart.
unsafe impl Send for Ring {}

impl Ring {
    /// # Safety
    /// `start` is aligned to 128 and has `shape.len()` bytes, zero at first, which outlive the ring
    /// and are used by one producer and one consumer.
    unsafe fn new(start: NonNull<u8>, shape: Shape) -> Self {
        // SAFETY: the slots follow the body, inside those bytes.
        Self { body: start, slots: unsafe { start.add(shape.body) }.cast(), shape }
    }

    #[inline(always)]
    fn slot(&self, position: Position) -> &Slot {
        // SAFETY: the index is below the number of slots, and any bytes make a valid slot.
        unsafe { self.slots.add(position.slots as usize & (self.shape.slots - 1)).as_ref() }
    }

    fn cursors(&self) -> &Cursors {
        // SAFETY: they follow the slots, of which there is an even number.
        unsafe { self.slots.add(self.shape.slots).cast().as_ref() }
    }

    /// Where the payload of the packet at `position` lies, and the position after it.
    #[inline(always)]
    fn place(&self, position: Position, len: usize) -> (*mut u8, Position) {
        let mut next = Position { slots: position.slots + 1, ..position };
        if len <= INLINE {
            return (self.slot(position).inline.get().cast(), next);
        }
        assert!(len <= self.shape.packet(), "a packet longer than the ring allows");
        let mut offset = position.bytes as usize & (self.shape.body - 1);
        if offset + len > self.shape.body {
            next.bytes += (self.shape.body - offset) as u64;
            offset = 0;
        }
        next.bytes += len.next_multiple_of(64) as u64;
        (self.body.as_ptr().wrapping_add(offset), next)
    }
}

pub struct Producer {
    ring: Ring,
    next: Position,
    /// How far it may go, as of its last look at the cursors.
    limit: Position,
}

impl Producer {
    /// # Safety
    /// As for [`Ring::new`].
    pub unsafe fn new(start: NonNull<u8>, shape: Shape) -> Self {
        // SAFETY: passed on.
        let ring = unsafe { Ring::new(start, shape) };
        Self { ring, next: Position::default(), limit: Position::default() }
    }

    pub fn has_room(&mut self, len: usize) -> bool {
        self.reaches(self.ring.place(self.next, len).1)
    }

    #[inline(always)]
    fn reaches(&mut self, end: Position) -> bool {
        let within = |limit: Position| end.slots <= limit.slots && end.bytes <= limit.bytes;
        within(self.limit) || {
            let (cursors, shape) = (self.ring.cursors(), self.ring.shape);
            self.limit.slots = cursors.slots.load(Acquire) + shape.slots as u64;
            self.limit.bytes = cursors.bytes.load(Acquire) + shape.body as u64;
            within(self.limit)
        }
    }

    /// Adds a packet, if there is room.
    #[inline(always)]
    pub fn push(&mut self, header: Header, payload: &Payload<'_>, is_indirect: bool) -> bool {
        let len = payload.len();
        let (target, end) = self.ring.place(self.next, len);
        if !self.reaches(end) {
            return false;
        }
        let slot = self.ring.slot(self.next);
        // SAFETY: the consumer has reported that it is done with this slot and these body bytes,
        // and reads neither until it sees the stamp.
        unsafe {
            payload.copy_to(slice::from_raw_parts_mut(target, len));
            slot.header.get().write(header);
        }
        let flag = if is_indirect { INDIRECT } else { 0 };
        slot.word.store(flag | (len as u64) << 32 | u64::from(end.slots as u32), Release);
        self.next = end;
        true
    }
}

pub struct Consumer {
    ring: Ring,
    next: Position,
    reported: Position,
}

impl Consumer {
    /// # Safety
    /// As for [`Ring::new`].
    pub unsafe fn new(start: NonNull<u8>, shape: Shape) -> Self {
        // SAFETY: passed on.
        let ring = unsafe { Ring::new(start, shape) };
        Self { ring, next: Position::default(), reported: Position::default() }
    }

    /// The next packet, if there is one.
    #[inline(always)]
    pub fn front(&self) -> Option<Packet<'_>> {
        let slot = self.ring.slot(self.next);
        let word = slot.word.load(Acquire);
        (word as u32 == (self.next.slots + 1) as u32).then(|| {
            let len = ((word & !INDIRECT) >> 32) as usize;
            let source = self.ring.place(self.next, len).0;
            // SAFETY: the stamp says that these are written, and they stay so until they are reported.
            let (header, payload) = unsafe { (slot.header.get().read(), slice::from_raw_parts(source, len)) };
            Packet { header, payload, is_indirect: word & INDIRECT != 0 }
        })
    }

    /// Takes the next packet, if there is one.
    #[inline(always)]
    pub fn pop<T>(&mut self, read: impl FnOnce(Packet<'_>) -> T) -> Option<T> {
        let packet = self.front()?;
        let end = self.ring.place(self.next, packet.payload.len()).1;
        let output = read(packet);
        self.next = end;
        Some(output)
    }

    /// Gives the producer its room back, if there is enough to be worth it. Returns whether it did.
    #[inline(always)]
    pub fn report(&mut self) -> bool {
        let shape = self.ring.shape;
        let due = self.next.slots - self.reported.slots >= shape.slots as u64 / 4
            || self.next.bytes - self.reported.bytes >= shape.body as u64 / 8;
        if due {
            self.ring.cursors().bytes.store(self.next.bytes, Release);
            self.ring.cursors().slots.store(self.next.slots, Release);
            self.reported = self.next;
        }
        due
    }
}
