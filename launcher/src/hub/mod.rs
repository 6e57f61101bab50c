//! The hub: mpiexec's own loop, which joins the agents to each other and to the user.

mod console;
mod files;
mod input;
mod sink;

use std::io::ErrorKind;
use std::ops::Range;
use std::os::fd::AsFd;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use libc::{SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP, SIGTTIN, SIGUSR1, SIGUSR2};
use nix::sys::signalfd::SignalFd;
use rustix::process::{Signal, getpid, kill_process};

use crate::diagnosis::{Action, Diagnosis, Trace};
use crate::link::{Down, Fault, Stream, Up, WINDOW, Waiter};
use crate::meeting::spawning::SPAWNER;
use crate::plan::Plan;
use crate::signals;
use crate::simulation::Simulation;
use crate::tree::{Branches, Origin, Way};
use crate::{Captured, Failure};
use console::Console;
use files::Files;
use input::Input;
pub use sink::Sink;

/// How long the other ranks run on after a failure. When all of them meet the same fault, the one
/// that explains it is often not the first to exit.
const LAST_WORDS: Duration = Duration::from_millis(200);
/// How long to wait for the first cause, after a rank that had lost a peer has failed.
const ECHO_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    /// No rank starts until every agent has greeted.
    #[default]
    Gathering,
    Running,
    /// The job has failed, and is about to be stopped.
    Failing,
    /// The ranks were passed this signal, and are about to be killed.
    Interrupted(i32),
    /// The agents were told to stop.
    Stopping,
}

struct Hub<'a> {
    plan: &'a Plan,
    console: Console<'a>,
    files: Files<'a>,
    input: Input,
    /// The root of the tree, and the agents right below it.
    branches: Branches,
    signals: Option<SignalFd>,
    diagnosis: Diagnosis,
    simulation: Option<Simulation>,
    job: Course,
}

/// How the job is going.
#[derive(Default)]
struct Course {
    phase: Phase,
    /// When a job that is failing or interrupted is to be stopped.
    deadline: Option<Instant>,
    /// The first one.
    failure: Option<Failure>,
    /// The first of a rank that had lost a peer. It counts only if no other comes in time.
    echo: Option<Failure>,
    time_limit: Option<Instant>,
    /// When the user's first signal came.
    interrupted: Option<Instant>,
    /// Whether a rank has caught it.
    is_caught: bool,
    /// Whether any rank is in a PMI barrier or a meeting.
    barrier_entered: bool,
    /// Whether any ever was.
    uses_mpi: bool,
    /// The first rank whose end did not end the job.
    first_exit: Option<usize>,
}

/// Runs the job to its end. Returns mpiexec's exit status, and the output if `sink` keeps it.
pub fn run(plan: &Plan, sink: Sink) -> Captured {
    let console = Console::new(sink, |rank| plan.prefix(rank), plan.size());
    let job = Course { time_limit: plan.line.time_limit.map(|it| Instant::now() + it), ..Course::default() };
    let files = Files::new(plan);
    let (input, branches, signals, diagnosis, simulation) = Default::default();
    let mut hub = Hub { plan, console, files, input, branches, signals, diagnosis, simulation, job };
    in_turn(|| hub.open()).unwrap_or_else(|failure| hub.fail(failure));
    while hub.branches.any_left() {
        hub.wait_and_serve();
        hub.keep_time();
        hub.flush();
    }
    let status = hub.finish();
    let [stdout, stderr] = hub.console.sink.captured.unwrap_or_default();
    Captured { status, stdout, stderr }
}

/// A program that captures jobs may have closed its streams, and may do so from several threads.
fn in_turn<T>(open_descriptors: impl FnOnce() -> T) -> T {
    static OPENING: Mutex<()> = Mutex::new(());
    let _turn = OPENING.lock();
    shrimpi_core::above_streams(open_descriptors)
}

impl Hub<'_> {
    fn open(&mut self) -> Result<(), Failure> {
        if self.console.sink.is_live() {
            // With SIGTTIN blocked, reading the terminal from the background fails and does not stop us.
            let mut caught = vec![SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGTTIN];
            // `nohup` has it ignored.
            caught.extend((shrimpi_core::action_of(SIGHUP).sa_sigaction != libc::SIG_IGN).then_some(SIGHUP));
            let signals = signals::catch(&caught);
            self.signals = Some(signals.map_err(|error| failure!(1, "cannot catch signals: {error}"))?);
        }
        self.plan.notes.iter().for_each(|note| self.console.say(note));
        self.diagnosis = Diagnosis::new(self.plan)?;
        let sockets = 3 * self.plan.hosts.len() + self.plan.line.model.host_of.len();
        // Running out is reported where it happens.
        let _ = rlimit::increase_nofile_limit((sockets + files::MOST_OPEN + 64) as u64);
        self.files.create()?;
        self.plan.branches().into_iter().try_for_each(|hosts| self.open_branch(hosts))?;
        self.simulation = Simulation::start(self.plan).map_err(|it| failure!(1, "cannot simulate: {it}"))?;
        Ok(())
    }

    fn open_branch(&mut self, hosts: Range<usize>) -> Result<(), Failure> {
        let origin = if self.plan.hosts[hosts.start].is_local { Origin::Fork } else { Origin::Hub };
        self.branches.open(self.plan.brief(hosts), origin)
    }

    /// Starts each of `hosts` itself: where one agent cannot start another, the next is unlikely to.
    fn take_back(&mut self, hosts: Range<usize>, cause: &str) {
        if self.job.phase != Phase::Gathering {
            return;
        }
        if self.plan.has_on("SHRIMPI_DEBUG") {
            self.console.say(&format!("starts {} of the hosts itself, since an agent {cause}", hosts.len()));
        }
        let mut known = hosts.start..hosts.end.min(self.plan.hosts.len());
        let opened = in_turn(|| known.try_for_each(|host| self.open_branch(host..host + 1)));
        opened.unwrap_or_else(|failure| self.fail(failure));
    }

    /// Shows the rest of the output, and then the failure, where the user will look for it.
    fn finish(&mut self) -> u8 {
        let job = &mut self.job;
        (self.input, job.time_limit, job.deadline, job.phase) =
            (Input::default(), None, None, Phase::Running);
        job.interrupted = job.interrupted.map(|_| Instant::now());
        let first = self.diagnosis.verdict.take().or(job.failure.take()).or(job.echo.take());
        job.failure = first.or(self.files.finish().err());
        self.console.show(Instant::now(), true);
        if let Some(simulation) = self.simulation.as_ref().filter(|_| job.failure.is_none() && job.uses_mpi) {
            self.console.say(&simulation.summary(&self.plan.line.model));
        }
        match self.diagnosis.trace.take().map(Trace::finish) {
            Some(Ok(summary)) => self.console.say(&summary),
            Some(Err(message)) => _ = job.failure.get_or_insert(Failure { status: 1, message }),
            None => {}
        }
        self.wait_for_reader();
        if let Some(failure) = self.job.failure.as_ref().filter(|failure| !failure.message.is_empty()) {
            self.console.say(&failure.message);
            self.wait_for_reader();
        }
        self.job.failure.as_ref().map_or(0, |failure| failure.status)
    }

    fn wait_for_reader(&mut self) {
        self.flush();
        while self.console.sink.backlog > 0
            && self.job.interrupted.is_none_or(|at| at.elapsed() < Branches::STOP_TIME)
        {
            self.wait_and_serve();
            self.flush();
        }
    }

    fn wait_and_serve(&mut self) {
        let mut waiter = Waiter::default();
        let impatience = self.job.interrupted.map(|at| at + Branches::STOP_TIME);
        waiter.wake_at(if self.branches.any_left() { self.diagnosis.deadline() } else { impatience });
        waiter.wake_at(self.job.deadline);
        waiter.wake_at(self.job.time_limit);
        waiter.wake_at(self.console.deadline());
        self.console.sink.watch(&mut waiter);
        self.signals.iter().for_each(|signals| waiter.readable(signals.as_fd()));
        let may_read = self.input.watch(&mut waiter);
        self.branches.watch(&mut waiter);
        let ready = waiter.wait();

        while let Some(signal) = self.signals.as_ref().filter(|it| ready.has(it)).and_then(signals::take) {
            self.take_signal(signal);
        }
        if may_read && ready.has(rustix::stdio::stdin()) {
            self.input.read(&mut self.branches.node);
        }
        for branch in 0..self.branches.contacts.len() {
            // One at a time, so that hosts are taken back before the tree counts as ready.
            for message in self.branches.contacts[branch].receive(&ready) {
                self.branches.node.hear(Way::Branch(branch), message);
                std::mem::take(&mut self.branches.node.up).into_iter().for_each(|message| self.hear(message));
            }
        }
    }

    /// Acts on what the whole tree says.
    fn hear(&mut self, message: Up) {
        match message {
            Up::Ready if self.job.phase == Phase::Gathering => self.start(),
            Up::Unreachable { hosts, cause } => self.take_back(hosts, &cause),
            Up::Output { rank, stream, bytes } => self.output(rank, stream, &bytes),
            Up::Note { rank, bytes } => self.diagnose(|diagnosis| diagnosis.hear(rank, &bytes)),
            Up::Fed { host, wants_more } => self.input.fed(host, wants_more),
            Up::Put { key, value } => self.broadcast(&Down::Put { key, value }),
            Up::Waiting => self.job.barrier_entered = true,
            Up::Arrived { sum } => {
                (self.job.barrier_entered, self.job.uses_mpi) = (false, true);
                self.broadcast(&Down::Release { sum: sum.conclude() });
            }
            Up::Ended { rank, fault: Some(fault) } => self.ended_badly(rank, fault),
            Up::Ended { rank, fault: None } => _ = self.job.first_exit.get_or_insert(rank),
            Up::Say { .. } if self.plan.line.is_quiet && !self.plan.job.pinning.reports => {}
            Up::Say { message } => self.console.say(&message),
            Up::Failed(failure) => self.fail(failure),
            Up::Interrupted { signal } => self.interrupt(signal),
            Up::Caught => self.grant_time(),
            Up::Ready | Up::Beat | Up::Done | Up::Ask { .. } | Up::Record { .. } => {}
        }
        if let Course { first_exit: Some(rank), barrier_entered: true, phase: Phase::Running, .. } = self.job
        {
            let who = self.plan.describe(rank);
            self.fail(failure!(1, "{who} exited while other ranks wait for it to call MPI_Init"));
        }
    }

    fn output(&mut self, rank: usize, stream: Stream, bytes: &[u8]) {
        let shown_on = if self.plan.line.output.merges { Stream::Out } else { stream };
        if self.files.push(rank, stream, bytes).map_err(|failure| self.fail(failure)) != Ok(false) {
            self.console.push(rank, shown_on, bytes, Instant::now());
        }
    }

    fn diagnose(&mut self, step: impl FnOnce(&mut Diagnosis) -> Option<Action>) {
        match step(&mut self.diagnosis) {
            Some(Action::Ask(bytes)) => self.broadcast(&Down::Note { bytes: bytes.into() }),
            Some(Action::Say(message)) => self.console.say(&message),
            Some(Action::Fail(failure)) => self.fail(failure),
            None => {}
        }
    }

    fn ended_badly(&mut self, rank: usize, Fault { status, what, has_finalized, lost_peer }: Fault) {
        if let Phase::Interrupted(signal) = self.job.phase {
            return self.blame(signal);
        }
        // Only eight bits reach the shell, and they must not turn a failure into a success.
        let status = if status != 0 && status as u8 == 0 { 1 } else { status as u8 };
        let kept = if lost_peer { &mut self.job.echo } else { &mut self.job.failure };
        kept.get_or_insert(failure!(status, "{} {what}", self.plan.describe(rank)));
        // After `MPI_Finalize` the others are left to finish: none can be waiting, and some are writing results.
        if has_finalized {
            self.job.first_exit.get_or_insert(rank);
        } else {
            self.stop_within(if lost_peer { ECHO_TIME } else { LAST_WORDS });
        }
    }

    /// Passes on a request to end. Ranks that catch it may still end well.
    fn interrupt(&mut self, signal: i32) {
        match self.job.phase {
            Phase::Running => {
                self.job.deadline = Some(Instant::now() + crate::agent::GRACE);
                self.job.phase = Phase::Interrupted(signal);
                self.broadcast(&Down::Interrupt { signal });
            }
            Phase::Interrupted(_) => {}
            _ => {
                self.blame(signal);
                self.stop(signal);
            }
        }
    }

    fn grant_time(&mut self) {
        if let (Phase::Interrupted(signal), false) = (self.job.phase, self.job.is_caught) {
            let (grace, name) = (self.plan.grace, signals::describe(signal));
            (self.job.deadline, self.job.is_caught) = (Some(Instant::now() + grace), true);
            self.console.say(&format!(
                "the ranks catch {name}, and have {} s to end (SHRIMPI_GRACE); a second signal ends them at once",
                grace.as_secs()
            ));
        }
    }

    /// The job has not ended well after mpiexec was sent `signal`.
    fn blame(&mut self, signal: i32) {
        let name = signals::describe(signal);
        self.job.failure.get_or_insert(failure!(128 + signal as u8, "ended the job on {name}"));
    }

    fn take_signal(&mut self, signal: i32) {
        match signal {
            SIGTTIN => {}
            SIGUSR1 => {
                self.diagnose(Diagnosis::take_snapshot);
                self.broadcast(&Down::Signal { signal });
            }
            SIGUSR2 => self.broadcast(&Down::Signal { signal }),
            SIGTSTP => {
                self.broadcast(&Down::Signal { signal: SIGSTOP });
                self.flush();
                let _ = kill_process(getpid(), Signal::STOP);
                self.broadcast(&Down::Signal { signal: SIGCONT });
            }
            // `timeout` sends its signal twice, so only a later one means impatience.
            _ if self.job.interrupted.is_some_and(|at| at.elapsed().as_millis() > 100) => self.stop(SIGKILL),
            _ if self.job.interrupted.is_some() => {}
            // The parent may have ended because of a rank here, whose end is yet to be heard of.
            SIGTERM if std::env::var_os(SPAWNER).is_some() => {
                self.job.echo.get_or_insert(failure!(143, "ended a spawned job along with its parent"));
                self.stop_within(ECHO_TIME);
            }
            _ => {
                self.job.interrupted = Some(Instant::now());
                self.interrupt(signal);
            }
        }
    }

    fn keep_time(&mut self) {
        let now = Instant::now();
        if self.job.time_limit.take_if(|limit| *limit <= now).is_some() {
            let seconds = self.plan.line.time_limit.unwrap_or_default().as_secs();
            let failure = failure!(124, "the job reached its time limit of {seconds} s");
            if self.job.uses_mpi && self.job.phase == Phase::Running {
                self.diagnosis.verdict = Some(failure);
                self.diagnose(Diagnosis::take_snapshot);
            } else {
                self.fail(failure);
            }
        }
        if self.diagnosis.deadline().is_some_and(|deadline| deadline <= now) {
            self.diagnose(Diagnosis::show_snapshot);
        }
        if self.job.deadline.is_some_and(|deadline| deadline <= now) {
            self.stop(if self.job.phase == Phase::Failing { SIGTERM } else { SIGKILL });
        }
        self.console.show(now, false);
    }

    fn start(&mut self) {
        self.job.phase = Phase::Running;
        self.broadcast(&Down::Start);
        // MPICH's own library looks for it.
        if let Some(value) = self.plan.process_mapping() {
            self.broadcast(&Down::Put { key: "PMI_process_mapping".into(), value });
        }
        self.input = Input::new(self.plan);
        if !self.console.sink.is_live() {
            self.input.pass_on(Vec::new(), &mut self.branches.node);
        }
    }

    fn flush(&mut self) {
        match self.console.sink.flush() {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::BrokenPipe => self.fail(failure!(141, "")),
            Err(error) => self.fail(failure!(1, "cannot write the job's output: {error}")),
        }
        self.branches.flush(self.console.sink.backlog < WINDOW);
    }

    /// Keeps `failure` if it is the first, and stops the job.
    fn fail(&mut self, failure: Failure) {
        self.job.failure.get_or_insert(failure);
        if !matches!(self.job.phase, Phase::Stopping | Phase::Interrupted(_)) {
            self.stop(SIGTERM);
        }
    }

    fn stop_within(&mut self, delay: Duration) {
        if !matches!(self.job.phase, Phase::Stopping | Phase::Interrupted(_)) {
            self.job.deadline = self.job.deadline.into_iter().chain([Instant::now() + delay]).min();
            self.job.phase = Phase::Failing;
        }
    }

    fn stop(&mut self, signal: i32) {
        if let Phase::Interrupted(cause) = self.job.phase {
            self.blame(cause);
        }
        self.job.failure = self.job.failure.take().or(self.job.echo.take());
        (self.job.phase, self.job.deadline) = (Phase::Stopping, None);
        self.broadcast(&Down::Stop { signal });
        self.branches.stop();
    }

    fn broadcast(&mut self, message: &Down) {
        self.branches.node.obey(message);
    }
}
