//! The agent: starts the ranks of one host, serves them, and ends them. It also starts the agents
//! below it, and relays what they say.

mod desks;
mod guard;
mod pinning;
mod ranks;
mod spawn;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::WaitOptions;

use crate::Failure;
use crate::link::{Channel, Down, Setup, Up, WINDOW, Waiter};
use crate::meeting::Sum;
use crate::signals::{self, Signals};
use crate::tree::{Branches, Brief, Heard, Node, Way};
pub use guard::{fork_local, serve_remotely};
use ranks::Ranks;
use spawn::Spawner;

/// The first argument of an executable that is to be an agent.
pub const FLAG: &str = "--shrimpi-agent";

/// How long ranks have to end by a signal that they can catch, and how long a process that they
/// left behind may go on writing output.
const GRACE: Duration = Duration::from_millis(1500);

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
    stdin: Option<OwnedFd>,
    /// What rank 0 has yet to take of the last input.
    input: Vec<u8>,
    input_ended: bool,
    /// When to kill whatever is left.
    deadline: Option<Instant>,
    /// Whether that has been done.
    is_over: bool,
}

impl Agent {
    fn new(channel: Channel) -> io::Result<Self> {
        Ok(Self {
            channel: Some(channel),
            shelved_patience: None,
            in_flight: 0,
            node: Node::default(),
            branches: Branches::default(),
            signals: Signals::catch(&[libc::SIGCHLD, libc::SIGTERM, libc::SIGINT, libc::SIGHUP])?,
            ranks: Ranks::new()?,
            setup: None,
            spawner: None,
            begun: false,
            stdin: None,
            input: Vec::new(),
            input_ended: false,
            deadline: None,
            is_over: false,
        })
    }

    fn run(mut self) {
        while self.has_ranks() || self.branches.any_left() {
            if self.begun && self.spawner.is_none() && !self.ranks.any_alive() && !self.is_over {
                self.deadline.get_or_insert_with(|| Instant::now() + GRACE);
            }
            if self.deadline.take_if(|deadline| *deadline <= Instant::now()).is_some() {
                self.ranks.kill();
                self.is_over = true;
            }
            self.feed_rank_0();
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
        guard::kill_descendants();
        self.ranks.drain_all();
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
        if let Some(stdin) = self.stdin.as_ref().filter(|_| !self.input.is_empty()) {
            waiter.writable(stdin.as_fd());
        }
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
            if signal != libc::SIGCHLD {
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
            Down::Beat | Down::Release { .. } | Down::Ask { .. } | Down::Record { .. } => {}
            Down::Brief { brief } => self.branch_out(&brief),
            Down::Start => self.start().unwrap_or_else(|failure| self.fail(failure)),
            Down::Input { bytes } => (self.input_ended, self.input) = (bytes.is_empty(), bytes),
            Down::Taken { bytes } => self.in_flight = self.in_flight.saturating_sub(bytes),
            Down::Put { key, value } => {
                if let Err(error) = self.ranks.server.learn(vec![(key, value)]) {
                    self.fail(Failure::new(1, error.to_string()));
                }
            }
            Down::Note { bytes } => self.ranks.note(&bytes),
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
        }
    }

    /// Starts the agents below this one.
    fn branch_out(&mut self, brief: &Brief) {
        if self.begun || self.setup.is_some() {
            return;
        }
        let (setup, branches) = (brief.setup(), brief.branches());
        // Six for each rank here; and a rank, which inherits the limit, may connect to every other.
        let own = 6 * setup.ranks.len() + 3 * branches.len();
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
        self.stdin = self.stdin.take().or(started.stdin.take());
        let added = self.ranks.add(ranks[local], started);
        added.map_err(|error| Failure::new(1, format!("cannot watch the ranks on {host}: {error}")))?;
        if local + 1 == ranks.len() {
            self.spawner = None;
        }
        Ok(())
    }

    /// Once rank 0 has closed its input the hub gets no more `Fed`, and so reads no more.
    fn feed_rank_0(&mut self) {
        let Some(stdin) = &self.stdin else { return };
        if self.input_ended {
            self.stdin = None;
        } else if !self.input.is_empty() {
            match rustix::io::write(stdin, &self.input) {
                Ok(count) => drop(self.input.drain(..count)),
                Err(Errno::AGAIN | Errno::INTR) => {}
                Err(_) => self.stdin = None,
            }
            self.ranks.news.extend(self.input.is_empty().then_some(Up::Fed));
        }
    }

    fn fail(&mut self, Failure { status, message }: Failure) {
        self.ranks.news.push(Up::Failed { status, message });
        self.stop(libc::SIGTERM);
    }

    fn stop(&mut self, signal: i32) {
        (self.begun, self.spawner) = (true, None);
        self.ranks.signal(signal);
        self.ranks.signal(libc::SIGCONT);
        self.deadline.get_or_insert_with(|| Instant::now() + GRACE);
    }
}
