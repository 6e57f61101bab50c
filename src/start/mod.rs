//! Start-up and shut-down of a rank, shared by the Rust and the C interface.
//!
//! Each rank shows a `card` at the `meeting`, learns the `plan`, and opens the transports that the plan
//! calls for. Under our mpiexec the meeting is at the agent's `desk`, where a peer's addresses are also
//! fetched on first use. Under another launcher it is in the PMI `store`, and every rank gets them all.
//! A job on one host opens no network socket, and publishes no addresses.

mod boards;
pub(crate) mod card;
mod desk;
mod exit;
mod join;
mod meeting;
mod network;
#[cfg(feature = "verbs")]
mod notices;
mod observe;
pub(crate) mod plan;
mod report;
#[cfg(feature = "verbs")]
mod router;
pub(crate) mod store;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, RandomState};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use shrimpi_core::collective::{Algorithms, Barrier};
use shrimpi_core::observer::Awaited;
use shrimpi_core::{Comm, Helper, Result, Runtime, Setup, above_streams};
pub use shrimpi_launcher::hardware;
use shrimpi_pmi::Client;

pub(crate) use self::card::node_name;
pub use self::exit::finish_at_exit;
#[cfg(feature = "spawn")]
pub(crate) use self::exit::on_exit;
use self::join::{OwnTransport, join};
pub use self::report::counters;
use self::store::failed;
#[cfg(feature = "verbs")]
pub use self::{
    notices::rdma_fault,
    router::{Notice, Router},
};
use crate::settings::Settings;

/// Adds a user's algorithm.
type OwnAlgorithm = Box<dyn FnOnce(&mut Algorithms)>;

/// The parts that a user brings.
#[derive(Default)]
pub(crate) struct Extensions {
    pub transport: Option<OwnTransport>,
    pub algorithms: Vec<OwnAlgorithm>,
}

/// This process, as a rank of a job.
pub struct Process {
    world: Comm,
    alone: Comm,
    /// None in a job of one rank that no launcher started.
    launcher: Option<Arc<Client>>,
    /// A number that only the ranks of this job have.
    pub job: u64,
    /// What the user has chosen.
    pub settings: Settings,
    helper: Mutex<Option<Helper>>,
    is_threaded: bool,
    has_left: AtomicBool,
}

impl Process {
    /// Joins the job that the launcher has started, or makes one of this process alone. Call it once.
    pub fn start() -> Result<Self> {
        Self::start_as(false)
    }

    /// The same. A program that `is_threaded` may have its callbacks run by the helper thread.
    pub fn start_as(is_threaded: bool) -> Result<Self> {
        Self::open(Extensions::default(), false, is_threaded)
    }

    /// For a Rust program, whose callbacks are all fit for any thread.
    pub(crate) fn start_with(extensions: Extensions) -> Result<Self> {
        Self::open(extensions, true, true)
    }

    fn open(extensions: Extensions, is_rust: bool, is_threaded: bool) -> Result<Self> {
        let settings = Settings::from_env()?;
        let launcher = above_streams(Client::from_env).map_err(failed)?.map(Arc::new);
        let (mut setup, meeting) = match &launcher {
            Some(launcher) => above_streams(|| join(launcher, &settings, is_rust, extensions.transport))
                .map(|(setup, meeting)| (setup, Some(meeting)))?,
            None => (Setup::new(0, 1, Vec::new()), None),
        };
        let plan = meeting.as_ref().map(|meeting| &meeting.plan);
        setup.early_bytes =
            plan.map_or(settings.early_bytes, |plan| plan.terms.early_bytes).unwrap_or(setup.early_bytes);
        setup.algorithms.choose(plan.map_or(&settings.algorithms, |plan| &plan.terms.algorithms))?;
        setup.algorithms.sends_empty = plan.map_or(is_rust, |plan| plan.sends_empty);
        setup.loss_hook = launcher.clone().map(|launcher| Box::new(move || launcher.report_loss()) as _);
        extensions.algorithms.into_iter().for_each(|supply| supply(&mut setup.algorithms));
        observe::attach(&mut setup, launcher.clone(), plan, &settings);
        let aligns_clocks = setup.traces && setup.hosts.iter().any(|&host| host != 0);
        let runtime = Runtime::new(setup);
        if settings.debug {
            report::placement(&runtime, plan);
        }
        let world = Comm::world(&runtime);
        if aligns_clocks {
            // A twin of the world, so that the program's own collectives still count from the first.
            let twin = Comm::world(&runtime);
            (0..4).try_for_each(|_| twin.run(&Barrier))?;
        }
        let shared =
            |plan: &plan::Plan| BuildHasherDefault::<DefaultHasher>::new().hash_one(plan.terms.secret);
        let job = plan.map_or_else(|| RandomState::new().hash_one(0), shared);
        let (alone, helper, has_left) = (Comm::alone(&runtime), Mutex::default(), false.into());
        let process = Self { world, alone, launcher, job, settings, helper, is_threaded, has_left };
        (runtime.size() > 1).then(|| process.restart_helper());
        #[cfg(feature = "spawn")]
        process.launcher.as_ref().map_or(Ok(()), |_| crate::dynamic::meet_parent(&process))?;
        Ok(process)
    }

    /// Gives the rank a helper thread that watches every transport it now has, unless the user wants none.
    pub fn restart_helper(&self) {
        let (runtime, mut helper) =
            (self.world.runtime(), self.helper.lock().unwrap_or_else(PoisonError::into_inner));
        helper.take().inspect(|old| old.stop(|| ()));
        let new = (!self.settings.has_no_helper).then(|| Helper::start(runtime, self.is_threaded));
        *helper = new.and_then(|it| it.inspect_err(|cause| report::no_helper(runtime.rank(), cause)).ok());
    }

    /// All the job's ranks.
    #[inline]
    pub fn world(&self) -> &Comm {
        &self.world
    }

    /// This rank alone.
    pub fn alone(&self) -> &Comm {
        &self.alone
    }

    /// Which of the programs on the launcher's command line this is.
    pub fn appnum(&self) -> usize {
        self.launcher.as_ref().map_or(0, |launcher| launcher.appnum())
    }

    /// How many ranks the launcher has room for.
    pub fn universe_size(&self) -> usize {
        self.launcher
            .as_ref()
            .map_or_else(|| shrimpi_launcher::spawning::room_here(1), |it| it.universe_size())
    }

    /// What this host calls itself.
    pub fn host_name(&self) -> String {
        node_name()
    }

    /// Waits until every connected process has called this, and keeps messages moving meanwhile. The
    /// job's own ranks are waited for only the first time. The rank can go on afterwards, but with no helper.
    pub fn finalize(&self) -> Result<()> {
        #[cfg(feature = "spawn")]
        crate::dynamic::part(self);
        let leave = || if self.has_left.load(Relaxed) { Ok(()) } else { self.leave() };
        let helper = self.helper.lock().unwrap_or_else(PoisonError::into_inner).take();
        helper.map_or_else(leave, |helper| helper.stop(leave))
    }

    fn leave(&self) -> Result<()> {
        let runtime = self.world.runtime();
        if runtime.is_checked() {
            observe::refuse_open_requests(runtime);
            self.wait_for_all()?;
            observe::refuse_unreceived(runtime);
        }
        self.wait_for_all()?;
        if self.settings.stats {
            report::traffic(runtime);
        }
        self.has_left.store(true, Relaxed);
        self.launcher.as_ref().map_or(Ok(()), |launcher| launcher.finalize().map_err(failed))
    }

    fn wait_for_all(&self) -> Result<()> {
        let Some(launcher) = &self.launcher else { return Ok(()) };
        launcher.barrier_enter().map_err(failed)?;
        while !self.world.runtime().await_fd(launcher.fd(), Awaited::Launcher) {}
        launcher.barrier_leave().map_err(failed)
    }

    /// Call this before reporting a fatal error. If a peer was lost, it first gives the launcher time
    /// to end the job, so that the user reads the first cause and not every rank's echo of it.
    pub fn await_first_cause(&self) {
        if self.launcher.as_ref().is_some_and(|launcher| launcher.has_reported_loss()) {
            std::thread::sleep(std::time::Duration::from_secs(1));
        }
    }

    /// Ends the whole job, with `code` as its exit status.
    pub fn abort(&self, code: i32) -> ! {
        let _ = std::io::Write::flush(&mut std::io::stdout());
        // SAFETY: a null stream means all of the C library's streams.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        end_job(self.launcher.as_deref().filter(|_| !self.has_left.load(Relaxed)), code)
    }
}

fn end_job(launcher: Option<&Client>, code: i32) -> ! {
    observe::flush_trace();
    if let Some(launcher) = launcher {
        launcher.abort(code);
    }
    // SAFETY: it never returns. Exit handlers are skipped, since they may call MPI.
    unsafe { libc::_exit(code) }
}
