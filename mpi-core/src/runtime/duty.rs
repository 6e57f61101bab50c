//! What the application's threads and the helper thread know of each other.
//!
//! ```text
//!            a call leaves work behind          no poll for a whole pause
//!  Resting ───────────────────────────▶ Ticking ─────────────────────────▶ Serving
//!          ◀─────────────────────────── │       ◀───────────────────────── │
//!          ▲   none is left, or a       │        the application is back   │
//!          │   thread waits in MPI                                         │
//!          └───────────────────────────────── all is done ─────────────────┘
//! ```
//!
//! Only the steps to `Ticking` cost the application a system call, which sets a timer. The pause
//! doubles whenever a tick was in vain, so a program that is always in MPI hardly pays for ticks.
//!
//! A near timer is dear in a virtual machine, as the CPU's own must be set anew. So work that a peer
//! will knock for only has the helper `Dozing`: it rests, with a distant timer in case no knock comes.

use std::os::fd::OwnedFd;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU32, compiler_fence};

use rustix::time::{Itimerspec, TimerfdTimerFlags, Timespec, timerfd_settime};

/// The least and the most time between two ticks, in µs.
pub const PAUSE: (u32, u32) = (100, 4000);
/// How long it dozes.
pub const DOZE: u32 = 10_000;

// The helper's states. There is none at first.
pub const TICKING: u8 = 1;
pub const SERVING: u8 = 2;
pub const RESTING: u8 = 3;
pub const DOZING: u8 = 4;

// What calls have left behind.
pub const NOTHING: u8 = 0;
pub const WORK: u8 = 1;
/// Work, but a thread that waits in MPI sees to it.
pub const ATTENDED: u8 = 2;

#[derive(Default)]
pub struct Duty {
    pub state: AtomicU8,
    /// Changes only under the engine's lock.
    pub left: AtomicU8,
    /// The application's polls, and their number when the timer was set.
    polls: AtomicU32,
    polls_seen: AtomicU32,
    pub pause: AtomicU32,
    /// Whether the helper has armed the transports. Changes only under the engine's lock.
    pub is_armed: AtomicBool,
    /// Whether it is running a task. Likewise.
    pub is_in_task: AtomicBool,
    /// Its id, as `gettid` gives it, or 0.
    pub thread: AtomicI32,
    pub timer: OnceLock<OwnedFd>,
}

impl Duty {
    #[inline(always)]
    pub fn note_poll(&self) {
        self.polls.store(self.polls.load(Relaxed).wrapping_add(1), Relaxed);
    }

    /// Whether the application has polled since the timer was set.
    pub fn has_polled(&self) -> bool {
        self.polls.load(Relaxed) != self.polls_seen.load(Relaxed)
    }

    #[inline(always)]
    pub fn leave_work(&self) {
        self.left.store(WORK, Relaxed);
        // The helper stores its state and then looks here, with the lock's fence between.
        compiler_fence(SeqCst);
        if let from @ RESTING.. = self.state.load(Relaxed) {
            self.tick_from(from);
        }
    }

    pub fn leave_knocked_work(&self) {
        self.left.store(WORK, Relaxed);
        compiler_fence(SeqCst);
        if self.shift(RESTING, DOZING) {
            self.set_timer(DOZE);
        }
    }

    /// Changes the state, if it is `from`.
    pub fn shift(&self, from: u8, to: u8) -> bool {
        self.state.load(Relaxed) == from && self.state.compare_exchange(from, to, SeqCst, Relaxed).is_ok()
    }

    /// Has the helper tick, if it is in state `from`.
    #[cold]
    pub fn tick_from(&self, from: u8) {
        if self.shift(from, TICKING) {
            self.set_timer(self.pause.load(Relaxed));
        }
    }

    pub fn set_timer(&self, microseconds: u32) {
        self.polls_seen.store(self.polls.load(Relaxed), Relaxed);
        let it_value = Timespec { tv_sec: 0, tv_nsec: (i64::from(microseconds) * 1000).max(1) };
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        self.timer.get().map(|timer| timerfd_settime(timer, TimerfdTimerFlags::empty(), &once));
    }
}
