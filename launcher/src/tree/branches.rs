//! The agents that this process has started: mpiexec's own, or an agent's.

use std::time::{Duration, Instant};

use super::brief::Brief;
use super::contact::Contact;
use super::node::Node;
use super::shell::Origin;
use crate::Failure;
use crate::link::Waiter;

/// A [`Node`] with the processes and channels that its branches stand for.
#[derive(Default)]
pub struct Branches {
    pub node: Node,
    /// Numbered as the node numbers them.
    pub contacts: Vec<Contact>,
    /// When to give up the agents that were told to stop.
    deadline: Option<Instant>,
}

impl Branches {
    /// How long agents have to report after they were told to stop.
    pub const STOP_TIME: Duration = Duration::from_millis(3500);

    /// Begins to start the agent of `brief`, without waiting for it.
    pub fn open(&mut self, brief: Brief, origin: Origin) -> Result<(), Failure> {
        let hosts = brief.hosts.clone();
        self.contacts.push(Contact::open(brief, origin)?);
        self.node.add_branch(hosts);
        Ok(())
    }

    /// Whether any agent is still there, or still being started.
    pub fn any_left(&self) -> bool {
        self.contacts.iter().any(|contact| contact.channel.is_some())
    }

    pub fn watch<'a>(&'a self, waiter: &mut Waiter<'a>) {
        waiter.wake_at(self.deadline.filter(|_| self.any_left()));
        self.contacts.iter().for_each(|contact| contact.watch(waiter));
    }

    /// Writes what the node has for the branches. If there `is_room`, they may send more output.
    pub fn flush(&mut self, is_room: bool) {
        self.node.down.drain(..).for_each(|(branch, message)| self.contacts[branch].send(&message));
        self.contacts.iter_mut().for_each(|contact| contact.flush(is_room));
        if self.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            self.contacts.iter_mut().for_each(|contact| contact.close(Duration::ZERO));
        }
    }

    /// The agents are being told to stop. Those that cannot hear that yet are given up at once.
    pub fn stop(&mut self) {
        self.deadline.get_or_insert_with(|| Instant::now() + Self::STOP_TIME);
        for contact in self.contacts.iter_mut().filter(|contact| !contact.is_open()) {
            contact.close(Duration::ZERO);
        }
    }
}
