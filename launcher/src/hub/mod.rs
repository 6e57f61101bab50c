//! The hub: mpiexec's own loop, which joins the agents to each other and to the user.

mod console;
mod sink;
mod verdict;

use std::io::ErrorKind;
use std::ops::Range;
use std::os::fd::AsFd;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use libc::{SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP, SIGTTIN, SIGUSR1, SIGUSR2};
use rustix::io::Errno;

use crate::Failure;
use crate::diagnosis::{Action, Diagnosis};
use crate::link::{CHUNK, Down, Ending, Up, WINDOW, Waiter};
use crate::plan::{Briefs, Plan};
use crate::signals::{self, Signals};
use crate::tree::{Branches, Heard, Node, Way};
pub use console::Console;

/// How long to wait for the first cause, after a rank that had lost a peer has failed.
const ECHO_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// No rank starts until every agent has greeted.
    Gathering,
    Running,
    /// The job has failed, and is to be stopped at this time.
    Failing(Instant),
    /// The agents were told to stop.
    Stopping,
}

struct Hub<'a> {
    plan: &'a Plan,
    console: &'a mut Console,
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
    /// From when to read more input; `None` while rank 0 has some to take, and after its end.
    input_from: Option<Instant>,
    /// Whether any rank is in a PMI barrier or a meeting.
    barrier_entered: bool,
    /// The first rank that exited with no fault of its own.
    first_exit: Option<usize>,
    diagnosis: Diagnosis<'a>,
}

/// Runs the job to its end, and returns mpiexec's exit status.
pub fn run(plan: &Plan, console: &mut Console) -> u8 {
    let mut hub = Hub {
        plan,
        console,
        briefs: Briefs::new(plan),
        node: Node::default(),
        branches: Branches::default(),
        signals: None,
        phase: Phase::Gathering,
        failure: None,
        echo: None,
        time_limit: plan.line.time_limit.map(|limit| Instant::now() + limit),
        interrupted: None,
        input_from: None,
        barrier_entered: false,
        first_exit: None,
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

impl Hub<'_> {
    fn open(&mut self) -> Result<(), Failure> {
        if self.console.sink.is_live() {
            // With SIGTTIN blocked, reading the terminal from the background fails and does not stop us.
            let mut caught = vec![SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGTTIN];
            caught.extend((!signals::is_ignored(SIGHUP)).then_some(SIGHUP));
            let signals = Signals::catch(&caught);
            self.signals =
                Some(signals.map_err(|error| Failure::new(1, format!("cannot catch signals: {error}")))?);
        }
        self.diagnosis.open()?;
        crate::allow_descriptors(3 * self.plan.hosts.len() + 64);
        self.briefs.ranges().into_iter().try_for_each(|hosts| self.open_branch(hosts))?;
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
        if self.plan.is_verbose {
            self.console.say(&format!("starts {} of the hosts itself, since an agent {cause}", hosts.len()));
        }
        let mut known = hosts.start..hosts.end.min(self.plan.hosts.len());
        let opened = in_turn(|| known.try_for_each(|host| self.open_branch(host..host + 1)));
        opened.unwrap_or_else(|failure| self.fail(failure, Duration::ZERO));
    }

    /// Shows the rest of the output, and then the failure, where the user will look for it.
    fn finish(mut self) -> u8 {
        (self.input_from, self.time_limit, self.phase) = (None, None, Phase::Running);
        self.failure = self.failure.take().or(self.echo.take());
        self.console.show(Instant::now(), true);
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
        if let Phase::Failing(deadline) = self.phase {
            waiter.wake_at(Some(deadline));
        }
        waiter.wake_at(self.time_limit);
        waiter.wake_at(self.diagnosis.deadline().filter(|_| self.branches.any_left()));
        waiter.wake_at(self.interrupted.map(|at| at + Branches::STOP_TIME));
        waiter.wake_at(self.console.deadline());
        self.console.sink.watch(&mut waiter);
        let signals = self.signals.as_ref().map(|signals| waiter.readable(signals.as_fd()));
        let may_read = self.input_from.is_some_and(|from| from <= Instant::now());
        let input = may_read.then(|| waiter.readable(rustix::stdio::stdin()));
        waiter.wake_at(self.input_from.filter(|_| !may_read));
        let tickets = self.branches.watch(&mut waiter);
        let ready = waiter.wait();
        let is_ready = |ticket: Option<usize>| ticket.is_some_and(|ticket| ready[ticket]);

        while let Some(signal) = self.signals.as_ref().filter(|_| is_ready(signals)).and_then(Signals::take) {
            self.take_signal(signal);
        }
        if is_ready(input) {
            self.read_input();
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
            Up::Output { rank, stream, bytes } => self.console.push(rank, stream, &bytes, Instant::now()),
            Up::Note { rank, bytes } => self.diagnose(|diagnosis| diagnosis.hear(rank, &bytes)),
            Up::Fed => self.input_from = Some(Instant::now()),
            Up::Put { key, value } => self.broadcast(&Down::Put { key, value }),
            Up::Waiting => self.barrier_entered = true,
            Up::Arrived { sum } => {
                self.barrier_entered = false;
                self.broadcast(&Down::Release { sum: sum.conclude() });
            }
            Up::Ended { rank, ending, lost_peer } => self.ended(rank, ending, lost_peer),
            Up::Say { message } => self.console.say(&message),
            Up::Failed { status, message } => self.fail(Failure::new(status, message), Duration::ZERO),
            Up::Ready | Up::Beat | Up::Done | Up::Ask { .. } | Up::Record { .. } => {}
        }
        if let Some(rank) = self.first_exit.filter(|_| self.barrier_entered && self.failure.is_none()) {
            self.fail(verdict::deserted(&self.plan.describe(rank)), Duration::ZERO);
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
            Some((failure, delay)) if lost_peer => {
                self.echo.get_or_insert(failure);
                self.stop_within(delay.max(ECHO_TIME));
            }
            Some((failure, delay)) => self.fail(failure, delay),
            None => self.first_exit = self.first_exit.or(Some(rank)),
        }
    }

    fn take_signal(&mut self, signal: i32) {
        match signal {
            SIGTTIN => {}
            SIGUSR1 => self.diagnose(|diagnosis| diagnosis.take_snapshot()),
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
                let message = format!("ended the job on {}", signals::describe(signal));
                self.failure.get_or_insert(Failure::new(128 + signal as u8, message));
                self.stop(signal);
            }
        }
    }

    fn read_input(&mut self) {
        let mut bytes = vec![0; CHUNK];
        let count = match rustix::io::read(rustix::stdio::stdin(), &mut bytes) {
            Err(Errno::AGAIN | Errno::INTR) => return,
            // The input is meant for the terminal's foreground job. Look again when that may be us.
            Err(Errno::IO) => return self.input_from = Some(Instant::now() + Duration::from_millis(500)),
            count => count.unwrap_or(0),
        };
        bytes.truncate(count);
        self.input_from = None;
        self.feed_rank_0(bytes);
    }

    fn keep_time(&mut self) {
        let now = Instant::now();
        if self.time_limit.take_if(|limit| *limit <= now).is_some() {
            let seconds = self.plan.line.time_limit.unwrap_or_default().as_secs();
            self.fail(
                Failure::new(124, format!("the job reached its time limit of {seconds} s")),
                Duration::ZERO,
            );
        }
        if self.diagnosis.deadline().is_some_and(|deadline| deadline <= now) {
            self.diagnose(|diagnosis| diagnosis.show_snapshot());
        }
        if matches!(self.phase, Phase::Failing(deadline) if deadline <= now) {
            self.stop(SIGTERM);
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
        if self.console.sink.is_live() {
            self.input_from = Some(Instant::now());
        } else {
            self.feed_rank_0(Vec::new());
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
            Phase::Stopping => {}
            _ if delay.is_zero() => self.stop(SIGTERM),
            Phase::Failing(earlier) => self.phase = Phase::Failing(earlier.min(deadline)),
            Phase::Gathering | Phase::Running => self.phase = Phase::Failing(deadline),
        }
    }

    fn stop(&mut self, signal: i32) {
        self.failure = self.failure.take().or(self.echo.take());
        self.phase = Phase::Stopping;
        self.broadcast(&Down::Stop { signal });
        self.branches.stop();
    }

    fn broadcast(&mut self, message: &Down) {
        self.node.obey(message);
    }

    /// Its host is the first, and so heads the first branch.
    fn feed_rank_0(&mut self, bytes: Vec<u8>) {
        self.node.down.push((0, Down::Input { bytes }));
    }
}
