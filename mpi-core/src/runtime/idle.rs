//! What a thread does while nothing moves: spin, then yield, then sleep.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::thread::futex;
use smallvec::SmallVec;

use super::{Call, Locked, Runtime};
use crate::observer::{Awaited, Wait};
use crate::transport::Wake;

/// Polls between two looks at the clock, and before the first.
const SPINS: u32 = 256;
/// How long a rank with a CPU of its own only spins.
const SPIN_FOR: Duration = Duration::from_micros(50);
/// How long a rank stays awake: long enough that waking, at some 50 µs, costs little beside it.
const AWAKE_FOR: Duration = Duration::from_millis(4);
/// The longest sleep, which transports rely on for their timers.
const SLEEP: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// The longest sleep beside a transport that cannot wake the rank.
const NAP: Timespec = Timespec { tv_sec: 0, tv_nsec: 500_000 };

/// How long one wait has been idle.
#[derive(Default)]
pub(super) struct Patience {
    polls: u32,
    since: Option<Instant>,
    /// Noted early, for another thread may enter a call meanwhile.
    call: Option<&'static Call>,
    phase: Phase,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Spin,
    Yield,
    Sleep,
}

/// The threads that sleep. One watches the transports, and the others wait for `round` to change.
/// All of this changes only under the engine's lock.
#[derive(Default)]
pub(super) struct Sleepers {
    watching: AtomicBool,
    /// One more than the engine's count of events when the watcher fell asleep; 0 once it is roused.
    asleep_at: AtomicU64,
    bell: OnceLock<Option<OwnedFd>>,
    round: AtomicU32,
}

impl Sleepers {
    /// Rouses the sleepers if this thread has changed anything that they may be waiting for.
    #[inline(never)]
    pub fn notify(&self, events: u64) {
        let asleep_at = self.asleep_at.load(Relaxed);
        if asleep_at != 0 && asleep_at != events + 1 {
            self.asleep_at.store(0, Relaxed);
            if let Some(Some(bell)) = self.bell.get() {
                let _ = rustix::io::write(bell, &1u64.to_ne_bytes());
            }
        }
    }
}

impl Runtime {
    /// Passes a little time after a poll that moved nothing.
    #[inline(always)]
    pub(super) fn idle<'a>(
        &'a self,
        engine: Locked<'a>,
        patience: &mut Patience,
        awaited: impl Fn() -> Awaited,
    ) {
        patience.polls = patience.polls.wrapping_add(1);
        if patience.polls < SPINS && self.may_spin(&engine) {
            drop(engine);
            std::hint::spin_loop();
        } else {
            self.idle_longer(engine, patience, awaited());
        }
    }

    #[inline(never)]
    fn idle_longer<'a>(&'a self, engine: Locked<'a>, patience: &mut Patience, awaited: Awaited) {
        if patience.phase == Phase::Sleep {
            return self.sleep(engine, Wait { call: patience.call, awaited }, None);
        }
        patience.call = patience.call.or_else(|| self.current_call());
        let alone = self.may_spin(&engine);
        drop(engine);
        if let Some(hook) = &self.idle_hook {
            return hook(true);
        }
        if let Some(home) = &self.home {
            home.go();
        }
        let spinning = alone && patience.phase == Phase::Spin;
        if patience.polls.is_multiple_of(if spinning { SPINS } else { 8 }) {
            let idle_for = patience.since.get_or_insert_with(Instant::now).elapsed();
            if idle_for > SPIN_FOR {
                patience.phase = if idle_for > AWAKE_FOR { Phase::Sleep } else { Phase::Yield };
            }
        }
        if spinning { std::hint::spin_loop() } else { std::thread::yield_now() }
    }

    /// After a test that found nothing: a program that tests in a loop must let others run too.
    #[inline]
    pub(super) fn give_way(&self, engine: Locked<'_>) {
        let alone = self.may_spin(&engine);
        drop(engine);
        match &self.idle_hook {
            _ if alone => {}
            Some(hook) => hook(false),
            None => std::thread::yield_now(),
        }
    }

    /// Sleeps until a transport, another thread or `also` has news, or a while has passed.
    pub(super) fn sleep<'a>(&'a self, mut engine: Locked<'a>, wait: Wait, also: Option<BorrowedFd<'_>>) {
        if let Some(observer) = &self.observer {
            observer.asleep(&engine, wait);
        }
        let sleepers = &self.sleepers;
        if sleepers.watching.load(Relaxed) {
            let round = sleepers.round.load(Relaxed);
            drop(engine);
            let _ = futex::wait(&sleepers.round, futex::Flags::PRIVATE, round, Some(&SLEEP));
            return;
        }
        let bell =
            sleepers.bell.get_or_init(|| eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).ok());
        let mut watched: SmallVec<[BorrowedFd<'_>; 6]> = bell.iter().map(AsFd::as_fd).chain(also).collect();
        let mut limit = Some(if bell.is_some() { SLEEP } else { NAP });
        for transport in engine.transports() {
            match transport.arm() {
                Wake::Now => limit = None,
                // SAFETY: it is only polled, which is harmless even if the transport has closed it.
                Wake::Readable(fd) if fd >= 0 => watched.push(unsafe { BorrowedFd::borrow_raw(fd) }),
                Wake::Never => {}
                Wake::Readable(_) | Wake::Unknown => limit = limit.and(Some(NAP)),
            }
        }
        if let Some(limit) = limit {
            sleepers.watching.store(true, Relaxed);
            sleepers.asleep_at.store(engine.events() + 1, Relaxed);
            drop(engine);
            let mut watched: SmallVec<[PollFd<'_>; 6]> =
                watched.iter().map(|&fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            let _ = poll(&mut watched, Some(&limit));
            engine = self.lock();
            sleepers.watching.store(false, Relaxed);
            if let (0, Some(bell)) = (sleepers.asleep_at.swap(0, Relaxed), bell) {
                let _ = rustix::io::read(bell, &mut [0; 8]);
            }
            if engine.0.is_shared() {
                sleepers.round.fetch_add(1, Relaxed);
                let _ = futex::wake(&sleepers.round, futex::Flags::PRIVATE, i32::MAX as u32);
            }
        }
        engine.transports().for_each(|transport| transport.disarm());
    }

    /// Keeps this rank's messages moving until `fd` is readable or closed.
    pub fn wait_for_fd(&self, fd: BorrowedFd<'_>) {
        while poll(&mut [PollFd::new(&fd, PollFlags::IN)], Some(&Timespec::default())).unwrap_or(0) == 0 {
            if let Some(engine) = self.step(self.lock()) {
                self.sleep(engine, Wait { call: self.current_call(), awaited: Awaited::Launcher }, Some(fd));
            }
        }
    }
}
