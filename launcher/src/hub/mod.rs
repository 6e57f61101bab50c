//! The hub: mpiexec's own loop, which joins the agents to each other and to the user.

mod console;
mod files;
mod input;
mod sink;
mod verdict;

use std::io::ErrorKind;
use std::ops::Range;
use std::os::fd::AsFd;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use libc::{SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP, SIGTTIN, SIGUSR1, SIGUSR2};

use crate::Failure;
use crate::diagnosis::{Action, Diagnosis};
use crate::link::{Down, Ending, Stream, Up, WINDOW, Waiter};
use crate::plan::{Briefs, Plan};
use crate::signals::{self, Signals};
use crate::simulation::Simulation;
use crate::tree::{Branches, Heard, Node, Way};
pub use console::Console;
use files::Files;
use input::Input;

/// How long to wait for the first cause, after a rank that had lost a peer has failed.
const ECHO_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// No rank starts until every agent has greeted.
    Gathering,
    Running,
    /// The job has failed, and is to be stopped at this time.
    Failing(Instant),
    /// The ranks were passed a signal, and are to be killed at this time.
    Interrupted {
        signal: i32,
        deadline: Instant,
        is_caught: bool,
    },
    /// The agents were told to stop.
    Stopping,
}

struct Hub<'a, 'c> {
    plan: &'a Plan,
    console: &'c mut Console<'a>,
    files: Files<'a>,
    input: Input,
    briefs: Briefs<'a>,
    /// The root of the tree, and the agents right below it.
    node: Node,
    branches: Branches,
    signals: Option<Signals>,
    phase: Phase,
    /// The first one.
    failure: Option<Failure>,
    /// The first of a rank that had lost a peer. It counts only if no other comes in time.
    echo: Option<Failure>,
    time_limit: Option<Instant>,
    /// When the user's first signal came.
    interrupted: Option<Instant>,
    /// Whether any rank is in a PMI barrier or a meeting.
    barrier_entered: bool,
    /// The first rank whose end did not end the job.
    first_exit: Option<usize>,
    /// Whether any ever was.
    uses_mpi: bool,
    diagnosis: Diagnosis<'a>,
    simulation: Option<Simulation>,
}

/// Runs the job to its end, and returns mpiexec's exit status.
pub fn run<'a>(plan: &'a Plan, console: &mut Console<'a>) -> u8 {
    let mut hub = Hub {
        plan,
        console,
        files: Files::new(plan),
        input: Input::default(),
        briefs: Briefs::new(plan),
        node: Node::default(),
        branches: Branches::default(),
        signals: None,
        phase: Phase::Gathering,
        failure: None,
        echo: None,
        time_limit: plan.line.time_limit.map(|limit| Instant::now() + limit),
        interrupted: None,
        barrier_entered: false,
        first_exit: None,
        uses_mpi: false,
        simulation: None,
        diagnosis: Diagnosis::new(plan),
    };
    in_turn(|| hub.open()).unwrap_or_else(|failure| hub.fail(failure, Duration::ZERO));
    while hub.branches.any_left() {
        hub.wait_and_serve();
        hub.keep_time();
        hub.flush();
    }
    hub.finish()
}

/// A program that captures jobs may have closed its streams, and may do so from several threads.
fn in_turn<T>(open_descriptors: impl FnOnce() -> T) -> T {
    static OPENING: Mutex<()> = Mutex::new(());
    let _turn = OPENING.lock();
    shrimpi_core::above_streams(open_descriptors)
}

impl Hub<'_, '_> {
    fn open(&mut self) -> Result<(), Failure> {
        if self.console.sink.is_live() {
            // With SIGTTIN blocked, reading the terminal from the background fails and does not stop us.
            let mut caught = vec![SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGTTIN];
            caught.extend((!signals::is_ignored(SIGHUP)).then_some(SIGHUP));
            let signals = Signals::catch(&caught);
            self.signals =
                Some(signals.map_err(|error| Failure::new(1, format!("cannot catch signals: {error}")))?);
        }
        self.plan.notes.iter().for_each(|note| self.console.say(note));
        self.diagnosis.open()?;
        crate::allow_descriptors(
            3 * self.plan.hosts.len() + self.plan.line.model.host_of.len() + files::MOST_OPEN + 64,
        );
        self.files.create()?;
        self.briefs.ranges().into_iter().try_for_each(|hosts| self.open_branch(hosts))?;
        let simulation = self.plan.socket.as_ref().map(|name| Simulation::start(&self.plan.line.model, name));
        self.simulation =
            simulation.transpose().map_err(|error| Failure::new(1, format!("cannot simulate: {error}")))?;
        self.node.hear(Way::Here, Up::Ready);
        Ok(())
    }

    fn open_branch(&mut self, hosts: Range<usize>) -> Result<(), Failure> {
        let is_local = self.plan.hosts[hosts.start].is_local;
        self.branches.open(&mut self.node, self.briefs.of(hosts), is_local)
    }

    /// Starts each of `hosts` itself: where one agent cannot start another, the next is unlikely to.
    fn take_back(&mut self, hosts: Range<usize>, cause: &str) {
        if self.phase != Phase::Gathering {
            return;
        }
        if self.plan.has_on("SHRIMPI_DEBUG") {
            self.console.say(&format!("starts {} of the hosts itself, since an agent {cause}", hosts.len()));
        }
        let mut known = hosts.start..hosts.end.min(self.plan.hosts.len());
        let opened = in_turn(|| known.try_for_each(|host| self.open_branch(host..host + 1)));
        opened.unwrap_or_else(|failure| self.fail(failure, Duration::ZERO));
    }

    /// Shows the rest of the output, and then the failure, where the user will look for it.
    fn finish(mut self) -> u8 {
        (self.input, self.time_limit, self.phase) = (Input::default(), None, Phase::Running);
        self.interrupted = self.interrupted.map(|_| Instant::now());
        self.failure = self
            .diagnosis
            .verdict
            .take()
            .or(self.failure.take())
            .or(self.echo.take())
            .or(self.files.finish().err());
        self.console.show(Instant::now(), true);
        if let Some(simulation) = self.simulation.as_ref().filter(|_| self.failure.is_none() && self.uses_mpi)
        {
            self.console.say(&simulation.summary(&self.plan.line.model));
        }
        match self.diagnosis.finish() {
            Some(Ok(summary)) => self.console.say(&summary),
            Some(Err(failure)) => self.failure = self.failure.take().or(Some(failure)),
            None => {}
        }
        self.flush();
        self.wait_for_reader();
        if let Some(failure) = self.failure.as_ref().filter(|failure| !failure.message.is_empty()) {
            self.console.say(&failure.message);
            self.flush();
            self.wait_for_reader();
        }
        self.failure.map_or(0, |failure| failure.status)
    }

    fn wait_for_reader(&mut self) {
        while self.console.sink.backlog() > 0
            && self.interrupted.is_none_or(|at| at.elapsed() < Branches::STOP_TIME)
        {
            self.wait_and_serve();
            self.flush();
        }
    }

    fn wait_and_serve(&mut self) {
        let mut waiter = Waiter::default();
        if let Phase::Failing(deadline) | Phase::Interrupted { deadline, .. } = self.phase {
            waiter.wake_at(Some(deadline));
        }
        waiter.wake_at(self.time_limit);
        waiter.wake_at(self.diagnosis.deadline().filter(|_| self.branches.any_left()));
        waiter.wake_at(
            self.interrupted.filter(|_| !self.branches.any_left()).map(|at| at + Branches::STOP_TIME),
        );
        waiter.wake_at(self.console.deadline());
        self.console.sink.watch(&mut waiter);
        let signals = self.signals.as_ref().map(|signals| waiter.readable(signals.as_fd()));
        let input = self.input.watch(&mut waiter);
        let tickets = self.branches.watch(&mut waiter);
        let ready = waiter.wait();
        let is_ready = |ticket: Option<usize>| ticket.is_some_and(|ticket| ready[ticket]);

        while let Some(signal) = self.signals.as_ref().filter(|_| is_ready(signals)).and_then(Signals::take) {
            self.take_signal(signal);
        }
        if is_ready(input) {
            self.input.read(&mut self.node);
        }
        for (branch, tickets) in tickets.into_iter().enumerate() {
            match self.branches.receive(branch, tickets.map(is_ready)) {
                // One at a time, so that hosts are taken back before the tree counts as ready.
                Heard::Messages(messages) => messages.into_iter().for_each(|message| {
                    self.node.hear(Way::Branch(branch), message);
                    std::mem::take(&mut self.node.up).into_iter().for_each(|message| self.hear(message));
                }),
                Heard::NotStarted(failure) | Heard::Lost(failure) => self.fail(failure, Duration::ZERO),
            }
        }
    }

    /// Acts on what the whole tree says.
    fn hear(&mut self, message: Up) {
        match message {
            Up::Ready if self.phase == Phase::Gathering => self.start(),
            Up::Unreachable { hosts, cause } => self.take_back(hosts, &cause),
            Up::Output { rank, stream, bytes } => self.output(rank, stream, &bytes),
            Up::Note { rank, bytes } => self.diagnose(|diagnosis| diagnosis.hear(rank, &bytes)),
            Up::Fed { host, wants_more } => self.input.fed(host, wants_more),
            Up::Put { key, value } => self.broadcast(&Down::Put { key, value }),
            Up::Waiting => self.barrier_entered = true,
            Up::Arrived { sum } => {
                (self.barrier_entered, self.uses_mpi) = (false, true);
                self.broadcast(&Down::Release { sum: sum.conclude() });
            }
            Up::Ended { rank, ending, lost_peer } => self.ended(rank, ending, lost_peer),
            Up::Say { .. } if self.plan.line.is_quiet && !self.plan.pinning.reports => {}
            Up::Say { message } => self.console.say(&message),
            Up::Failed { status, message } => self.fail(Failure::new(status, message), Duration::ZERO),
            Up::Interrupted { signal } => self.interrupt(signal),
            Up::Caught => self.grant_time(),
            Up::Ready | Up::Beat | Up::Done | Up::Ask { .. } | Up::Record { .. } => {}
        }
        if let Some(rank) = self.first_exit.filter(|_| self.barrier_entered && self.phase == Phase::Running) {
            self.fail(verdict::deserted(&self.plan.describe(rank)), Duration::ZERO);
        }
    }

    fn output(&mut self, rank: usize, stream: Stream, bytes: &[u8]) {
        let shown_on = if self.plan.line.output.merges { Stream::Out } else { stream };
        if self.files.push(rank, stream, bytes).map_err(|failure| self.fail(failure, Duration::ZERO))
            != Ok(false)
        {
            self.console.push(rank, shown_on, bytes, Instant::now());
        }
    }

    fn diagnose(&mut self, step: impl FnOnce(&mut Diagnosis<'_>) -> Option<Action>) {
        match step(&mut self.diagnosis) {
            Some(Action::Ask(bytes)) => self.broadcast(&Down::Note { bytes }),
            Some(Action::Say(message)) => self.console.say(&message),
            Some(Action::Fail(failure)) => self.fail(failure, Duration::ZERO),
            None => {}
        }
    }

    fn ended(&mut self, rank: usize, ending: Ending, lost_peer: bool) {
        match verdict::judge(&self.plan.describe(rank), ending) {
            Some(_) if matches!(self.phase, Phase::Interrupted { .. }) => self.blame_the_signal(),
            Some((failure, Some(delay))) if lost_peer => {
                self.echo.get_or_insert(failure);
                self.stop_within(delay.max(ECHO_TIME));
            }
            Some((failure, Some(delay))) => self.fail(failure, delay),
            judged => {
                let kept = if lost_peer { &mut self.echo } else { &mut self.failure };
                *kept = kept.take().or(judged.map(|(failure, _)| failure));
                self.first_exit = self.first_exit.or(Some(rank));
            }
        }
    }

    /// Passes on a request to end. Ranks that catch it may still end well.
    fn interrupt(&mut self, signal: i32) {
        match self.phase {
            Phase::Running => {
                let deadline = Instant::now() + crate::agent::GRACE;
                self.phase = Phase::Interrupted { signal, deadline, is_caught: false };
                self.broadcast(&Down::Interrupt { signal });
            }
            Phase::Interrupted { .. } => {}
            _ => {
                self.failure.get_or_insert(verdict::interrupted(signal));
                self.stop(signal);
            }
        }
    }

    fn grant_time(&mut self) {
        if let Phase::Interrupted { signal, is_caught: false, .. } = self.phase {
            let (grace, name) = (self.plan.grace, signals::describe(signal));
            self.phase = Phase::Interrupted { signal, deadline: Instant::now() + grace, is_caught: true };
            self.console.say(&format!(
                "the ranks catch {name}, and have {} s to end (SHRIMPI_GRACE); a second signal ends them at once",
                grace.as_secs()
            ));
        }
    }

    fn blame_the_signal(&mut self) {
        if let Phase::Interrupted { signal, .. } = self.phase {
            self.failure.get_or_insert(verdict::interrupted(signal));
        }
    }

    fn take_signal(&mut self, signal: i32) {
        match signal {
            SIGTTIN => {}
            SIGUSR1 => {
                self.diagnose(|diagnosis| diagnosis.take_snapshot());
                self.broadcast(&Down::Signal { signal });
            }
            SIGUSR2 => self.broadcast(&Down::Signal { signal }),
            SIGTSTP => {
                self.broadcast(&Down::Signal { signal: SIGSTOP });
                self.flush();
                let _ =
                    rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::STOP);
                self.broadcast(&Down::Signal { signal: SIGCONT });
            }
            // `timeout` sends its signal twice, so only a later one means impatience.
            _ if self.interrupted.is_some_and(|at| at.elapsed().as_millis() > 100) => self.stop(SIGKILL),
            _ if self.interrupted.is_some() => {}
            // The parent may have ended because of a rank here, whose end is yet to be heard of.
            SIGTERM if std::env::var_os(crate::spawning::SPAWNER).is_some() => {
                self.echo.get_or_insert(Failure::new(143, "ended a spawned job along with its parent"));
                self.stop_within(ECHO_TIME);
            }
            _ => {
                self.interrupted = Some(Instant::now());
                self.interrupt(signal);
            }
        }
    }

    fn keep_time(&mut self) {
        let now = Instant::now();
        if self.time_limit.take_if(|limit| *limit <= now).is_some() {
            let seconds = self.plan.line.time_limit.unwrap_or_default().as_secs();
            let failure = Failure::new(124, format!("the job reached its time limit of {seconds} s"));
            if self.uses_mpi && self.phase == Phase::Running {
                self.diagnose(|diagnosis| diagnosis.end_with_snapshot(failure));
            } else {
                self.fail(failure, Duration::ZERO);
            }
        }
        if self.diagnosis.deadline().is_some_and(|deadline| deadline <= now) {
            self.diagnose(|diagnosis| diagnosis.show_snapshot());
        }
        if matches!(self.phase, Phase::Failing(deadline) if deadline <= now) {
            self.stop(SIGTERM);
        }
        if matches!(self.phase, Phase::Interrupted { deadline, .. } if deadline <= now) {
            self.stop(SIGKILL);
        }
        self.console.show(now, false);
    }

    fn start(&mut self) {
        self.phase = Phase::Running;
        self.broadcast(&Down::Start);
        // MPICH's own library looks for it.
        if let Some(value) = self.plan.process_mapping() {
            self.broadcast(&Down::Put { key: "PMI_process_mapping".into(), value });
        }
        self.input = Input::new(self.plan);
        if !self.console.sink.is_live() {
            self.input.pass_on(Vec::new(), &mut self.node);
        }
    }

    fn flush(&mut self) {
        match self.console.sink.flush() {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                self.fail(Failure::new(141, ""), Duration::ZERO)
            }
            Err(error) => {
                self.fail(Failure::new(1, format!("cannot write the job's output: {error}")), Duration::ZERO)
            }
        }
        self.branches.flush(&mut self.node, self.console.sink.backlog() < WINDOW);
    }

    /// Keeps `failure` if it is the first, and stops the job within `delay`.
    fn fail(&mut self, failure: Failure, delay: Duration) {
        self.failure.get_or_insert(failure);
        self.stop_within(delay);
    }

    fn stop_within(&mut self, delay: Duration) {
        let deadline = Instant::now() + delay;
        match self.phase {
            Phase::Stopping | Phase::Interrupted { .. } => {}
            _ if delay.is_zero() => self.stop(SIGTERM),
            Phase::Failing(earlier) => self.phase = Phase::Failing(earlier.min(deadline)),
            Phase::Gathering | Phase::Running => self.phase = Phase::Failing(deadline),
        }
    }

    fn stop(&mut self, signal: i32) {
        self.blame_the_signal();
        self.failure = self.failure.take().or(self.echo.take());
        self.phase = Phase::Stopping;
        self.broadcast(&Down::Stop { signal });
        self.branches.stop();
    }

    fn broadcast(&mut self, message: &Down) {
        self.node.obey(message);
    }
}
