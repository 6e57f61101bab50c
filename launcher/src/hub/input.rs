//! Reads mpiexec's standard input, as fast as the slowest rank that gets it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rustix::io::Errno;

use crate::link::{Down, Waiter};
use crate::meeting::CHUNK;
use crate::plan::Plan;
use crate::tree::Node;

#[derive(Default)]
pub struct Input {
    /// The hosts with a rank that may yet read.
    hosts: BTreeSet<usize>,
    /// How many of them have yet to take the last piece.
    unfed: usize,
    /// When to look again at a terminal that was another job's.
    pause: Option<Instant>,
}

impl Input {
    pub fn new(plan: &Plan) -> Self {
        let hosts =
            plan.job.readers.iter().cloned().flatten().filter_map(|rank| plan.job.layout.host_of(rank));
        Self { hosts: hosts.collect(), ..Self::default() }
    }

    /// Returns whether the input is to be read.
    pub fn watch(&mut self, waiter: &mut Waiter<'_>) -> bool {
        self.pause.take_if(|end| *end <= Instant::now());
        waiter.wake_at(self.pause);
        let may_read = self.pause.is_none() && self.unfed == 0 && !self.hosts.is_empty();
        may_read.then(|| waiter.readable(rustix::stdio::stdin())).is_some()
    }

    pub fn read(&mut self, node: &mut Node) {
        let mut bytes = vec![0; CHUNK];
        let count = match rustix::io::read(rustix::stdio::stdin(), &mut bytes) {
            Err(Errno::AGAIN | Errno::INTR) => return,
            // The input is meant for the terminal's foreground job. Look again when that may be us.
            Err(Errno::IO) => return self.pause = Some(Instant::now() + Duration::from_millis(500)),
            count => count.unwrap_or(0),
        };
        bytes.truncate(count);
        self.pass_on(bytes, node);
    }

    /// No bytes mean the end.
    pub fn pass_on(&mut self, bytes: Vec<u8>, node: &mut Node) {
        self.hosts.iter().for_each(|&host| node.obey(&Down::Input { host, bytes: bytes.clone().into() }));
        self.hosts.retain(|_| !bytes.is_empty());
        self.unfed = self.hosts.len();
    }

    pub fn fed(&mut self, host: usize, wants_more: bool) {
        self.unfed = self.unfed.saturating_sub(1);
        if !wants_more {
            self.hosts.remove(&host);
        }
    }
}
