//! Records this rank's calls and messages, and passes them on in small batches.
//!
//! Ranks on rank 0's host share its clock. Any other starts at 0, and so behind; whenever a message
//! seems to arrive before it left, the clock is put forward. A few barriers at the start thus bring
//! it within a latency of the others, drift is made up for, and no arrow can point backwards.

use std::cell::Cell;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use shrimpi_core::observer::Moment;
use shrimpi_core::{Call, lock, without_signals};
use shrimpi_meeting::notes::{Deed, Event, Note, Transfer};

use super::{socket, threads};

/// How often a thread passes on what the rank has done, and so the most that a crash loses.
const INTERVAL: Duration = Duration::from_millis(20);
/// The bytes in a batch. A note may have twice as many.
const BATCH: usize = shrimpi_meeting::CHUNK / 2;
/// At least the bytes of an encoded event, but for its text.
const EVENT: usize = 96;
/// Calls that poll, and follow each other within so many nanoseconds, are shown as one.
const POLLING_GAP: u64 = 10_000;
/// What the slices are called in which the helper thread sends or matches, on its rank's first lane.
const HELPER: &str = "helper";
/// The lane of the thread that starts the rank, until it makes a call. What it sends gets no arrow.
const OUTSIDE: u32 = u32::MAX;

/// With the id of its process: a forked child has no trace of its own.
static TRACER: OnceLock<(u32, Mutex<Tracer>)> = OnceLock::new();

thread_local! {
    static LANE: Cell<Option<u32>> = const { Cell::new(None) };
    /// How many calls this thread is in.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}

#[derive(Default)]
pub struct Tracer {
    /// What to add to the host's clock, with wrapping.
    offset: u64,
    latest: u64,
    lanes: u32,
    events: Vec<Event>,
    bytes: usize,
    /// The latest call that began, if it polls and nothing has begun or moved since.
    polling: Option<(u32, &'static str)>,
}

/// The host's clock or the simulation's, in nanoseconds.
pub fn monotonic() -> u64 {
    if let Some(seat) = crate::start::simulated::seat() {
        return seat.time();
    }
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// Passes on what has been recorded, if this rank is traced.
pub extern "C" fn flush() {
    if let Some((_, tracer)) = TRACER.get().filter(|(process, _)| *process == std::process::id()) {
        lock(tracer).pass_on();
    }
}

impl Tracer {
    /// `epoch` is when the job began, if that is known on this host's clock.
    pub fn start(epoch: Option<u64>) -> &'static Mutex<Self> {
        let now = monotonic();
        let mut tracer = Self { offset: epoch.unwrap_or(now).min(now).wrapping_neg(), ..Self::default() };
        tracer.lane();
        let (_, tracer) = TRACER.get_or_init(|| (std::process::id(), tracer.into()));
        // SAFETY: `flush` may run at any time.
        unsafe { libc::atexit(flush) };
        let flusher = || {
            threads::declare_own(rustix::thread::gettid().as_raw_pid());
            loop {
                std::thread::sleep(INTERVAL);
                flush();
            }
        };
        let _ = without_signals(|| std::thread::Builder::new().name("shrimpi-trace".into()).spawn(flusher));
        tracer
    }

    pub fn begin(&mut self, call: &'static Call) {
        DEPTH.set(DEPTH.get() + 1);
        let Moment { lane, time } = self.now(0);
        let polls = ["MPI_Test", "MPI_Iprobe", "MPI_Improbe"].iter().any(|start| call.0.starts_with(start));
        let polling = polls.then_some((lane, call.0));
        let is_repeat = std::mem::replace(&mut self.polling, polling) == polling && polls;
        let just_ended =
            |last: &mut Event| last.deed == Deed::End && last.lane == lane && time - last.time < POLLING_GAP;
        if is_repeat && self.events.pop_if(just_ended).is_some() {
            self.bytes -= EVENT;
        } else {
            self.record(lane, time, Deed::Begin { call: call.0.into() });
        }
    }

    pub fn end(&mut self) {
        let Moment { lane, time } = self.now(0);
        self.record(lane, time, Deed::End);
        DEPTH.set(DEPTH.get() - 1);
    }

    pub fn departure(&mut self) -> Moment {
        let now = self.now(0);
        self.polling = None;
        self.record_within(now, None);
        now
    }

    pub fn matched(&mut self, sent: Moment, message: Transfer) {
        let now = self.now(sent.time);
        self.polling = None;
        if now.lane != OUTSIDE && sent.lane != OUTSIDE {
            self.record_within(now, Some(Deed::Match { message, lane: sent.lane, sent: sent.time }));
        }
    }

    /// Records `deed`, if any. The helper thread is in no call, so it gets a slice of its own.
    fn record_within(&mut self, Moment { lane, time }: Moment, deed: Option<Deed>) {
        let is_helper = DEPTH.get() == 0 && lane != OUTSIDE;
        let (begin, end) = is_helper.then(|| (Deed::Begin { call: HELPER.into() }, Deed::End)).unzip();
        for (deed, time) in [(begin, time - 1), (deed, time), (end, time + 2)] {
            deed.into_iter().for_each(|deed| self.record(lane, time, deed));
        }
        self.latest += 2 * u64::from(is_helper);
    }

    fn now(&mut self, earliest: u64) -> Moment {
        let lane = match (DEPTH.get(), LANE.get()) {
            (0, Some(0)) => OUTSIDE,
            (0, _) => {
                // For the start of the helper's slice.
                self.tick(0);
                0
            }
            _ => self.lane(),
        };
        Moment { lane, time: self.tick(earliest) }
    }

    /// A time after all that came before, and after `earliest`.
    fn tick(&mut self, earliest: u64) -> u64 {
        let now = monotonic().wrapping_add(self.offset);
        self.offset = self.offset.wrapping_add(earliest.saturating_sub(now));
        self.latest = now.max(earliest.max(self.latest) + 1);
        self.latest
    }

    fn lane(&mut self) -> u32 {
        let lane = LANE.get().unwrap_or(self.lanes);
        self.lanes = self.lanes.max(lane + 1);
        LANE.set(Some(lane));
        lane
    }

    fn record(&mut self, lane: u32, time: u64, deed: Deed) {
        self.bytes += match &deed {
            Deed::Begin { call } => EVENT + call.len(),
            Deed::Match { message, .. } => EVENT + message.comm.len(),
            Deed::End => EVENT,
        };
        self.events.push(Event { lane, time, deed });
        if self.bytes >= BATCH {
            self.pass_on();
        }
    }

    fn pass_on(&mut self) {
        if !self.events.is_empty() {
            self.bytes = 0;
            socket::send(&Note::Trace { events: std::mem::take(&mut self.events) });
        }
    }
}
