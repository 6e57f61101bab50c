//! What a rank shares besides its rings: a doorbell, and whether it sleeps.
//!
//! **The doorbell.** A rank polls only the few rings that it *watches*. Any other producer rings
//! after each packet, so a poll costs the same however many ranks the host has.
//!
//! **Sleep.** The sleeper says so and then looks at its rings; a producer writes and then looks at
//! the mailbox. With a full fence between the two steps on each side, one sees the other. The
//! producer is in a hurry, so the sleeper pays for both fences with `membarrier`.
//!
//! **The door.** A rank that computes does not doze, and is reached by a knock. Only the first
//! knock since it last opened costs a system call.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use rustix::thread::MembarrierCommand;

use crate::sync::{AtomicU32, AtomicU64, compiler_fence, fence, membarrier};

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
    /// A bit for each producer whose ring it watches. Bits are never cleared.
    watched: [AtomicU64; 64],
    /// The producers that have rung.
    rung: Places,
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
    fn add(&self, place: usize) {
        self.0[1 + place / 64].fetch_or(1 << (place % 64), Release);
        self.0[0].fetch_or(1 << (place / 64), Release);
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

    pub fn watch(&self, producer: usize) {
        self.watched[producer / 64].fetch_or(1 << (producer % 64), Relaxed);
    }

    pub fn watches(&self, producer: usize) -> bool {
        self.watched[producer / 64].load(Relaxed) >> (producer % 64) & 1 != 0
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

    /// Says what the owner is about to sleep for; it must then look once more. Returns false if a
    /// producer might miss this, so that it can only nap.
    pub fn doze(&self, awaits: u32) -> bool {
        self.awaits.0.store(awaits, Release);
        fence(SeqCst);
        membarrier(MembarrierCommand::GlobalExpedited).is_ok()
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
    pub fn needs_waking(&self, news: u32, fences: Fences) -> bool {
        match fences {
            Fences::Remote => compiler_fence(SeqCst),
            Fences::Own => fence(SeqCst),
        }
        self.awaits.0.load(Relaxed) & news != 0 && self.awaits.0.swap(0, Acquire) != 0
    }
}

/// Who fences this process when another goes to sleep.
#[derive(Clone, Copy)]
pub enum Fences {
    Remote,
    Own,
}

impl Fences {
    pub fn choose() -> Self {
        if membarrier(MembarrierCommand::RegisterGlobalExpedited).is_ok() { Self::Remote } else { Self::Own }
    }
}
