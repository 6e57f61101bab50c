//! The rank's side of deadlock reports, `--check` and `--trace`: what the core observes goes to
//! mpiexec as notes.

pub mod crash;
mod leftovers;
pub mod place;
mod socket;
mod threads;
mod tracer;
mod watch;

use std::os::fd::RawFd;
use std::sync::{Arc, Mutex};

use shrimpi_core::observer::{self, Moment, Wait};
use shrimpi_core::{Call, Engine, Setup, lock};
use shrimpi_meeting::TRACE;
use shrimpi_meeting::notes::Transfer;
use shrimpi_pmi::Client;

pub use self::leftovers::{refuse_open_requests, refuse_unreceived};
use self::place::Trail;
use self::tracer::Tracer;
pub use self::tracer::{flush as flush_trace, monotonic};
use self::watch::Watch;
use super::plan::Plan;
use crate::settings::Settings;

/// Lines to add to a finding that is about to be made.
pub static REMARKS: Mutex<String> = Mutex::new(String::new());

struct Observer {
    rank: usize,
    launcher: Option<Arc<Client>>,
    /// Only under our own mpiexec.
    watch: Option<Mutex<Watch>>,
    reports: bool,
    door: Option<RawFd>,
    tracer: Option<&'static Mutex<Tracer>>,
}

/// Has the rank that `setup` describes observed, as far as the user and the launcher want it.
pub fn attach(setup: &mut Setup, launcher: Option<Arc<Client>>, plan: Option<&Plan>, settings: &Settings) {
    let door = launcher.as_ref().and_then(|_| socket::open());
    let shared = |plan: &Plan| (plan.placement[setup.rank] == plan.placement[0]).then_some(plan.terms.epoch);
    let tracer = door.and(std::env::var_os(TRACE)).map(|_| Tracer::start(plan.map_or(Some(0), shared)));
    let (watch, reports) = (door.map(|_| Mutex::default()), !settings.ignores_deadlocks);
    setup.checks = settings.check;
    setup.traces = tracer.is_some();
    setup.observer = Some(Arc::new(Observer { rank: setup.rank, launcher, watch, reports, door, tracer }));
}

impl observer::Observer for Observer {
    fn asleep(&self, engine: &Engine, wait: Wait, helper: Option<i32>) {
        helper.into_iter().for_each(threads::declare_own);
        if let Some(watch) = &self.watch {
            lock(watch).asleep(engine, wait, self.reports);
        }
    }

    fn door(&self) -> Option<RawFd> {
        self.door
    }

    fn knocked(&self, engine: &Engine, call: Option<&'static Call>) {
        self.watch.iter().for_each(|watch| lock(watch).knocked(engine, call));
    }

    fn begin(&self, call: &'static Call) {
        self.tracer.inspect(|tracer| lock(tracer).begin(call));
    }

    fn end(&self) {
        self.tracer.inspect(|tracer| lock(tracer).end());
    }
}

impl observer::Auditor for Observer {
    fn now(&self) -> Moment {
        self.tracer.map(|tracer| lock(tracer).departure()).unwrap_or_default()
    }

    fn matched(&self, sent: Moment, message: &Transfer) {
        self.tracer.inspect(|tracer| lock(tracer).matched(sent, message.clone()));
    }

    fn object(&self, finding: &str) -> ! {
        // What the program has printed comes first.
        super::exit::flush_streams();
        // The helper thread is in no call, and has little stack.
        let is_helper = rustix::thread::name().is_ok_and(|name| name.as_c_str() == c"shrimpi-helper");
        let place = if is_helper { String::new() } else { Trail::here().to_string() };
        let place = if place.is_empty() { place } else { format!("\n  found{place}") };
        super::report::say(self.rank, &format!("fails the check: {finding}{}{place}", lock(&REMARKS)));
        place::stop_in_debugger();
        super::end_job(self.launcher.as_deref(), 1)
    }
}
