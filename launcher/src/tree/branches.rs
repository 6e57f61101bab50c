//! The agents that this process has started: mpiexec's own, or an agent's.

use std::time::{Duration, Instant};

use rustix::process::{Pid, WaitStatus};

use super::brief::Brief;
use super::contact::Contact;
use super::node::Node;
use super::shell::Origin;
use crate::Failure;
use crate::link::{Down, Up, WINDOW, Waiter};

/// What came from a branch.
pub enum Heard {
    Messages(Vec<Up>),
    /// Its agent never greeted.
    NotStarted(Failure),
    Lost(Failure),
}

/// Numbered as the [`Node`] numbers them.
#[derive(Default)]
pub struct Branches {
    contacts: Vec<Contact>,
    /// When to give up the agents that were told to stop.
    deadline: Option<Instant>,
}

impl Branches {
    /// How long agents have to report after they were told to stop.
    pub const STOP_TIME: Duration = Duration::from_millis(3500);

    /// Begins to start the agent of `brief`, without waiting for it. `node` is this process's.
    pub fn open(&mut self, node: &mut Node, brief: Brief, is_local: bool) -> Result<(), Failure> {
        let origin = if node.office.is_some() { Origin::Agent } else { Origin::Hub };
        let hosts = brief.hosts.clone();
        self.contacts.push(Contact::open(brief, (!is_local).then_some(origin))?);
        node.add_branch(hosts);
        Ok(())
    }

    /// Whether any agent is still there, or still being started.
    pub fn any_left(&self) -> bool {
        self.contacts.iter().any(|contact| contact.channel.is_some())
    }

    /// Returns each branch's tickets, for [`receive`](Self::receive).
    pub fn watch<'a>(&'a self, waiter: &mut Waiter<'a>) -> Vec<[Option<usize>; 2]> {
        waiter.wake_at(self.deadline.filter(|_| self.any_left()));
        self.contacts.iter().map(|contact| contact.watch(waiter)).collect()
    }

    /// Reads from `branch`, given which of its tickets are ready.
    pub fn receive(&mut self, branch: usize, [channel, stderr]: [bool; 2]) -> Heard {
        let contact = &mut self.contacts[branch];
        if stderr {
            contact.listen();
        }
        let was_open = contact.is_open();
        match contact.receive(channel) {
            Ok(messages) => Heard::Messages(messages),
            Err(failure) if was_open => Heard::Lost(failure),
            Err(failure) => Heard::NotStarted(failure),
        }
    }

    fn send(&mut self, branch: usize, message: &Down) {
        self.contacts.get_mut(branch).into_iter().for_each(|contact| contact.send(message));
    }

    /// Writes what `node` has for the branches. If there `is_room`, they may send more output.
    pub fn flush(&mut self, node: &mut Node, is_room: bool) {
        node.down.drain(..).for_each(|(branch, message)| self.send(branch, &message));
        let is_late = self.deadline.is_some_and(|deadline| deadline <= Instant::now());
        for contact in &mut self.contacts {
            if contact.taken >= WINDOW / 4 && is_room {
                let bytes = std::mem::take(&mut contact.taken);
                contact.send(&Down::Taken { bytes });
            }
            contact.channel.iter_mut().for_each(|channel| channel.flush(&Down::Beat));
            if is_late {
                contact.close(Duration::ZERO);
            }
        }
    }

    /// The agents are being told to stop. Those that cannot hear that yet are given up at once.
    pub fn stop(&mut self) {
        self.deadline.get_or_insert_with(|| Instant::now() + Self::STOP_TIME);
        for contact in self.contacts.iter_mut().filter(|contact| !contact.is_open()) {
            contact.close(Duration::ZERO);
        }
    }

    /// Notes that the process `pid` has ended, if it is a remote shell.
    pub fn reaped(&mut self, pid: Pid, status: WaitStatus) {
        self.contacts.iter_mut().for_each(|contact| contact.reaped(pid, status));
    }
}
