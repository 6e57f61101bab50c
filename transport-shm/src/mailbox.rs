//! What a rank shares besides its rings: a doorbell, and whether it sleeps.
//!
//! **The doorbell.** A rank polls only the rings that are in use. A producer rings once, when it has
//! mapped a ring of its own.
//!
//! **Sleep.** The sleeper says so and then looks at its rings; a producer writes and then looks at
//! the mailbox. The producer is in a hurry and has no fence between its two steps, so each may miss
//! the other while the packet is still in its CPU's store buffer. Forcing a fence on it would take an
//! interrupt of every CPU in the job. The sleeper waits instead: its first sleep is a nap, after which
//! it looks again, with its word still up.
//!
//! **The door.** A rank that computes does not doze, and is reached by a knock. Only the first
//! knock since it last opened costs a system call.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64, compiler_fence, fence};

/// The most ranks on a host: two levels of 64 bits.
pub const MAX_RANKS: usize = 64 * 64;

/// What would end a rank's sleep, as bits.
pub const A_PACKET: u32 = 1;
pub const ROOM: u32 = 2;

#[repr(C, align(128))]
struct Lines<T>(T);

/// All zero at first.
#[repr(C)]
pub struct Mailbox {
    /// What it is asleep for, if anything. Read after every packet, and seldom written.
    awaits: Lines<AtomicU32>,
    /// Its socket, once it has joined.
    address: AtomicU64,
    /// Likewise its door.
    door: AtomicU64,
    /// Its process, and where that has `address`.
    process: AtomicU32,
    proof: AtomicU64,
    /// The producers that have rung.
    pub rung: Places,
    /// The producers that sleep until its shared ring has room.
    queue: Places,
    /// 1 while a knock is at its door, or on the way.
    knocked: AtomicU32,
    /// The error number for which it has last given up on a neighbour.
    pub failure: AtomicI32,
    /// The neighbours that have given up on it: nothing more comes from them or reaches them. Each has
    /// first set the `failure` in its own mailbox.
    pub forsaken: Places,
}

/// A set that many add to and one empties: a word with a bit for each of the next 64.
#[repr(C, align(128))]
pub struct Places([AtomicU64; 65]);

impl Places {
    /// Returns whether it is new.
    pub fn add(&self, place: usize) -> bool {
        let others = self.0[1 + place / 64].fetch_or(1 << (place % 64), Release);
        self.0[0].fetch_or(1 << (place / 64), Release);
        others >> (place % 64) & 1 == 0
    }

    #[inline(always)]
    pub fn has_any(&self) -> bool {
        self.0[0].load(Relaxed) != 0
    }

    /// Those that were added since the last call.
    pub fn take(&self) -> impl Iterator<Item = usize> {
        let [summary, words @ ..] = &self.0;
        let take = |word: &AtomicU64| bit_iter::BitIter::from(word.swap(0, Acquire));
        take(summary).flat_map(move |at| take(&words[at]).map(move |bit| at * 64 + bit))
    }
}

impl Mailbox {
    pub fn join(&self, address: u64, door: u64) {
        self.door.store(door, Relaxed);
        self.process.store(std::process::id(), Relaxed);
        self.proof.store((&raw const self.address).addr() as u64, Relaxed);
        self.address.store(address, Release);
    }

    pub fn address(&self) -> Option<u64> {
        Some(self.address.load(Acquire)).filter(|&address| address != 0)
    }

    /// The owner's process, and an address in it that holds the owner's [`address`](Self::address).
    pub fn process(&self) -> (u32, usize) {
        (self.process.load(Relaxed), self.proof.load(Relaxed) as usize)
    }

    /// Has `send` knock at the owner's door, if that falls to this caller.
    pub fn knock(&self, send: impl FnOnce(u64) -> bool) {
        if self.address().is_some() && self.knocked.swap(1, Acquire) == 0 && !send(self.door.load(Relaxed)) {
            self.forget_knock();
        }
    }

    /// The last knock was read, or could not be sent.
    pub fn forget_knock(&self) {
        self.knocked.store(0, Release);
    }

    /// Asks for `producer` to be told of room. Returns whether it had yet to ask.
    pub fn queue_up(&self, producer: usize) -> bool {
        let is_new = self.queue.add(producer);
        fence(SeqCst);
        is_new
    }

    /// After making room: those who have queued up since the last call.
    pub fn call_queue(&self) -> impl Iterator<Item = usize> {
        compiler_fence(SeqCst);
        self.queue.has_any().then(|| self.queue.take()).into_iter().flatten()
    }

    /// Says what the owner is about to sleep for; it must then look once more. Returns whether that
    /// is news, which a producer may miss for a moment.
    pub fn doze(&self, awaits: u32) -> bool {
        let before = self.awaits.0.swap(awaits, Release);
        fence(SeqCst);
        before & awaits != awaits
    }

    /// Whether the owner sleeps, and would sleep through `news`.
    pub fn is_deaf_to(&self, news: u32) -> bool {
        let awaits = self.awaits.0.load(Relaxed);
        awaits != 0 && awaits & news == 0
    }

    pub fn rise(&self) {
        self.awaits.0.store(0, Relaxed);
    }

    /// After giving the owner `news`: whether it falls to this caller to wake it.
    #[inline(always)]
    pub fn needs_waking(&self, news: u32) -> bool {
        compiler_fence(SeqCst);
        self.awaits.0.load(Relaxed) & news != 0 && self.awaits.0.swap(0, Acquire) != 0
    }
}
