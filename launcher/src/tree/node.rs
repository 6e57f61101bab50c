//! One place in the tree, without I/O: what it passes on, what it sums up, and what it answers itself.
//!
//! Whatever every host says comes out of a node once: that it is ready, that its ranks are in a
//! barrier, that one has exited well. A host's addresses are kept by each node that they pass, so they
//! cross a channel at most once in each direction.

use std::collections::HashMap;
use std::mem::replace;
use std::ops::Range;

use crate::link::{Down, Up};
use crate::meeting::Sum;
use crate::office::Record;

/// Where a message comes from or goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Parent,
    /// This node's own host.
    Here,
    Branch(usize),
}

struct Branch {
    hosts: Range<usize>,
    /// Those of them that mpiexec has taken back.
    lacks: Vec<Range<usize>>,
}

#[derive(Default)]
pub struct Node {
    /// `None` at the root, which is mpiexec.
    host: Option<usize>,
    branches: Vec<Branch>,
    /// How many report here, of the branches and the own host, and how many of them are ready.
    members: usize,
    ready: usize,
    /// Whether `Waiting` has been passed on in this round, and the sum of those who have arrived.
    is_waiting: bool,
    arrived: usize,
    sum: Option<Sum>,
    has_exit: bool,
    /// How many meetings there have been. A script may run one MPI program after another.
    meetings: u32,
    /// By host: the addresses that have passed, and who waits for others.
    records: HashMap<usize, Record>,
    askers: HashMap<usize, Vec<Way>>,
    /// What to send to the parent. At the root, what mpiexec must act on.
    pub up: Vec<Up>,
    /// What to send to which branch.
    pub down: Vec<(usize, Down)>,
    /// The addresses that its own host has asked for.
    pub here: Vec<Record>,
}

impl Node {
    /// An agent's. It adds its branches, and then [hears](Self::hear) `Ready` from here.
    pub fn new(host: usize) -> Self {
        Self { host: Some(host), members: 1, ..Self::default() }
    }

    /// The next number of a branch goes to the agent that heads `hosts`.
    pub fn add_branch(&mut self, hosts: Range<usize>) {
        self.branches.push(Branch { hosts, lacks: Vec::new() });
        self.members += 1;
    }

    /// Takes a message from a branch, or from this host.
    pub fn hear(&mut self, from: Way, message: Up) {
        match message {
            Up::Beat | Up::Done => {}
            Up::Ready => {
                self.ready += 1;
                self.check_ready();
            }
            Up::Unreachable { hosts, cause } => {
                self.up.push(Up::Unreachable { hosts: hosts.clone(), cause });
                let Way::Branch(branch) = from else { return };
                // If the branch's own agent did not start, nothing more comes from there.
                if hosts == self.branches[branch].hosts {
                    self.members -= 1;
                    self.check_ready();
                }
                self.branches[branch].lacks.push(hosts);
            }
            Up::Waiting if replace(&mut self.is_waiting, true) => {}
            Up::Arrived { sum } => {
                self.sum = Some(self.sum.take().into_iter().fold(sum, Sum::plus));
                self.arrived += 1;
                if self.arrived == self.members {
                    self.up.extend(self.sum.take().map(|sum| Up::Arrived { sum }));
                }
            }
            Up::Ended { fault: None, .. } if replace(&mut self.has_exit, true) => {}
            Up::Ask { host } => self.ask(from, host),
            Up::Record { meeting, record } => self.learn(meeting, record),
            _ => self.up.push(message),
        }
    }

    /// Takes a message from the parent. At the root, it is mpiexec's own.
    pub fn obey(&mut self, order: &Down) {
        match order {
            Down::Beat | Down::Brief { .. } | Down::Taken { .. } => return,
            Down::Input { host, .. } => {
                if let Way::Branch(branch) = self.way_to(*host) {
                    self.down.push((branch, order.clone()));
                }
                return;
            }
            Down::Ask { host } => return self.ask(Way::Parent, *host),
            Down::Record { meeting, record } => return self.learn(*meeting, record.clone()),
            Down::Release { sum } => {
                (self.is_waiting, self.arrived) = (false, 0);
                if let Sum::Meeting(_) = sum {
                    self.meetings += 1;
                    self.records.clear();
                    self.askers.clear();
                    self.here.clear();
                }
            }
            _ => {}
        }
        self.down.extend((0..self.branches.len()).map(|branch| (branch, order.clone())));
    }

    fn check_ready(&mut self) {
        if self.ready == self.members {
            self.up.push(Up::Ready);
        }
    }

    fn way_to(&self, host: usize) -> Way {
        let holds = |it: &Branch| it.hosts.contains(&host) && !it.lacks.iter().any(|gap| gap.contains(&host));
        let other = if self.host == Some(host) { Way::Here } else { Way::Parent };
        self.branches.iter().position(holds).map_or(other, Way::Branch)
    }

    fn ask(&mut self, from: Way, host: usize) {
        if let Some(record) = self.records.get(&host) {
            return self.answer(from, record.clone());
        }
        let askers = self.askers.entry(host).or_default();
        askers.push(from);
        if askers.len() == 1 {
            match self.way_to(host) {
                Way::Parent => self.up.push(Up::Ask { host }),
                Way::Branch(branch) => self.down.push((branch, Down::Ask { host })),
                // The office gives its record unasked, once every rank here has an address.
                Way::Here => {}
            }
        }
    }

    fn learn(&mut self, meeting: u32, record: Record) {
        if meeting == self.meetings {
            for way in self.askers.remove(&record.host).unwrap_or_default() {
                self.answer(way, record.clone());
            }
            self.records.insert(record.host, record);
        }
    }

    fn answer(&mut self, to: Way, record: Record) {
        let meeting = self.meetings;
        match to {
            Way::Parent => self.up.push(Up::Record { meeting, record }),
            Way::Branch(branch) => self.down.push((branch, Down::Record { meeting, record })),
            Way::Here => self.here.push(record),
        }
    }
}
