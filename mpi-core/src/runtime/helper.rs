//! The thread that moves a rank's messages while the application is outside MPI. Its states are
//! drawn in `duty`. While it rests, only a peer's knock wakes it.

use std::ffi::c_void;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, mem, ptr};

use rustix::time::{TimerfdClockId, TimerfdFlags, Timespec, timerfd_create};

use super::access::{Descriptors, Locked};
use super::duty::{DOZE, DOZING, Duty, NOTHING, PAUSE, RESTING, SERVING, TICKING, WORK};
use super::rank::Runtime;
use super::{lock, task};
use crate::engine::Fuse;
use crate::{above_streams, watch, without_signals};

/// Its stack, on which the application's reductions may run too.
const STACK: usize = 2 << 20;
/// How long it polls for an answer before it sleeps.
const SPIN_FOR: Duration = Duration::from_micros(60);
/// How long it listens after a knock, for what the knocker has to say.
const LINGER: Duration = Duration::from_millis(100);
/// After a rest so long, the program may be in another phase, and the pause is the least again.
const FRESH_START: Duration = Duration::from_millis(50);

/// A rank's helper thread. It is a bare POSIX one, which allocates nothing until it has work, and so
/// neither takes an arena of the allocator nor can fail once it runs.
pub struct Helper {
    worker: Arc<Worker>,
    /// With the process that has it, as a forked child does not.
    thread: Mutex<Option<(libc::pthread_t, u32)>>,
}

impl Helper {
    /// Starts it, for a runtime that has none running. It runs code of the application only if it `may_call_back`.
    pub fn start(runtime: &Arc<Runtime>, may_call_back: bool) -> io::Result<Self> {
        let (duty, flags) = (&runtime.access.duty, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK);
        let timer = above_streams(|| timerfd_create(TimerfdClockId::Monotonic, flags))?;
        let mut watched = Descriptors::from_elem(duty.timer.get_or_init(|| timer).as_raw_fd(), 1);
        watched.extend(runtime.lock().transports().filter_map(|it| it.door()).filter(|&door| door >= 0));
        watched.extend(runtime.access.calls.observer.as_ref().and_then(|it| it.door()));
        let _ = lock::prepare();
        let worker =
            Arc::new(Worker { runtime: runtime.clone(), must_stop: false.into(), watched, may_call_back });
        let thread = Mutex::new(Some((without_signals(|| spawn(&worker))?, std::process::id())));
        duty.pause.store(PAUSE.0, Relaxed);
        duty.state.store(RESTING, Relaxed);
        Ok(Self { worker, thread })
    }

    /// Ends it while `meanwhile` runs.
    pub fn stop<T>(&self, meanwhile: impl FnOnce() -> T) -> T {
        let thread = self.thread.lock().ok().and_then(|mut it| it.take_if(|it| it.1 == std::process::id()));
        let Some((thread, _)) = thread else { return meanwhile() };
        self.worker.must_stop.store(true, SeqCst);
        self.worker.duty().set_timer(0);
        let output = meanwhile();
        // SAFETY: the thread is this process's, and is joined once.
        unsafe { libc::pthread_join(thread, ptr::null_mut()) };
        output
    }
}

fn spawn(worker: &Arc<Worker>) -> io::Result<libc::pthread_t> {
    extern "C" fn main(worker: *mut c_void) -> *mut c_void {
        // SAFETY: it is the count of the worker that `spawn` took for this thread.
        unsafe { Arc::from_raw(worker.cast::<Worker>()) }.run();
        ptr::null_mut()
    }
    // SAFETY: zeroes make these values, and the calls touch only them.
    unsafe {
        let (mut attributes, mut thread) = mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, STACK);
        let code = libc::pthread_create(&mut thread, &attributes, main, Arc::into_raw(worker.clone()) as _);
        libc::pthread_attr_destroy(&mut attributes);
        if code == 0 { Ok(thread) } else { Err(io::Error::from_raw_os_error(code)) }
    }
}

/// Asks for the shortest time slice. From Linux 6.12 on, such a thread runs as soon as it wakes, and
/// not when the computation on its CPU has used up its own. Older kernels ignore it.
fn ask_for_short_slices() {
    // SAFETY: zeroes make attributes, and the kernel touches no more than their size.
    unsafe {
        let mut attributes: libc::sched_attr = mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &mut attributes, size_of::<libc::sched_attr>(), 0) == 0 {
            attributes.sched_runtime = 100_000;
            libc::syscall(libc::SYS_sched_setattr, 0, &attributes, 0);
        }
    }
}

struct Worker {
    runtime: Arc<Runtime>,
    must_stop: AtomicBool,
    /// The timer, and then the doors.
    watched: Descriptors,
    may_call_back: bool,
}

impl Worker {
    fn duty(&self) -> &Duty {
        &self.runtime.access.duty
    }

    fn run(&self) {
        self.runtime.access.engine.become_guest();
        self.duty().thread.store(rustix::thread::gettid().as_raw_pid(), Relaxed);
        let _ = rustix::thread::set_name(c"shrimpi-helper");
        let (mut is_second_look, short_slices) = (false, std::cell::LazyCell::new(ask_for_short_slices));
        loop {
            let since = Instant::now();
            let was_knocked = self.sleep(&self.watched, None);
            if self.must_stop.load(SeqCst) {
                return;
            }
            *short_slices;
            if since.elapsed() > FRESH_START {
                self.duty().pause.store(PAUSE.0, Relaxed);
            }
            if was_knocked {
                self.serve(true);
            } else if self.duty().shift(DOZING, TICKING) || self.duty().state.load(Relaxed) == TICKING {
                is_second_look = self.tick(is_second_look);
            }
        }
    }

    /// Returns whether there was a knock.
    fn sleep(&self, watched: &[i32], limit: Option<Timespec>) -> bool {
        let ready = if self.must_stop.load(SeqCst) { 0 } else { watch(watched, limit) };
        self.duty().timer.get().filter(|_| ready & 1 != 0).map(|timer| rustix::io::read(timer, &mut [0; 8]));
        ready & ((1 << self.watched.len()) - 2) != 0
    }

    /// Looks at the application without disturbing it. Returns whether it will look again shortly, to
    /// catch an absence that is shorter than the pause.
    fn tick(&self, is_second_look: bool) -> bool {
        let duty = self.duty();
        if duty.left.load(Relaxed) != WORK {
            self.adapt(false);
            duty.state.store(RESTING, SeqCst);
            self.runtime.access.engine.fence();
            if duty.left.load(Relaxed) == WORK {
                duty.tick_from(RESTING);
            }
        } else if !duty.has_polled() && !self.runtime.access.engine.is_held() {
            self.serve(false);
        } else if is_second_look {
            duty.set_timer(self.adapt(false));
        } else {
            duty.set_timer(PAUSE.0);
            return true;
        }
        false
    }

    /// Sets the next pause, and gives it.
    fn adapt(&self, has_helped: bool) -> u32 {
        let pause = if has_helped { PAUSE.0 } else { (self.duty().pause.load(Relaxed) * 2).min(PAUSE.1) };
        self.duty().pause.store(pause, Relaxed);
        pause
    }

    /// Makes progress until all is done, or the application is back.
    fn serve(&self, mut was_knocked: bool) {
        let (duty, began) = (self.duty(), Instant::now());
        let (mut last_move, mut lingers) = (None, false);
        let was_dozing = duty.state.swap(SERVING, SeqCst) == DOZING;
        while duty.state.load(SeqCst) == SERVING && !self.must_stop.load(SeqCst) || was_knocked {
            let mut engine = self.runtime.lock();
            if mem::take(&mut was_knocked) {
                Fuse::around(|| engine.transports().for_each(|transport| _ = transport.door()));
                let calls = &self.runtime.access.calls;
                calls.observer.iter().for_each(|it| it.knocked(&engine, calls.current()));
                // With nothing under way here, what the knocker wants may have yet to arrive.
                (last_move, lingers) = (Some(Instant::now()), !engine.is_busy());
            }
            let moved = engine.progress();
            let quiet = last_move.unwrap_or(began).elapsed();
            if engine.is_watched() {
                engine.attend();
                return self.rest(engine, false, false);
            } else if let Some((request, task)) = engine.requests.next_runnable(|| self.may_call_back) {
                duty.is_in_task.store(true, Relaxed);
                drop(engine);
                let _engine = task::run(&self.runtime.access, request, task);
                duty.is_in_task.store(false, Relaxed);
                last_move = Some(Instant::now());
            } else if moved {
                last_move = Some(Instant::now());
            } else if !engine.is_busy() && (!lingers || quiet > LINGER) {
                duty.left.store(NOTHING, Relaxed);
                return self.rest(engine, last_move.is_some() && !lingers, was_dozing);
            } else if quiet > SPIN_FOR && duty.state.load(SeqCst) == SERVING {
                let mut watched = self.watched.clone();
                let limit = engine.arm(&mut watched);
                duty.is_armed.store(true, Relaxed);
                drop(engine);
                was_knocked = limit.is_some() && self.sleep(&watched, limit);
            }
        }
        // To be sent off at once shows that the application was not really away.
        let has_helped = last_move.is_some_and(|last| last - began > Duration::from_micros(PAUSE.0.into()));
        duty.set_timer(self.adapt(has_helped && !lingers));
    }

    /// If it `dozes`, the next send of the same kind finds its timer set.
    fn rest(&self, _engine: Locked<'_>, has_helped: bool, dozes: bool) {
        self.adapt(has_helped);
        if dozes {
            self.duty().set_timer(DOZE);
        }
        self.duty().state.store(if dozes { DOZING } else { RESTING }, SeqCst);
    }
}
