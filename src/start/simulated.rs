//! A rank's end of `mpiexec --simulate`: a transport, a clock, and a way to wait, all through mpiexec's model.

use std::collections::VecDeque;
use std::io;
use std::os::fd::BorrowedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use shrimpi_core::observer::{Awaited, Observer, Wait};
use shrimpi_core::transport::{Flow, Header, Limits, Payload, Sink, Transport, Urgency};
use shrimpi_core::{Result, Runtime, Setup, error, lock};
use shrimpi_meeting::FORMAT;
use shrimpi_meeting::simulation::{Order, Packet, SOCKET, Then, Welcome, read, write};
use shrimpi_pmi::Client;

use super::store::failed;

/// Every message is one packet and is sent at once, as in the simulator within a process.
const UNLIMITED: usize = usize::MAX / 4;
/// In nanoseconds, what a test that finds nothing takes at least, and a look at the clock.
const TEST: u64 = 100;
const GLANCE: u64 = 10;
/// A rank that only sends gives up its turn after so many packets, or bytes.
const MOST_UNSENT: (usize, usize) = (1024, 4 << 20);
/// One that only polls gives it up after so many polls.
const MOST_VAIN_POLLS: u32 = 256;

static SEAT: OnceLock<Seat> = OnceLock::new();

/// This rank's place in the model.
pub struct Seat {
    socket: UnixStream,
    rank: usize,
    pub model: Welcome,
    state: Mutex<State>,
    /// Held by the one thread that awaits the next turn.
    listening: Mutex<()>,
    /// Its observer hears of long waits, as it would of a real rank's.
    pub rank_itself: OnceLock<(Weak<Runtime>, Arc<dyn Observer>)>,
}

#[derive(Default)]
struct State {
    time: u64,
    /// While it has the turn: up to when its own work has been counted.
    counted: Option<Instant>,
    /// When a packet last came or went.
    moved: u64,
    inbox: VecDeque<Packet>,
    outbox: Vec<Packet>,
    unsent: usize,
    is_finishing: bool,
    is_resting: bool,
    /// How it ended its last turn, and whether it has ever left.
    then: Option<Then>,
    has_finalized: bool,
    /// Whether it has asked for a turn, and whether several threads have ever been here at once.
    has_knocked: bool,
    is_shared: bool,
    /// The polls that have found nothing in this turn.
    vain_polls: u32,
}

impl State {
    /// A long loop of tests takes ever longer steps, or it would cost a turn for each.
    fn pause(&self) -> Then {
        Then::Pause(TEST.max((self.time - self.moved) / 16))
    }
}

/// The seat of this process, if it is simulated.
#[inline]
pub fn seat() -> Option<&'static Seat> {
    SEAT.get()
}

/// Joins the model, if mpiexec has one.
pub fn join(launcher: &Client) -> Result<Option<Setup>> {
    let Ok(name) = std::env::var(SOCKET) else { return Ok(None) };
    let rank = launcher.rank;
    // By the key, mpiexec knows that the ranks run on shrimpi.
    launcher.put(&format!("shrimpi-simulated-{rank}"), &[]).map_err(failed)?;
    launcher.barrier().map_err(failed)?;
    let connect = || {
        let socket = UnixStream::connect_addr(&SocketAddr::from_abstract_name(&name)?)?;
        write(&socket, &(FORMAT, rank), &[])?;
        io::Result::Ok((read::<Welcome>(&socket)?.0, socket))
    };
    let (model, socket) = connect().map_err(|cause| {
        error!(Other, "cannot join the simulation: {cause}. Is mpiexec of shrimpi {FORMAT} too, and is `ulimit -Hn` enough?")
    })?;
    let (state, listening, rank_itself) = Default::default();
    let seat = SEAT.get_or_init(|| Seat { socket, rank, model, state, listening, rank_itself });
    let mut setup = Setup::new(rank, 0, vec![Box::new(seat)]);
    (setup.hosts, setup.early_bytes) = (seat.model.hosts.as_slice().into(), UNLIMITED);
    setup.idle_hook = Some(Box::new(|waits| seat.idle(waits)));
    seat.await_turn(false);
    Ok(Some(setup))
}

impl Seat {
    /// The state, with the rank's own work counted up to now.
    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        if let Some(counted) = state.counted.as_mut().filter(|_| self.model.compute > 0.) {
            let work = std::mem::replace(counted, Instant::now()).elapsed().as_nanos() as f64;
            state.time = state.time.saturating_add((work * self.model.compute) as u64);
        }
        state
    }

    /// In nanoseconds.
    pub fn time(&self) -> u64 {
        self.state().time
    }

    /// The same for the program, which may look until some time has passed.
    pub fn glance(&self) -> u64 {
        let mut state = self.state();
        state.time += GLANCE;
        state.time
    }

    /// Serves the other ranks until all have called this.
    pub fn finish(&self, runtime: &Runtime) {
        self.state().is_finishing = true;
        runtime.wait_until(|_| (!self.state().is_finishing).then_some(()));
    }

    /// Gives up the turn, until the rank next waits.
    pub fn leave(&self) {
        self.await_turn(false);
        self.report(&mut self.state(), Then::Leave);
    }

    fn idle(&self, waits: bool) {
        let mut state = self.state();
        if !state.inbox.is_empty() {
            return;
        }
        let then = match waits {
            false => state.pause(),
            true if state.is_finishing => Then::Finish,
            true => Then::Wait,
        };
        if state.counted.is_some() {
            self.report(&mut state, then);
        } else if state.then != Some(then) {
            self.ask_for_turn(&mut state);
        }
        drop(state);
        self.await_turn(waits);
    }

    /// Packets are written only in one, when the model is sure to be reading.
    fn ask_for_turn(&self, state: &mut State) {
        if !std::mem::replace(&mut state.has_knocked, true) {
            let _ = write(&self.socket, &(state.time, Then::Knock), &[]);
        }
    }

    /// Lets the other ranks run for a while. The engine is held, so nobody can be told of this wait.
    fn give_way(&self, mut state: MutexGuard<'_, State>, then: Then) {
        if let Ok(_listening) = self.listening.try_lock() {
            self.report(&mut state, then);
            drop(state);
            self.obey();
        }
    }

    /// Ends its turn.
    fn report(&self, state: &mut State, then: Then) {
        // Output keeps the order of the turns only if the agent has taken it. One that is behind must not stop the model.
        for stream in [rustix::stdio::stdout(), rustix::stdio::stderr()] {
            let is_pipe = || rustix::pipe::fcntl_getpipe_size(stream).is_ok();
            let began = std::cell::LazyCell::new(Instant::now);
            while rustix::io::ioctl_fionread(stream).is_ok_and(|bytes| bytes > 0)
                && is_pipe()
                && began.elapsed().as_millis() < 200
            {
                std::thread::yield_now();
            }
        }
        // If mpiexec is gone, so is the job.
        let _ = write(&self.socket, &(state.time, then), &std::mem::take(&mut state.outbox));
        (state.counted, state.unsent, state.then) = (None, 0, Some(then));
        state.has_finalized |= then == Then::Leave;
    }

    /// A thread that `waits` returns early now and then, as another may have ended its wait.
    fn await_turn(&self, waits: bool) {
        let Ok(_listening) = self.listening.try_lock() else {
            self.state().is_shared = true;
            return std::thread::sleep(Duration::from_micros(100));
        };
        let own = self.rank_itself.get().and_then(|(runtime, observer)| Some((runtime.upgrade()?, observer)));
        // SAFETY: the observer keeps it open.
        let door = own.as_ref().and_then(|(_, it)| it.door()).map(|fd| unsafe { BorrowedFd::borrow_raw(fd) });
        while self.state().counted.is_none() {
            let State { is_shared, is_resting, .. } = *self.state();
            let milliseconds = if is_shared { 1 } else { 100 };
            let limit =
                Timespec { tv_sec: i64::from(!is_resting && !is_shared), tv_nsec: milliseconds * 1_000_000 };
            let mut fds = Vec::from_iter(door.map(|door| PollFd::from_borrowed_fd(door, PollFlags::IN)));
            fds.push(PollFd::new(&self.socket, PollFlags::IN));
            let is_timed_out = poll(&mut fds, Some(&limit)) == Ok(0);
            let is_asked = door.is_some() && !fds[0].revents().is_empty();
            if let Some((runtime, observer)) =
                own.as_ref().filter(|_| is_asked || is_timed_out && self.state().is_resting)
            {
                let awaited = if self.state().is_finishing { Awaited::Launcher } else { Awaited::Some };
                let (engine, call) = (runtime.lock(), runtime.current_call());
                if waits {
                    observer.asleep(&engine, Wait { call, awaited }, None)
                } else {
                    observer.knocked(&engine, call)
                }
            }
            if !fds[fds.len() - 1].revents().is_empty() {
                self.obey();
            } else if is_timed_out && waits {
                return;
            }
        }
    }

    fn obey(&self) {
        let Ok((order, packets)) = read(&self.socket) else {
            eprintln!("shrimpi: rank {} has lost the simulation", self.rank);
            super::end_job(None, 1)
        };
        let mut state = self.state();
        state.is_resting = matches!(order, Order::Rest);
        if let Order::Go { time, is_released } = order {
            (state.time, state.counted) = (state.time.max(time), Some(Instant::now()));
            (state.has_knocked, state.vain_polls) = (false, 0);
            state.is_finishing &= !is_released;
            state.moved = if packets.is_empty() { state.moved } else { state.time };
            state.inbox.extend(packets);
        }
    }
}

impl Transport for &'static Seat {
    fn name(&self, _: usize) -> &'static str {
        "sim"
    }

    fn limits(&self) -> Limits {
        Limits::new(UNLIMITED, UNLIMITED)
    }

    fn try_send(&mut self, peer: usize, header: Header, payload: &Payload<'_>, _: Urgency) -> bool {
        let mut state = self.state();
        let mut packet = Packet { peer, time: state.time, header: [header.0, header.1], payload: Vec::new() };
        payload.append_to(&mut packet.payload);
        state.time +=
            self.model.overheads[usize::from(self.model.hosts[peer] != self.model.hosts[self.rank])];
        (state.moved, state.unsent) = (state.time, state.unsent + payload.len());
        state.outbox.push(packet);
        if state.counted.is_none() {
            self.ask_for_turn(&mut state);
        } else if state.outbox.len() >= MOST_UNSENT.0 || state.unsent >= MOST_UNSENT.1 {
            self.give_way(state, Then::Pause(0));
        }
        true
    }

    /// A session that outlives `MPI_Finalize` may exit with no further call.
    fn is_flushed(&self, _: usize) -> bool {
        let state = self.state();
        !state.has_finalized || state.outbox.is_empty()
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        let mut state = self.state();
        state.vain_polls = state.vain_polls.saturating_add(state.inbox.is_empty().into());
        if state.vain_polls > MOST_VAIN_POLLS && state.counted.is_some() {
            let pause = state.pause();
            self.give_way(state, pause);
        } else {
            drop(state);
        }
        let (next, mut moved) = (|| self.state().inbox.pop_front(), false);
        while let Some(Packet { peer, header: [first, second], payload, .. }) = next() {
            moved = true;
            if sink.deliver(peer, Header(first, second), &payload) == Flow::Stop {
                break;
            }
        }
        moved
    }
}
