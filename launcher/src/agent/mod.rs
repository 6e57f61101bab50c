//! The agent: starts the ranks of one host, serves them, and ends them.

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
use crate::signals::{self, Signals};
pub use guard::{fork_local, serve_remotely};
use ranks::Ranks;
use spawn::Spawner;

/// The first argument of an executable that is to be an agent.
pub const FLAG: &str = "--shrimpi-agent";

/// How long ranks have to end by a signal that they can catch, and how long a process that they
/// left behind may go on writing output.
const GRACE: Duration = Duration::from_millis(1500);

struct Agent {
    /// `None` once the hub is lost.
    channel: Option<Channel>,
    /// The channel's patience, set aside while mpiexec is suspended.
    shelved_patience: Option<Duration>,
    signals: Signals,
    ranks: Ranks,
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
}

impl Agent {
    fn new(channel: Channel) -> io::Result<Self> {
        Ok(Self {
            channel: Some(channel),
            shelved_patience: None,
            signals: Signals::catch(&[libc::SIGCHLD, libc::SIGTERM, libc::SIGINT, libc::SIGHUP])?,
            ranks: Ranks::new()?,
            spawner: None,
            begun: false,
            stdin: None,
            input: Vec::new(),
            input_ended: false,
            deadline: None,
        })
    }

    fn run(mut self) {
        while !self.begun || self.spawner.is_some() || self.ranks.any_alive() || self.ranks.any_stream_open()
        {
            if self.begun && self.spawner.is_none() && !self.ranks.any_alive() {
                self.deadline.get_or_insert_with(|| Instant::now() + GRACE);
            }
            if self.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                self.ranks.kill();
                break;
            }
            self.feed_rank_0();
            self.report();
            self.wait_and_serve();
            // A few at a time, so that the first ranks are served and the hub hears from us meanwhile.
            for _ in 0..16 {
                self.start_next_rank().unwrap_or_else(|failure| self.fail(failure));
            }
        }
        guard::kill_descendants();
        self.ranks.drain_all();
        self.ranks.news.push(Up::Done);
        self.deadline = None;
        while self.report() {
            self.wait_and_serve();
        }
    }

    /// Sends the news, and returns whether some of it has to wait for room.
    fn report(&mut self) -> bool {
        let news = self.ranks.news.drain(..);
        let Some(channel) = &mut self.channel else { return false };
        news.for_each(|message| channel.send(&message));
        channel.flush(&Up::Beat);
        !channel.is_flushed()
    }

    fn wait_and_serve(&mut self) {
        let mut waiter = Waiter::default();
        waiter.wake_at(if self.spawner.is_some() { Some(Instant::now()) } else { self.deadline });
        let signals = waiter.readable(self.signals.as_fd());
        let requests = waiter.readable(self.ranks.requests.as_fd());
        let may_read = self.ranks.in_flight < WINDOW || self.channel.is_none();
        let outputs = may_read.then(|| waiter.readable(self.ranks.outputs.as_fd()));
        let hub = self.channel.as_ref().map(|channel| channel.watch(&mut waiter));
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
        if ready[signals] {
            self.take_signals();
        }
        if let Some((channel, ticket)) = self.channel.as_mut().zip(hub)
            && (ready[ticket] || channel.is_overdue())
        {
            match channel.receive() {
                Ok(orders) => orders.into_iter().for_each(|order| self.obey(order)),
                Err(_) => {
                    self.channel = None;
                    self.stop(libc::SIGTERM);
                }
            }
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
        }
    }

    fn obey(&mut self, order: Down) {
        match order {
            Down::Beat => {}
            Down::Start { setup } => self.start(setup).unwrap_or_else(|failure| self.fail(failure)),
            Down::Input { bytes } => (self.input_ended, self.input) = (bytes.is_empty(), bytes),
            Down::Taken { bytes } => self.ranks.in_flight = self.ranks.in_flight.saturating_sub(bytes),
            Down::Put { key, value } => {
                if let Err(error) = self.ranks.server.learn(vec![(key, value)]) {
                    self.fail(Failure::new(1, error.to_string()));
                }
            }
            Down::Release => self.ranks.release(),
            Down::Note { bytes } => self.ranks.note(&bytes),
            Down::Signal { signal } => {
                self.ranks.signal(signal);
                // A suspended mpiexec sends no heartbeat.
                if let (libc::SIGSTOP | libc::SIGCONT, Some(channel)) = (signal, &mut self.channel) {
                    std::mem::swap(&mut channel.patience, &mut self.shelved_patience);
                }
            }
            Down::Stop { signal } => self.stop(signal),
        }
    }

    fn start(&mut self, setup: Setup) -> Result<(), Failure> {
        if std::mem::replace(&mut self.begun, true) {
            return Ok(());
        }
        self.ranks.expect(&setup);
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
