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

use crate::sync::{AtomicU32, AtomicU64, compiler_fence, fence};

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
    /// The producers that have rung.
    rung: Places,
    /// The producers that sleep until its shared ring has room.
    queue: Places,
    /// 1 while a knock is at its door, or on the way.
    knocked: AtomicU32,
    /// The error number for which it has last given up on a neighbour.
    failure: AtomicU32,
    /// The neighbours that have given up on it.
    forsaken: Places,
}

/// A set that many add to and one empties: a word with a bit for each of the next 64.
#[repr(C, align(128))]
struct Places([AtomicU64; 65]);

impl Places {
    /// Returns whether it is new.
    fn add(&self, place: usize) -> bool {
        let others = self.0[1 + place / 64].fetch_or(1 << (place % 64), Release);
        self.0[0].fetch_or(1 << (place / 64), Release);
        others >> (place % 64) & 1 == 0
    }

    #[inline(always)]
    fn has_any(&self) -> bool {
        self.0[0].load(Relaxed) != 0
    }

    fn take(&self) -> impl Iterator<Item = usize> {
        let [summary, words @ ..] = &self.0;
        ones(summary.swap(0, Acquire))
            .flat_map(|at| ones(words[at].swap(0, Acquire)).map(move |bit| at * 64 + bit))
    }
}

fn ones(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let one = (word != 0).then(|| word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(one)
    })
}

impl Mailbox {
    pub fn join(&self, address: u64, door: u64) {
        self.door.store(door, Relaxed);
        self.address.store(address, Release);
    }

    pub fn address(&self) -> Option<u64> {
        Some(self.address.load(Acquire)).filter(|&address| address != 0)
    }

    /// The owner's door, if it falls to this caller to knock there.
    pub fn claim_knock(&self) -> Option<u64> {
        self.address()?;
        (self.knocked.swap(1, Acquire) == 0).then(|| self.door.load(Relaxed))
    }

    /// The last knock was read, or could not be sent.
    pub fn forget_knock(&self) {
        self.knocked.store(0, Release);
    }

    pub fn ring(&self, producer: usize) {
        self.rung.add(producer);
    }

    #[inline(always)]
    pub fn has_rung(&self) -> bool {
        self.rung.has_any()
    }

    /// Those who have rung since the last call.
    pub fn answer(&self) -> impl Iterator<Item = usize> {
        self.rung.take()
    }

    /// Asks for `producer` to be told of room. Returns whether it had yet to ask.
    pub fn queue_up(&self, producer: usize) -> bool {
        self.queue.add(producer)
    }

    /// After making room: those who have queued up since the last call.
    pub fn call_queue(&self) -> impl Iterator<Item = usize> {
        compiler_fence(SeqCst);
        self.queue.has_any().then(|| self.queue.take()).into_iter().flatten()
    }

    /// Tells the owner that nothing more comes from `neighbour` or reaches it. The neighbour has
    /// [set](Self::set_failure) the cause in its own mailbox.
    pub fn forsake(&self, neighbour: usize) {
        self.forsaken.add(neighbour);
    }

    pub fn is_forsaken(&self) -> bool {
        self.forsaken.has_any()
    }

    /// Those who have given up on the owner since the last call.
    pub fn forsaken_by(&self) -> impl Iterator<Item = usize> {
        self.forsaken.take()
    }

    pub fn set_failure(&self, errno: i32) {
        self.failure.store(errno as u32, Relaxed);
    }

    pub fn failure(&self) -> i32 {
        self.failure.load(Relaxed) as i32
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
