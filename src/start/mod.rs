//! Start-up and shut-down of a rank, shared by the Rust and the C interface.
//!
//! Each rank shows a `card` at the `meeting`, learns the `plan`, and opens the transports that the plan
//! calls for. Under our mpiexec the meeting is at the agent's `desk`, where a peer's addresses are also
//! fetched on first use. Under another launcher it is in the PMI `store`, and every rank gets them all.
//! A job on one host opens no network socket, and publishes no addresses.

mod boards;
pub(crate) mod card;
mod desk;
pub mod exit;
mod join;
pub(crate) mod meeting;
mod network;
mod observe;
pub(crate) mod plan;
mod report;
#[cfg(feature = "verbs")]
mod router;
mod simulated;
pub(crate) mod store;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Once, OnceLock};

use shrimpi_core::collective::Barrier;
use shrimpi_core::observer::Awaited;
use shrimpi_core::{Comm, Helper, Result, Runtime, Setup, above_streams, digest, ensure, error, lock};
pub use shrimpi_meeting::hardware;
use shrimpi_meeting::spawning::room_here;
use shrimpi_pmi::Client;

use self::join::join;
pub(crate) use self::join::{OwnTransport, Wrapper};
pub use self::observe::{REMARKS, place};
pub use self::report::counters;
#[cfg(feature = "verbs")]
pub use self::router::{FIRST_FAULT, Herald, Router};
use self::store::failed;
use crate::Builder;
use crate::settings::Settings;

/// The one rank that a process is, for Rust and C alike.
static PROCESS: OnceLock<Result<Process>> = OnceLock::new();

/// The report to the launcher that a peer is lost.
static LOSS: Once = Once::new();
/// What gives the parts of a library of the user's, for programs that bring none.
pub static EXTENDED: OnceLock<fn() -> Builder> = OnceLock::new();

/// In seconds, the clock of `mpiexec --simulate`, if that runs this process.
#[inline]
pub fn simulated_time() -> Option<f64> {
    simulated::seat().map(|seat| seat.glance() as f64 * 1e-9)
}

/// What this host calls itself (`MPI_Get_processor_name`), or what the simulation calls it.
pub fn host_name() -> String {
    simulated::seat().map_or_else(card::node_name, |seat| seat.model.host_name.clone())
}

/// This process, as a rank of a job.
pub struct Process {
    /// All the job's ranks.
    pub world: Comm,
    /// This rank alone.
    pub alone: Comm,
    /// None in a job of one rank that no launcher started.
    launcher: Option<Arc<Client>>,
    /// A number that only the ranks of this job have.
    pub job: u64,
    /// What the user has chosen. Those that the whole job shares are rank 0's.
    pub settings: Settings,
    helper: Mutex<Option<Helper>>,
    is_threaded: bool,
    /// Whether Rust code has started it, and so finalizes it at exit.
    pub is_rust: bool,
    has_left: AtomicBool,
}

impl Process {
    /// Joins the job that the launcher has started, or makes one of this process alone. Later calls give the same.
    /// A program that `is_threaded` may have its callbacks run by the helper thread.
    pub fn start_as(is_threaded: bool) -> Result<&'static Self> {
        PROCESS.get_or_init(|| Self::open(None, false, is_threaded)).as_ref().map_err(Clone::clone)
    }

    /// For a Rust program, whose callbacks are all fit for any thread.
    pub(crate) fn start_with(mut parts: Option<Builder>) -> Result<&'static Self> {
        let process =
            PROCESS.get_or_init(|| Self::open(parts.take(), true, true)).as_ref().map_err(Clone::clone);
        ensure!(
            parts.is_none(),
            Other,
            "this process has joined its job already; use the Builder before any `init`"
        );
        process
    }

    /// The rank, if it has joined its job.
    pub fn joined() -> Option<&'static Self> {
        PROCESS.get()?.as_ref().ok()
    }

    fn open(parts: Option<Builder>, is_rust: bool, is_threaded: bool) -> Result<Self> {
        let Builder { transport, wrapper, algorithms } =
            parts.or_else(|| EXTENDED.get().map(|builder| builder())).unwrap_or_default();
        let mut settings = Settings::from_env()?;
        let launcher = above_streams(shrimpi_pmi::connect).map_err(failed)?.map(Arc::new);
        let (mut setup, meeting) = above_streams(|| match &launcher {
            Some(launcher) => join(launcher, &settings, is_rust, transport, wrapper),
            None => Ok((Setup::new(0, 1, Vec::new()), None)),
        })?;
        let plan = meeting.as_ref().map(|meeting| &meeting.plan);
        if let Some(terms) = plan.map(|plan| &plan.terms) {
            (settings.early_bytes, settings.check) = (terms.early_bytes, terms.check);
            settings.algorithms.clone_from(&terms.algorithms);
        }
        setup.early_bytes = settings.early_bytes.unwrap_or(setup.early_bytes);
        crate::algorithm::choose(&mut setup.algorithms, &algorithms, &settings.algorithms)
            .map_err(|cause| error!(Arg, "SHRIMPI_ALGORITHMS: {cause}"))?;
        setup.algorithms.sends_empty = plan.map_or(is_rust && launcher.is_none(), |plan| plan.sends_empty);
        setup.loss_hook =
            launcher.clone().map(|it| Box::new(move || LOSS.call_once(|| it.report_loss())) as _);
        observe::attach(&mut setup, launcher.clone(), plan, &settings);
        let aligns_clocks = setup.traces && plan.is_some() && setup.hosts.iter().any(|&host| host != 0);
        let (observer, runtime) = (setup.observer.clone(), Runtime::new(setup));
        if let Some((seat, observer)) = simulated::seat().zip(observer) {
            seat.rank_itself.get_or_init(|| (Arc::downgrade(&runtime), observer));
        }
        observe::crash::watch();
        if settings.debug {
            report::placement(&runtime, plan);
        }
        let world = Comm::world(&runtime);
        if aligns_clocks {
            // A twin of the world, so that the program's own collectives still count from the first.
            let twin = Comm::world(&runtime);
            (0..4).try_for_each(|_| twin.run(&Barrier))?;
        }
        let job = plan.map_or_else(shrimpi_core::random, |plan| digest(plan.terms.secret));
        let (alone, helper, has_left) = (Comm::alone(&runtime), Mutex::default(), false.into());
        let process = Self { world, alone, launcher, job, settings, helper, is_threaded, is_rust, has_left };
        (runtime.size() > 1).then(|| process.restart_helper());
        #[cfg(feature = "spawn")]
        process.launcher.as_ref().map_or(Ok(()), |_| crate::dynamic::meet_parent(&process))?;
        Ok(process)
    }

    /// Gives the rank a helper thread that watches every transport it now has, unless the user wants none.
    pub fn restart_helper(&self) {
        let (runtime, mut helper) = (self.world.runtime(), lock(&self.helper));
        helper.take().inspect(|old| old.stop(|| ()));
        // The job is right without it, so its lack is only a warning.
        let warn = |cause| {
            let text = format!(
                "warning: has no helper thread, so messages move only inside MPI calls: {cause}; \
                 see `ulimit -u`, `-v` and `-n`, or set SHRIMPI_PROGRESS=0"
            );
            report::say(runtime.rank(), &text);
        };
        if !self.settings.has_no_helper && !runtime.is_simulated() {
            *helper = Helper::start(runtime, self.is_threaded).map_err(warn).ok();
        }
    }

    /// Which of the programs on the launcher's command line this is.
    pub fn appnum(&self) -> usize {
        self.launcher.as_ref().map_or(0, |launcher| launcher.appnum)
    }

    /// How many ranks the launcher has room for.
    pub fn universe_size(&self) -> usize {
        self.launcher.as_deref().map_or_else(|| room_here(1), |it| it.universe_size)
    }

    /// Waits until every connected process has called this, and keeps messages moving meanwhile. The
    /// job's own ranks are waited for only the first time. The rank can go on afterwards, but with no helper.
    pub fn finalize(&self) -> Result<()> {
        #[cfg(feature = "spawn")]
        crate::dynamic::part(self);
        let leave = || if self.has_left.load(Relaxed) { Ok(()) } else { self.leave() };
        let helper = lock(&self.helper).take();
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
            let fields = counters(runtime).into_iter().map(|(name, count)| format!(" {name}={count}"));
            report::say(runtime.rank(), &format!("stats:{}", String::from_iter(fields)));
        }
        self.has_left.store(true, Relaxed);
        simulated::seat().inspect(|seat| seat.leave());
        self.launcher.as_ref().map_or(Ok(()), |launcher| launcher.finalize().map_err(failed))
    }

    fn wait_for_all(&self) -> Result<()> {
        if let Some(seat) = simulated::seat() {
            seat.finish(self.world.runtime());
            return Ok(());
        }
        let Some(launcher) = &self.launcher else { return Ok(()) };
        launcher.barrier_enter().map_err(failed)?;
        while !self.world.runtime().await_fd(launcher.fd(), Awaited::Launcher) {}
        launcher.barrier_leave().map_err(failed)
    }

    /// Call this before reporting a fatal error. If a peer was lost, it first gives the launcher time
    /// to end the job, so that the user reads the first cause and not every rank's echo of it.
    pub fn await_first_cause(&self) {
        if LOSS.is_completed() {
            std::thread::sleep(std::time::Duration::from_secs(1));
        }
    }

    /// Ends the whole job, with `code` as its exit status.
    pub fn abort(&self, code: i32) -> ! {
        let _ = std::io::Write::flush(&mut std::io::stdout());
        exit::flush_streams();
        end_job(self.launcher.as_deref().filter(|_| !self.has_left.load(Relaxed)), code)
    }
}

fn end_job(launcher: Option<&Client>, code: i32) -> ! {
    observe::flush_trace();
    if let Some(launcher) = launcher {
        launcher.abort(code);
    }
    exit::at_once(code)
}
