//! The hub: mpiexec's own loop, which joins the agents to each other and to the user.

mod console;
mod contact;
mod sink;
mod verdict;

use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use libc::{SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP, SIGTTIN, SIGUSR1, SIGUSR2};
use rustix::io::Errno;

use crate::Failure;
use crate::diagnosis::{Action, Diagnosis};
use crate::link::{CHUNK, Down, Ending, Up, WINDOW, Waiter};
use crate::plan::Plan;
use crate::signals::{self, Signals};
pub use console::Console;
use contact::Contact;

/// How long the agents have to report after they were told to stop.
const STOP_TIME: Duration = Duration::from_millis(3500);
/// How long to wait for the first cause, after a rank that had lost a peer has failed.
const ECHO_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// No rank starts until every agent has greeted.
    Gathering,
    Running,
    /// The job has failed, and is to be stopped at this time.
    Failing(Instant),
    /// The agents were told to stop, and are given up at this time.
    Stopping(Instant),
}

struct Hub<'a> {
    plan: &'a Plan,
    console: &'a mut Console,
    /// One for each host of the plan.
    contacts: Vec<Contact>,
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
    /// Whether any rank is in the PMI barrier, and how many hosts have all their ranks in it.
    barrier_entered: bool,
    hosts_in_barrier: usize,
    /// The first rank that exited with no fault of its own.
    first_exit: Option<usize>,
    diagnosis: Diagnosis<'a>,
}

/// Runs the job to its end, and returns mpiexec's exit status.
pub fn run(plan: &Plan, console: &mut Console) -> u8 {
    let mut hub = Hub {
        plan,
        console,
        contacts: Vec::new(),
        signals: None,
        phase: Phase::Gathering,
        failure: None,
        echo: None,
        time_limit: plan.line.time_limit.map(|limit| Instant::now() + limit),
        interrupted: None,
        input_from: None,
        barrier_entered: false,
        hosts_in_barrier: 0,
        first_exit: None,
        diagnosis: Diagnosis::new(plan),
    };
    // A program that captures jobs may have closed its streams, and may do so from several threads.
    static OPENING: Mutex<()> = Mutex::new(());
    let turn = OPENING.lock();
    let opened = shrimpi_core::above_streams(|| hub.open());
    drop(turn);
    opened.unwrap_or_else(|failure| hub.fail(failure, Duration::ZERO));
    while hub.contacts.iter().any(|contact| contact.channel.is_some()) {
        hub.wait_and_serve();
        hub.keep_time();
        hub.flush();
    }
    hub.finish()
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
        for host in &self.plan.hosts {
            self.contacts.push(Contact::open(self.plan, host)?);
        }
        Ok(())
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
        while self.console.sink.backlog() > 0 && self.interrupted.is_none_or(|at| at.elapsed() < STOP_TIME) {
            self.wait_and_serve();
            self.flush();
        }
    }

    fn wait_and_serve(&mut self) {
        let mut waiter = Waiter::default();
        if let Phase::Failing(deadline) | Phase::Stopping(deadline) = self.phase {
            waiter.wake_at(Some(deadline));
        }
        waiter.wake_at(self.time_limit);
        waiter.wake_at(self.diagnosis.deadline().filter(|_| self.contacts.iter().any(Contact::is_open)));
        waiter.wake_at(self.interrupted.map(|at| at + STOP_TIME));
        waiter.wake_at(self.console.deadline());
        self.console.sink.watch(&mut waiter);
        let signals = self.signals.as_ref().map(|signals| waiter.readable(signals.as_fd()));
        let may_read = self.input_from.is_some_and(|from| from <= Instant::now());
        let input = may_read.then(|| waiter.readable(rustix::stdio::stdin()));
        waiter.wake_at(self.input_from.filter(|_| !may_read));
        let tickets: Vec<_> = self.contacts.iter().map(|contact| contact.watch(&mut waiter)).collect();
        let ready = waiter.wait();
        let is_ready = |ticket: Option<usize>| ticket.is_some_and(|ticket| ready[ticket]);

        while let Some(signal) = self.signals.as_ref().filter(|_| is_ready(signals)).and_then(Signals::take) {
            self.take_signal(signal);
        }
        if is_ready(input) {
            self.read_input();
        }
        for (host, [channel, stderr]) in tickets.into_iter().enumerate() {
            if is_ready(stderr) {
                self.contacts[host].listen();
            }
            self.read_channel(host, is_ready(channel));
        }
    }

    fn read_channel(&mut self, host: usize, is_ready: bool) {
        let contact = &mut self.contacts[host];
        let Some(channel) = contact.channel.as_mut().filter(|channel| is_ready || channel.is_overdue())
        else {
            return;
        };
        match channel.receive() {
            Ok(messages) => messages.into_iter().for_each(|message| self.hear(host, message)),
            Err(_) if contact.done => drop(contact.close(Duration::from_secs(1))),
            Err(loss) => {
                let failure = contact.lose(loss, &self.plan.hosts[host], self.plan);
                self.fail(failure, Duration::ZERO);
            }
        }
    }

    fn hear(&mut self, host: usize, message: Up) {
        match message {
            Up::Beat => {}
            Up::Output { rank, stream, bytes } => {
                self.contacts[host].taken += bytes.len();
                self.console.push(rank, stream, &bytes, Instant::now());
            }
            Up::Note { rank, bytes } => {
                self.contacts[host].taken += bytes.len();
                self.diagnose(|diagnosis| diagnosis.hear(rank, &bytes));
            }
            Up::Fed => self.input_from = Some(Instant::now()),
            Up::Put { key, value } => self.broadcast(&Down::Put { key, value }),
            Up::Waiting => self.barrier_entered = true,
            Up::Barrier => {
                self.hosts_in_barrier += 1;
                if self.hosts_in_barrier == self.contacts.len() {
                    (self.barrier_entered, self.hosts_in_barrier) = (false, 0);
                    self.broadcast(&Down::Release);
                }
            }
            Up::Ended { rank, ending, lost_peer } => self.ended(rank, ending, lost_peer),
            Up::Say { message } => self.console.say(&message),
            Up::Failed { status, message } => self.fail(Failure::new(status, message), Duration::ZERO),
            Up::Done => self.contacts[host].done = true,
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
        self.send_to_rank(0, &Down::Input { bytes });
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
        match self.phase {
            Phase::Gathering if self.contacts.iter().all(Contact::is_open) => self.start(),
            Phase::Failing(deadline) if deadline <= now => self.stop(SIGTERM),
            Phase::Stopping(deadline) if deadline <= now => self.give_up(|_| true),
            _ => {}
        }
        self.console.show(now, false);
    }

    fn start(&mut self) {
        self.phase = Phase::Running;
        let mapping = self.plan.process_mapping();
        for (host, contact) in self.contacts.iter_mut().enumerate() {
            contact.send(&Down::Start { setup: self.plan.setup(host) });
            // MPICH's own library looks for it.
            if let Some(value) = mapping.clone() {
                contact.send(&Down::Put { key: "PMI_process_mapping".into(), value });
            }
        }
        if self.console.sink.is_live() {
            self.input_from = Some(Instant::now());
        } else {
            self.send_to_rank(0, &Down::Input { bytes: Vec::new() });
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
        for contact in &mut self.contacts {
            if contact.taken >= WINDOW / 4 && self.console.sink.backlog() < WINDOW {
                let bytes = std::mem::take(&mut contact.taken);
                contact.send(&Down::Taken { bytes });
            }
            contact.channel.iter_mut().for_each(|channel| channel.flush(&Down::Beat));
        }
    }

    /// Keeps `failure` if it is the first, and stops the job within `delay`.
    fn fail(&mut self, failure: Failure, delay: Duration) {
        self.failure.get_or_insert(failure);
        self.stop_within(delay);
    }

    fn stop_within(&mut self, delay: Duration) {
        let deadline = Instant::now() + delay;
        match self.phase {
            Phase::Stopping(_) => {}
            _ if delay.is_zero() => self.stop(SIGTERM),
            Phase::Failing(earlier) => self.phase = Phase::Failing(earlier.min(deadline)),
            Phase::Gathering | Phase::Running => self.phase = Phase::Failing(deadline),
        }
    }

    fn stop(&mut self, signal: i32) {
        self.failure = self.failure.take().or(self.echo.take());
        if !matches!(self.phase, Phase::Stopping(_)) {
            self.phase = Phase::Stopping(Instant::now() + STOP_TIME);
        }
        self.broadcast(&Down::Stop { signal });
        self.give_up(|contact| !contact.is_open());
    }

    fn give_up(&mut self, which: impl Fn(&Contact) -> bool) {
        for contact in self.contacts.iter_mut().filter(|contact| which(contact)) {
            contact.close(Duration::ZERO);
        }
    }

    fn broadcast(&mut self, message: &Down) {
        self.contacts.iter_mut().for_each(|contact| contact.send(message));
    }

    /// Sends `message` to the agent of `rank`.
    fn send_to_rank(&mut self, rank: usize, message: &Down) {
        self.contacts[self.plan.host_of[rank]].send(message);
    }
}
