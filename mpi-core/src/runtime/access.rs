//! How threads share the engine: who holds it, who sleeps on its transports, and who must be told.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Mutex, OnceLock};
use std::thread::ThreadId;

use derive_more::{Deref, DerefMut};
use rustix::event::{EventfdFlags, Timespec, eventfd};
use rustix::thread::futex;
use smallvec::SmallVec;

use super::call::Calls;
use super::duty::{ATTENDED, Duty, NOTHING, SERVING, WORK};
use super::lock::{BiasedLock, Guard};
use crate::engine::{Engine, Fuse, Request};
use crate::observer::Wait;
use crate::transport::Wake;
use crate::{above_streams, watch};

/// The longest sleep, which transports rely on for their timers.
const SLEEP: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// The longest sleep beside a transport that cannot wake the rank.
const NAP: Timespec = Timespec { tv_sec: 0, tv_nsec: 500_000 };

pub type Descriptors = SmallVec<[RawFd; 8]>;

pub(super) struct Access {
    pub engine: BiasedLock<Engine>,
    pub duty: Duty,
    pub calls: Calls,
    sleepers: Sleepers,
    /// Threads of the library's own that wait in MPI, and may run no code of the application.
    pub aides: Mutex<Vec<ThreadId>>,
}

/// The application's threads that sleep. One watches the transports, and the others wait for `round`
/// to change. All of this changes only under the engine's lock.
#[derive(Default)]
struct Sleepers {
    watching: AtomicBool,
    /// One more than the engine's count of events when the watcher fell asleep; 0 once it is roused.
    asleep_at: AtomicU64,
    bell: OnceLock<Option<OwnedFd>>,
    round: AtomicU32,
}

/// The engine, for this thread alone. Run no code of the application while holding it.
#[derive(Deref, DerefMut)]
pub struct Locked<'a>(
    #[deref(forward)]
    #[deref_mut(forward)]
    Guard<'a, Engine>,
    pub(super) &'a Access,
);

impl Access {
    pub fn new(engine: Engine, calls: Calls) -> Self {
        let (duty, sleepers, aides) = Default::default();
        Self { engine: BiasedLock::new(engine), duty, calls, sleepers, aides }
    }

    #[inline(always)]
    pub fn lock(&self) -> Locked<'_> {
        let Some(guard) = self.engine.try_as_owner() else {
            self.send_helper_off();
            let mut guard = self.engine.lock_shared();
            self.take_over(&mut guard);
            return Locked(guard, self);
        };
        Locked(guard, self)
    }

    /// The helper never gives the lock back itself, so the application's first call after it comes
    /// this way, and sends it off.
    #[cold]
    #[inline(never)]
    fn send_helper_off(&self) {
        if !self.engine.is_guest() {
            self.duty.tick_from(SERVING);
        }
    }

    #[cold]
    #[inline(never)]
    fn take_over(&self, engine: &mut Engine) {
        self.send_helper_off();
        if self.duty.is_armed.load(Relaxed) {
            self.duty.is_armed.store(false, Relaxed);
            disarm(engine);
        }
    }
}

impl Sleepers {
    /// Rouses them if anything has changed that they may be waiting for. Returns whether there are any.
    #[inline(never)]
    fn notify(&self, events: u64) -> bool {
        if ![0, events + 1].contains(&self.asleep_at.load(Relaxed)) {
            self.asleep_at.store(0, Relaxed);
            if let Some(Some(bell)) = self.bell.get() {
                let _ = rustix::io::write(bell, &1u64.to_ne_bytes());
            }
        }
        self.watching.load(Relaxed)
    }
}

fn disarm(engine: &mut Engine) {
    Fuse::around(|| engine.transports().for_each(|transport| transport.disarm()));
}

impl Locked<'_> {
    /// Gives back `request`, which a call has started and leaves to go on without it.
    #[inline(always)]
    pub fn leave(self, request: Request) -> Request {
        if request != Request::DONE {
            self.1.duty.leave_work();
        }
        request
    }

    /// The same for work of another protocol, which has no request.
    pub fn leave_work(&self) {
        self.1.duty.leave_work();
    }

    /// The same for a send.
    #[inline(always)]
    pub(crate) fn leave_send(self, send: Request) -> Request {
        if send == Request::DONE || !self.will_be_knocked_for(send) {
            return self.leave(send);
        }
        self.1.duty.leave_knocked_work();
        send
    }

    /// At the end of a wait or a test, tells the helper whether anything is still under way.
    #[inline(always)]
    pub(super) fn review(&self) {
        if self.1.duty.left.load(Relaxed) != NOTHING || self.has_debts() {
            if self.is_busy() { self.1.duty.leave_work() } else { self.1.duty.left.store(NOTHING, Relaxed) }
        }
    }

    /// Tells the helper that this thread waits, and sees to whatever is under way.
    pub(super) fn attend(&self) {
        if self.1.duty.left.load(Relaxed) == WORK {
            self.1.duty.left.store(ATTENDED, Relaxed);
        }
    }

    #[inline(always)]
    pub(super) fn is_shared(&self) -> bool {
        self.0.is_shared()
    }

    /// Whether a thread of the application sleeps on the transports.
    pub(super) fn is_watched(&self) -> bool {
        self.1.sleepers.watching.load(Relaxed)
    }

    /// Arms the transports, and adds their descriptors. Gives how long to sleep, if at all.
    pub(super) fn arm(&mut self, watched: &mut Descriptors) -> Option<Timespec> {
        let mut limit = Some(SLEEP);
        for transport in self.transports() {
            match Fuse::around(|| transport.arm()) {
                Wake::Now => limit = None,
                Wake::Readable(fd) if fd >= 0 => watched.push(fd),
                Wake::Never => {}
                Wake::Shortly(fd) if fd >= 0 => {
                    watched.push(fd);
                    limit = limit.and(Some(NAP));
                }
                Wake::Readable(_) | Wake::Shortly(_) | Wake::Unknown => limit = limit.and(Some(NAP)),
            }
        }
        limit
    }

    /// Tells the observer of `wait`, and sleeps until a transport, another thread or `also` has news, or a
    /// while has passed.
    pub(super) fn sleep(mut self, wait: Wait, also: Option<BorrowedFd<'_>>) {
        let access @ Access { duty, calls, sleepers, .. } = self.1;
        if let Some(observer) = calls.observer.as_ref().filter(|_| !duty.is_in_task.load(Relaxed)) {
            observer.asleep(&self, wait, Some(duty.thread.load(Relaxed)).filter(|&id| id != 0));
        }
        if self.is_watched() {
            let round = sleepers.round.load(Relaxed);
            drop(self);
            let _ = futex::wait(&sleepers.round, futex::Flags::PRIVATE, round, Some(&SLEEP));
            return;
        }
        let make = || eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).ok();
        let bell = sleepers.bell.get_or_init(|| above_streams(make));
        let mut watched = bell.iter().map(AsRawFd::as_raw_fd).chain(also.map(|fd| fd.as_raw_fd())).collect();
        if let Some(limit) = self.arm(&mut watched) {
            sleepers.watching.store(true, Relaxed);
            sleepers.asleep_at.store(self.events() + 1, Relaxed);
            drop(self);
            watch(&watched, Some(if bell.is_some() { limit } else { NAP }));
            self = access.lock();
            sleepers.watching.store(false, Relaxed);
            if let (0, Some(bell)) = (sleepers.asleep_at.swap(0, Relaxed), bell) {
                let _ = rustix::io::read(bell, &mut [0; 8]);
            }
            if self.is_shared() {
                sleepers.round.fetch_add(1, Relaxed);
                let _ = futex::wake(&sleepers.round, futex::Flags::PRIVATE, i32::MAX as u32);
            }
        }
        disarm(&mut self);
    }
}

impl Drop for Locked<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        // An owner rouses nobody, so a thread becomes one only while none sleeps.
        if self.is_shared() && !self.1.sleepers.notify(self.events()) {
            self.0.claim();
        }
    }
}
