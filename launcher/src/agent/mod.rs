//! The agent: starts the ranks of one host, serves them, and ends them. It also starts the agents
//! below it, and relays what they say.

mod desks;
mod guard;
mod input;
mod processes;
mod ranks;
mod spawn;

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::process::WaitOptions;

use crate::Failure;
use crate::link::{Channel, Down, Setup, Up, WINDOW, Waiter};
use crate::meeting::Sum;
use crate::signals::{self, Signals};
use crate::tree::{Branches, Brief, Heard, Node, Way};
pub use guard::{fork_local, serve_remotely};
use input::Input;
use ranks::Ranks;
use spawn::Spawner;

/// The first argument of an executable that is to be an agent.
pub const FLAG: &str = "--shrimpi-agent";

/// How long ranks have to end once they must, and how long a process that they left behind may go on
/// writing output.
pub const GRACE: Duration = Duration::from_millis(1500);

/// The signals that a scheduler sends to every process of a job, the ranks included.
const SCHEDULERS: [i32; 4] = [libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2, libc::SIGXCPU];

struct Agent {
    /// `None` once the parent is lost.
    channel: Option<Channel>,
    /// The channel's patience, set aside while mpiexec is suspended.
    shelved_patience: Option<Duration>,
    /// Bytes of output and notes that the parent has yet to take.
    in_flight: usize,
    node: Node,
    branches: Branches,
    signals: Signals,
    ranks: Ranks,
    /// Present from the brief until the start.
    setup: Option<Setup>,
    /// Present while there are ranks to start.
    spawner: Option<Spawner>,
    /// Whether the hub has said `Start` or `Stop`.
    begun: bool,
    input: Input,
    /// When to kill whatever is left.
    deadline: Option<Instant>,
    /// Whether that has been done.
    is_over: bool,
    /// Whether the job was told to end, so that it is no news if something has to be killed.
    is_ending: bool,
    /// Whether a process here has caught the signal for that. It gets its time even if its rank was a
    /// script that has died of it.
    is_patient: bool,
}

impl Agent {
    fn new(channel: Channel) -> io::Result<Self> {
        Ok(Self {
            channel: Some(channel),
            shelved_patience: None,
            in_flight: 0,
            node: Node::default(),
            branches: Branches::default(),
            signals: Signals::catch(
                &[&[libc::SIGCHLD, libc::SIGINT, libc::SIGHUP][..], &SCHEDULERS].concat(),
            )?,
            ranks: Ranks::new()?,
            setup: None,
            spawner: None,
            begun: false,
            input: Input::default(),
            deadline: None,
            is_over: false,
            is_ending: false,
            is_patient: false,
        })
    }

    fn run(mut self) {
        while self.has_ranks() || self.branches.any_left() {
            if self.begun
                && self.spawner.is_none()
                && !self.ranks.any_alive()
                && !self.is_over
                && !self.is_patient
            {
                self.deadline.get_or_insert_with(|| Instant::now() + GRACE);
            }
            if self.deadline.take_if(|deadline| *deadline <= Instant::now()).is_some() {
                self.ranks.kill();
                self.is_over = true;
            }
            self.ranks.news.extend(self.spawner.is_none().then(|| self.input.feed()).flatten());
            self.report();
            if self.has_ranks() || self.branches.any_left() {
                self.wait_and_serve();
            }
            // A few at a time, so that the first ranks are served and the hub hears from us meanwhile.
            for _ in 0..16 {
                self.start_next_rank().unwrap_or_else(|failure| self.fail(failure));
            }
        }
        // Only now, as the remote shells and whatever they need are descendants too.
        let mut left = guard::kill_descendants();
        self.ranks.drain_all();
        if !left.is_empty() && !self.is_ending {
            left.sort();
            left.dedup();
            let (names, host) = (left.join(", ").escape_debug().to_string(), &self.ranks.host);
            let message =
                format!("killed {names} on {host}, which a rank left running; have it `wait` for that");
            self.ranks.news.push(Up::Say { message });
        }
        self.report();
        self.node.up.push(Up::Done);
        self.deadline = None;
        while self.report() {
            self.wait_and_serve();
        }
    }

    /// Whether this host's ranks may yet start, run or write.
    fn has_ranks(&self) -> bool {
        let runs = self.spawner.is_some() || self.ranks.any_alive() || self.ranks.any_stream_open();
        !self.begun || runs && !self.is_over
    }

    /// Whether to take more output, from the ranks and from the branches.
    fn has_room(&self) -> bool {
        self.in_flight < WINDOW || self.channel.is_none()
    }

    /// Sends the news in every direction, and returns whether some for the parent has to wait for room.
    fn report(&mut self) -> bool {
        if let Some(office) = &mut self.node.office {
            self.ranks.barrier_entries.drain(..).for_each(|local| office.enter_barrier(local));
            if office.is_full() {
                let puts = self.ranks.server.take_news().into_iter();
                self.ranks.news.extend(puts.map(|(key, value)| Up::Put { key, value }));
            }
        }
        self.ranks.news.drain(..).for_each(|message| self.node.hear(Way::Here, message));
        self.node.attend_to_office();
        self.node.office.iter_mut().for_each(|office| self.ranks.desks.reply(office));
        for message in self.node.up.drain(..) {
            self.in_flight += message.weight();
            self.channel.iter_mut().for_each(|channel| channel.send(&message));
        }
        let has_room = self.has_room();
        self.branches.flush(&mut self.node, has_room);
        let Some(channel) = &mut self.channel else { return false };
        channel.flush(&Up::Beat);
        !channel.is_flushed()
    }

    fn wait_and_serve(&mut self) {
        let mut waiter = Waiter::default();
        waiter.wake_at(if self.spawner.is_some() { Some(Instant::now()) } else { self.deadline });
        let signals = waiter.readable(self.signals.as_fd());
        let requests = waiter.readable(self.ranks.requests.as_fd());
        let desks = waiter.readable(self.ranks.desks.events.as_fd());
        let branches = self.branches.watch(&mut waiter);
        let outputs = self.has_room().then(|| waiter.readable(self.ranks.outputs.as_fd()));
        let parent = self.channel.as_ref().map(|channel| channel.watch(&mut waiter));
        self.input.watch(&mut waiter);
        let ready = waiter.wait();

        if outputs.is_some_and(|ticket| ready[ticket]) {
            self.ranks.serve(true);
        }
        if ready[requests] {
            self.ranks.serve(false);
        }
        if let Some(office) = self.node.office.as_mut().filter(|_| ready[desks]) {
            self.ranks.desks.serve(office);
        }
        for (branch, tickets) in branches.into_iter().enumerate() {
            self.hear(branch, tickets.map(|ticket| ticket.is_some_and(|ticket| ready[ticket])));
        }
        if ready[signals] {
            self.take_signals();
        }
        if let Some((channel, ticket)) = self.channel.as_mut().zip(parent)
            && (ready[ticket] || channel.is_overdue())
        {
            match channel.receive() {
                Ok(orders) => orders.into_iter().for_each(|order| self.obey(order)),
                Err(_) => {
                    self.channel = None;
                    self.obey(Down::Stop { signal: libc::SIGTERM });
                }
            }
        }
    }

    fn hear(&mut self, branch: usize, ready: [bool; 2]) {
        match self.branches.receive(branch, ready) {
            Heard::Messages(all) => all.into_iter().for_each(|it| self.node.hear(Way::Branch(branch), it)),
            Heard::NotStarted(failure) => self.node.give_back(branch, failure.message),
            Heard::Lost(Failure { status, message }) => self.node.up.push(Up::Failed { status, message }),
        }
    }

    fn take_signals(&mut self) {
        while let Some(signal) = self.signals.take() {
            if signal == libc::SIGTERM && self.channel.is_some() {
                self.ranks.news.push(Up::Interrupted { signal });
            } else if matches!(signal, libc::SIGTERM | libc::SIGINT | libc::SIGHUP) {
                let (host, cause) = (&self.ranks.host, signals::describe(signal));
                self.fail(Failure::new(128 + signal as u8, format!("the agent on {host} got {cause}")));
            }
        }
        while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) {
            self.ranks.reaped(pid, status);
            self.branches.reaped(pid, status);
        }
    }

    fn obey(&mut self, order: Down) {
        self.node.obey(&order);
        match order {
            Down::Release { sum: Sum::Barrier } => self.ranks.release(),
            Down::Brief { brief } => self.branch_out(&brief),
            Down::Start => self.start().unwrap_or_else(|failure| self.fail(failure)),
            Down::Input { host, bytes } if self.node.office.as_ref().is_some_and(|it| it.host == host) => {
                self.input.take(host, bytes)
            }
            Down::Taken { bytes } => self.in_flight = self.in_flight.saturating_sub(bytes),
            Down::Put { key, value } => {
                if let Err(error) = self.ranks.server.learn(vec![(key, value)]) {
                    self.fail(Failure::new(1, error.to_string()));
                }
            }
            Down::Note { bytes } => self.ranks.note(&bytes),
            Down::Signal { signal: libc::SIGUSR1 } => {
                let catching = self.ranks.catching(libc::SIGUSR1).into_iter();
                catching
                    .for_each(|pid| _ = rustix::process::kill_process(pid, rustix::process::Signal::USR1));
            }
            Down::Interrupt { signal } => {
                self.is_patient = !self.ranks.catching(signal).is_empty();
                self.ranks.news.extend(self.is_patient.then_some(Up::Caught));
                self.ask_to_end(signal);
            }
            Down::Signal { signal } => {
                self.ranks.signal(signal);
                // A suspended mpiexec sends no heartbeat.
                if let (libc::SIGSTOP | libc::SIGCONT, Some(channel)) = (signal, &mut self.channel) {
                    std::mem::swap(&mut channel.patience, &mut self.shelved_patience);
                }
            }
            Down::Stop { signal } => {
                self.stop(signal);
                self.branches.stop();
            }
            Down::Beat
            | Down::Release { .. }
            | Down::Ask { .. }
            | Down::Record { .. }
            | Down::Input { .. } => {}
        }
    }

    /// Starts the agents below this one.
    fn branch_out(&mut self, brief: &Brief) {
        if self.begun || self.setup.is_some() {
            return;
        }
        let (setup, branches) = (brief.setup(), brief.branches());
        // Six for each rank here, and one if it reads; and a rank, which inherits the limit, may connect to every other.
        let readers = setup.ranks.iter().filter(|(rank, _)| setup.readers.iter().any(|it| it.contains(rank)));
        let own = 6 * setup.ranks.len() + readers.skip(1).count() + 3 * branches.len();
        let has_desks = crate::allow_descriptors(own + 2 * setup.size + 512) >= own + 32;
        self.ranks.expect(&setup, has_desks);
        self.ranks.desks.job = Some(brief.job.id).filter(|_| setup.ranks.len() < setup.size);
        (self.node, self.setup) = (Node::new(brief), Some(setup));
        for branch in branches {
            let hosts = branch.hosts.clone();
            if let Err(failure) = self.branches.open(&mut self.node, branch, false) {
                self.node.up.push(Up::Unreachable { hosts, cause: failure.message });
            }
        }
        self.node.hear(Way::Here, Up::Ready);
    }

    fn start(&mut self) -> Result<(), Failure> {
        let Some(setup) = self.setup.take().filter(|_| !self.begun) else { return Ok(()) };
        self.begun = true;
        let mut spawner = Spawner::new(setup)?;
        self.ranks.news.extend(spawner.warnings.drain(..).map(|message| Up::Say { message }));
        self.spawner = Some(spawner).filter(|spawner| !spawner.setup.ranks.is_empty());
        Ok(())
    }

    fn start_next_rank(&mut self) -> Result<(), Failure> {
        let Some(spawner) = &self.spawner else { return Ok(()) };
        let (local, Setup { host, ranks, .. }) = (self.ranks.started(), &spawner.setup);
        let mut started = spawner.spawn(local)?;
        self.input.add(started.stdin.take());
        let added = self.ranks.add(ranks[local], started);
        added.map_err(|error| Failure::new(1, format!("cannot watch the ranks on {host}: {error}")))?;
        if local + 1 == ranks.len() {
            self.spawner = None;
        }
        Ok(())
    }

    fn fail(&mut self, Failure { status, message }: Failure) {
        self.ranks.news.push(Up::Failed { status, message });
        self.stop(libc::SIGTERM);
    }

    fn ask_to_end(&mut self, signal: i32) {
        (self.begun, self.spawner, self.is_ending) = (true, None, true);
        self.ranks.signal(signal);
        self.ranks.signal(libc::SIGCONT);
    }

    fn stop(&mut self, signal: i32) {
        self.ask_to_end(signal);
        self.deadline.get_or_insert_with(|| Instant::now() + GRACE);
    }
}
