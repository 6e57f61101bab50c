//! The agent: starts the ranks of one host, serves them, and ends them. It also starts the agents
//! below it, and relays what they say.

mod guard;
mod input;
mod processes;
mod ranks;
mod spawn;

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::sys::signalfd::SignalFd;
use rustix::process::{Signal, WaitOptions, kill_process};

use crate::Failure;
use crate::link::{Channel, Down, Up, WINDOW, Waiter};
use crate::signals;
use crate::tree::{Branches, Node, Origin, Way};
pub use guard::{fork_local, serve_remotely};
use ranks::Ranks;
use spawn::Spawner;

/// The first argument of an executable that is to be an agent.
pub const FLAG: &str = "--shrimpi-agent";

/// How long ranks have to end once they must, and how long a process that they left behind may go on
/// writing output.
pub const GRACE: Duration = Duration::from_millis(1500);

/// The signals that a scheduler sends to every process of a job, the ranks included.
const SCHEDULERS: [i32; 4] = [libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2, libc::SIGXCPU];

enum Phase {
    /// Until the hub says `Start` or `Stop`.
    Waiting,
    /// There are ranks to start.
    Starting(Spawner),
    Running,
    /// Whatever was left has been killed.
    Over,
}

struct Agent {
    /// `None` once the parent is lost.
    channel: Option<Channel>,
    /// Bytes of output and notes that the parent has yet to take.
    in_flight: usize,
    branches: Branches,
    signals: SignalFd,
    ranks: Ranks,
    phase: Phase,
    ending: Ending,
}

/// How the ranks are being ended.
#[derive(Default)]
struct Ending {
    /// When to kill whatever is left.
    deadline: Option<Instant>,
    /// Whether the job was told to end, so that it is no news if something has to be killed.
    is_ordered: bool,
    /// Whether a process here has caught the signal for that. It gets its time even if its rank was a
    /// script that has died of it.
    is_patient: bool,
}

fn catch_signals() -> io::Result<SignalFd> {
    signals::catch(&[&[libc::SIGCHLD, libc::SIGINT, libc::SIGHUP][..], &SCHEDULERS].concat())
}

/// Is the agent at the end of `channel`. The parent's first word there is the brief.
fn serve(mut channel: Channel, signals: SignalFd) -> io::Result<()> {
    let mut orders = Vec::new();
    while orders.is_empty() {
        channel.flush(&Up::Beat);
        let mut waiter = Waiter::default();
        channel.watch(&mut waiter);
        let ready = waiter.wait();
        let Ok(first) = channel.receive(&ready) else { return Ok(()) };
        orders = first;
    }
    let Down::Brief { brief } = orders.remove(0) else { return Err(io::Error::other("it got no brief")) };
    let (mut branches, below) = (Branches::default(), brief.branches());
    branches.node = Node::new(brief.hosts.start);
    let mut ranks = Ranks::new(&brief, 3 * below.len())?;
    for brief in below {
        let hosts = brief.hosts.clone();
        let failure = branches.open(brief, Origin::Agent).err();
        ranks.news.extend(failure.map(|failure| Up::Unreachable { hosts, cause: failure.message }));
    }
    ranks.news.push(Up::Ready);
    let (channel, phase, ending) = (Some(channel), Phase::Waiting, Ending::default());
    let mut agent = Agent { channel, in_flight: 0, branches, signals, ranks, phase, ending };
    orders.into_iter().for_each(|order| agent.obey(order));
    agent.run();
    Ok(())
}

impl Agent {
    fn run(mut self) {
        while self.is_needed() {
            if matches!(self.phase, Phase::Running) && !self.ranks.any_alive() && !self.ending.is_patient {
                self.ending.deadline.get_or_insert_with(|| Instant::now() + GRACE);
            }
            if self.ending.deadline.take_if(|deadline| *deadline <= Instant::now()).is_some() {
                self.ranks.kill();
                self.phase = Phase::Over;
            }
            if !matches!(self.phase, Phase::Starting(_)) {
                self.ranks.news.extend(self.ranks.input.feed(self.ranks.office.host));
            }
            self.report();
            if self.is_needed() {
                self.wait_and_serve();
            }
            self.start_some_ranks().unwrap_or_else(|failure| self.fail(failure));
        }
        // Only now, as the remote shells and whatever they need are descendants too.
        let mut left = guard::kill_descendants();
        self.ranks.drain_all();
        if !left.is_empty() && !self.ending.is_ordered {
            left.sort();
            left.dedup();
            let (names, host) = (left.join(", ").escape_debug().to_string(), &self.ranks.host);
            let message =
                format!("killed {names} on {host}, which a rank left running; have it `wait` for that");
            self.ranks.news.push(Up::Say { message });
        }
        self.report();
        self.branches.node.up.push(Up::Done);
        self.ending.deadline = None;
        while self.report() {
            self.wait_and_serve();
        }
    }

    /// Whether this host's ranks may yet start, run or write, or an agent below is left.
    fn is_needed(&self) -> bool {
        let has_ranks = match self.phase {
            Phase::Waiting | Phase::Starting(_) => true,
            Phase::Running => self.ranks.any_alive() || self.ranks.any_stream_open(),
            Phase::Over => false,
        };
        has_ranks || self.branches.any_left()
    }

    /// Whether to take more output, from the ranks and from the branches.
    fn has_room(&self) -> bool {
        self.in_flight < WINDOW || self.channel.is_none()
    }

    /// Sends the news in every direction, and returns whether some for the parent has to wait for room.
    fn report(&mut self) -> bool {
        self.ranks.report(&mut self.branches.node);
        for message in self.branches.node.up.drain(..) {
            self.in_flight += message.weight();
            self.channel.iter_mut().for_each(|channel| channel.send(&message));
        }
        self.branches.flush(self.has_room());
        let Some(channel) = &mut self.channel else { return false };
        channel.flush(&Up::Beat);
        !channel.is_flushed()
    }

    fn wait_and_serve(&mut self) {
        let mut waiter = Waiter::default();
        waiter.wake_at(matches!(self.phase, Phase::Starting(_)).then(Instant::now).or(self.ending.deadline));
        waiter.readable(self.signals.as_fd());
        self.ranks.watch(&mut waiter, self.has_room());
        self.branches.watch(&mut waiter);
        self.channel.iter().for_each(|channel| channel.watch(&mut waiter));
        let ready = waiter.wait();

        self.ranks.serve(&ready);
        for (branch, contact) in self.branches.contacts.iter_mut().enumerate() {
            for message in contact.receive(&ready) {
                self.branches.node.hear(Way::Branch(branch), message);
            }
        }
        if ready.has(&self.signals) {
            self.take_signals();
        }
        let Some(channel) = &mut self.channel else { return };
        let orders = channel.receive(&ready).inspect_err(|_| self.channel = None);
        orders.unwrap_or(vec![Down::Stop { signal: libc::SIGTERM }]).into_iter().for_each(|it| self.obey(it));
    }

    fn take_signals(&mut self) {
        while let Some(signal) = signals::take(&self.signals) {
            if signal == libc::SIGTERM && self.channel.is_some() {
                self.ranks.news.push(Up::Interrupted { signal });
            } else if matches!(signal, libc::SIGTERM | libc::SIGINT | libc::SIGHUP) {
                let (host, cause) = (&self.ranks.host, signals::describe(signal));
                self.fail(failure!(128 + signal as u8, "the agent on {host} got {cause}"));
            }
        }
        while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) {
            self.ranks.reaped(pid, status);
            self.branches.contacts.iter_mut().for_each(|contact| contact.reaped(pid, status));
        }
    }

    fn obey(&mut self, order: Down) {
        self.branches.node.obey(&order);
        match order {
            Down::Release { sum } => self.ranks.release(&sum),
            Down::Start if matches!(self.phase, Phase::Waiting) => match Spawner::new(&mut self.ranks) {
                Ok(spawner) => self.phase = Phase::Starting(spawner),
                Err(failure) => self.fail(failure),
            },
            Down::Input { host, bytes } if host == self.ranks.office.host => self.ranks.input.take(bytes),
            Down::Taken { bytes } => self.in_flight = self.in_flight.saturating_sub(bytes),
            Down::Put { key, value } => {
                self.ranks.server.learn(&key, value).unwrap_or_else(|cause| self.fail(failure!(1, "{cause}")))
            }
            Down::Note { bytes } => self.ranks.note(&bytes),
            Down::Signal { signal: signal @ libc::SIGUSR1 } => {
                self.ranks.catching(signal).for_each(|pid| _ = kill_process(pid, Signal::USR1))
            }
            Down::Interrupt { signal } => {
                self.ending.is_patient = self.ranks.catching(signal).next().is_some();
                self.ranks.news.extend(self.ending.is_patient.then_some(Up::Caught));
                self.ask_to_end(signal);
            }
            Down::Signal { signal } => {
                self.ranks.signal(signal);
                // A suspended mpiexec sends no heartbeat.
                if let (libc::SIGSTOP | libc::SIGCONT, Some(channel)) = (signal, &mut self.channel) {
                    channel.is_suspended = signal == libc::SIGSTOP;
                }
            }
            Down::Stop { signal } => {
                self.stop(signal);
                self.branches.stop();
            }
            _ => {}
        }
    }

    /// A few at a time, so that the first ranks are served and the hub hears from us meanwhile.
    fn start_some_ranks(&mut self) -> Result<(), Failure> {
        let Phase::Starting(spawner) = &self.phase else { return Ok(()) };
        let left = self.ranks.started()..self.ranks.numbers.len();
        left.clone().take(16).try_for_each(|local| spawner.start(&mut self.ranks, local))?;
        if self.ranks.started() == left.end {
            self.phase = Phase::Running;
        }
        Ok(())
    }

    fn fail(&mut self, failure: Failure) {
        self.ranks.news.push(Up::Failed(failure));
        self.stop(libc::SIGTERM);
    }

    fn ask_to_end(&mut self, signal: i32) {
        if !matches!(self.phase, Phase::Over) {
            self.phase = Phase::Running;
        }
        self.ending.is_ordered = true;
        self.ranks.signal(signal);
        self.ranks.signal(libc::SIGCONT);
    }

    fn stop(&mut self, signal: i32) {
        self.ask_to_end(signal);
        self.ending.deadline.get_or_insert_with(|| Instant::now() + GRACE);
    }
}
