//! A queue of packets to one rank, in which a short packet is a single cache line that changes hands.
//!
//! ```text
//! body     | longer payloads, each at a multiple of 64          |       written by producers
//! slots    | stamp, length, sender | header 16 B | payload 40 B |  × n  written by producers
//! cursors  | slots read, body bytes read |                              written by the consumer, seldom
//! tail     | slots taken, body bytes taken |                            written by producers that share
//! ```
//!
//! A slot is full when its stamp is its number, counted from 1, so neither side reads the other's
//! position on the way. Both work out alike where each longer payload lies. The consumer reports
//! its position only after a good part of the ring, and a producer looks only when it seems full.
//!
//! A ring's only producer needs no atomic update. Producers that share one take their places by
//! updating the tail, and then write at their own pace; the consumer waits for each in turn. One that
//! has a long copy ahead first marks its slot as *claimed*, so that the slot can be passed over if it dies.

use std::cell::UnsafeCell;
use std::ptr::NonNull;
use std::slice;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use shrimpi_core::transport::{Header, Payload};

use crate::segment::Mapping;

/// The longest payload that travels in its slot.
const INLINE: usize = 40;
/// The longest payload in any ring: the consumer starts on a message when so much of it is there.
const LONGEST: usize = 32 << 10;

const INDIRECT: u64 = 1 << 63;
/// The stamp of a claimed slot differs from its number in this bit.
const CLAIMED: u32 = 1 << 31;

/// A packet where it lies.
pub struct Packet<'a> {
    /// The mark of its producer.
    pub sender: usize,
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
    /// From the top: [`INDIRECT`], the sender, 16 bits of the payload's length, and in the lower half the stamp.
    word: AtomicU64,
    header: UnsafeCell<Header>,
    inline: UnsafeCell<[u8; INLINE]>,
}

// Two lines, because a CPU fetches them in pairs.
#[repr(C, align(128))]
struct Cursors {
    slots: AtomicU64,
    bytes: AtomicU64,
    /// In the next two lines.
    tail: Tail,
}

/// The lower halves of a [`Position`], slots first.
#[repr(C, align(128))]
struct Tail(AtomicU64);

const _: () = assert!(size_of::<Slot>() == 64 && std::mem::offset_of!(Cursors, tail) == 128);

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
pub struct Ring {
    /// It starts with the body.
    mapping: Mapping,
    slots: NonNull<Slot>,
    shape: Shape,
}

// SAFETY: each end is used by one thread at a time, and the protocol keeps the two ends apart.
unsafe impl Send for Ring {}

impl Ring {
    /// # Safety
    /// `mapping` is aligned to 128 and has `shape.len()` bytes, zero at first. Of all the views of them,
    /// one becomes the consumer, and the others one producer or producers that all share.
    pub unsafe fn new(mapping: Mapping, shape: Shape) -> Self {
        // SAFETY: the slots follow the body, inside those bytes.
        Self { slots: unsafe { mapping.start().add(shape.body) }.cast(), mapping, shape }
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
        (self.mapping.start().as_ptr().wrapping_add(offset), next)
    }
}

pub struct Producer {
    ring: Ring,
    /// Its part of a slot's word.
    mark: u64,
    next: Position,
    /// How far it may go, as of its last look at the cursors.
    limit: Position,
}

impl Producer {
    /// The consumer sees `mark` as the sender of its packets.
    pub fn new(ring: Ring, mark: u16) -> Self {
        let mark = u64::from(mark) << 48 & !INDIRECT;
        Self { ring, mark, next: Position::default(), limit: Position::default() }
    }

    pub fn mapping(&self) -> &Mapping {
        &self.ring.mapping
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

    /// Adds a packet, if there is room. The ring has no other producer.
    #[inline(always)]
    pub fn push(&mut self, header: Header, payload: &Payload<'_>, is_indirect: bool) -> bool {
        let (target, end) = self.ring.place(self.next, payload.len());
        if !self.reaches(end) {
            return false;
        }
        self.fill(target, header, payload, if is_indirect { INDIRECT } else { 0 });
        self.next = end;
        true
    }

    /// Learns where the ring's other producers have got to, and gives the tail that says so.
    pub fn catch_up(&mut self) -> u64 {
        // Read in this order, the cursors are never ahead of the tail.
        let cursors = self.ring.cursors();
        let read = [&cursors.slots, &cursors.bytes].map(|cursor| cursor.load(Acquire));
        let tail = cursors.tail.0.load(Relaxed);
        let whole = |read: u64, half: u64| read + u64::from(half.wrapping_sub(read) as u32);
        self.next = Position { slots: whole(read[0], tail >> 32), bytes: whole(read[1], tail) };
        let shape = self.ring.shape;
        self.limit = Position { slots: read[0] + shape.slots as u64, bytes: read[1] + shape.body as u64 };
        tail
    }

    /// Adds a packet to a ring that other producers share, if there is room.
    #[inline(never)]
    pub fn push_shared(&mut self, header: Header, payload: &Payload<'_>) -> bool {
        let (len, mut short) = (payload.len(), [0; INLINE]);
        // A bad buffer must not end this process while it has a place and no claim.
        let short = short.get_mut(..len).map(|short| {
            payload.copy_to(short);
            Payload::from(&*short)
        });
        let Some(target) = self.take_place(len) else { return false };
        if short.is_none() {
            self.claim(len);
        }
        self.fill(target, header, short.as_ref().unwrap_or(payload), 0);
        true
    }

    #[inline(always)]
    fn take_place(&mut self, len: usize) -> Option<*mut u8> {
        loop {
            let tail = self.catch_up();
            let (target, end) = self.ring.place(self.next, len);
            self.reaches(end).then_some(())?;
            let moved = end.slots << 32 | u64::from(end.bytes as u32);
            if self.ring.cursors().tail.0.compare_exchange(tail, moved, Relaxed, Relaxed).is_ok() {
                return Some(target);
            }
        }
    }

    #[inline(always)]
    fn claim(&self, len: usize) {
        self.ring.slot(self.next).word.store(self.word(len) ^ u64::from(CLAIMED), Relaxed);
    }

    /// Does what a producer has done that dies in the middle of a long copy.
    #[cfg(test)]
    pub fn die_copying(&mut self, len: usize) {
        self.take_place(len).expect("there is room");
        self.claim(len);
    }

    #[inline(always)]
    fn word(&self, len: usize) -> u64 {
        self.mark | (len as u64) << 32 | u64::from((self.next.slots + 1) as u32)
    }

    /// Writes the packet at `next`, whose payload belongs at `target`.
    #[inline(always)]
    fn fill(&self, target: *mut u8, header: Header, payload: &Payload<'_>, flag: u64) {
        let (slot, len) = (self.ring.slot(self.next), payload.len());
        // SAFETY: the consumer has reported that it is done with this slot and these body bytes,
        // and reads neither until it sees the stamp. No other producer has this position.
        unsafe {
            payload.copy_to(slice::from_raw_parts_mut(target, len));
            slot.header.get().write(header);
        }
        slot.word.store(flag | self.word(len), Release);
    }
}

/// The sender and the length in a slot's word.
#[inline(always)]
fn sender_and_len(word: u64) -> (usize, usize) {
    (((word & !INDIRECT) >> 48) as usize, usize::from((word >> 32) as u16))
}

pub struct Consumer {
    ring: Ring,
    next: Position,
    reported: Position,
}

impl Consumer {
    pub fn new(ring: Ring) -> Self {
        Self { ring, next: Position::default(), reported: Position::default() }
    }

    /// The next packet, if there is one.
    #[inline(always)]
    pub fn front(&self) -> Option<Packet<'_>> {
        let slot = self.ring.slot(self.next);
        let word = slot.word.load(Acquire);
        (word as u32 == (self.next.slots + 1) as u32).then(|| {
            let (sender, len) = sender_and_len(word);
            let source = self.ring.place(self.next, len).0;
            // SAFETY: the stamp says that these are written, and they stay so until they are reported.
            let (header, payload) = unsafe { (slot.header.get().read(), slice::from_raw_parts(source, len)) };
            Packet { sender, header, payload, is_indirect: word & INDIRECT != 0 }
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

    /// How many packets it has taken.
    pub fn taken(&self) -> u64 {
        self.next.slots
    }

    /// Passes over the next slot if a sender has claimed it that `has_ended`.
    pub fn pass_over(&mut self, has_ended: impl FnOnce(usize) -> bool) -> bool {
        let (word, claim) = (&self.ring.slot(self.next).word, (self.next.slots + 1) as u32 ^ CLAIMED);
        let seen = word.load(Relaxed);
        let (sender, len) = sender_and_len(seen);
        // It may have finished just before it ended.
        let is_left = seen as u32 == claim && len > INLINE && has_ended(sender) && word.load(Acquire) == seen;
        if is_left {
            self.next = self.ring.place(self.next, len).1;
        }
        is_left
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
