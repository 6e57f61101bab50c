//! An agent's side of its ranks' meetings, barriers and look-ups, without I/O.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::link::Up;
use crate::meeting::{Card, Layout, Met, Reply, Request, Roster, Sum, shared_file};

/// The addresses of one host's ranks. They differ in little more than a port, so they travel together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub(crate) host: usize,
    name: String,
    /// In the order of the ranks.
    roster: Roster,
}

/// What a rank is waiting in.
#[derive(Clone)]
enum Wait {
    Barrier,
    Meeting(Box<Card>),
}

/// Ranks are known by their `local` number, from 0 on each host.
pub(crate) struct Office {
    pub host: usize,
    /// As its first rank calls it.
    name: String,
    layout: Layout,
    /// Whether another agent of the job has ranks in the same place.
    pub is_alias: bool,
    waits: Vec<Option<Wait>>,
    waiting: usize,
    terms: Vec<u8>,
    /// The number of the last meeting, and what the ranks have published since.
    meeting: u32,
    addresses: HashMap<usize, Vec<u8>>,
    /// By host: its ranks with its record, or else who waits for which of them.
    known: HashMap<usize, (Vec<usize>, Record)>,
    askers: HashMap<usize, Vec<(usize, usize)>>,
    /// For the node.
    pub news: Vec<Up>,
    /// For the ranks.
    pub replies: Vec<(usize, Reply)>,
}

impl Office {
    pub fn new(host: usize, layout: Layout) -> Self {
        Self {
            host,
            name: String::new(),
            waits: vec![None; layout.ranks_of(host).count()],
            layout,
            is_alias: false,
            waiting: 0,
            terms: Vec::new(),
            meeting: 0,
            addresses: HashMap::new(),
            known: HashMap::new(),
            askers: HashMap::new(),
            news: Vec::new(),
            replies: Vec::new(),
        }
    }

    pub fn serve(&mut self, local: usize, request: Request) {
        match request {
            Request::Attend { card, terms } => {
                self.terms.extend(terms);
                if local == 0 {
                    self.name.clone_from(&card.host_name);
                }
                self.enter(local, Wait::Meeting(Box::new(card)));
            }
            Request::Publish { addresses } => self.publish(local, addresses),
            Request::Ask { peer } => self.ask(local, peer),
        }
    }

    pub fn enter_barrier(&mut self, local: usize) {
        self.enter(local, Wait::Barrier);
    }

    /// Whether every rank here waits for the other hosts.
    pub fn is_full(&self) -> bool {
        self.waiting == self.waits.len()
    }

    /// Ends a round. If that was a meeting, it has the number `meeting`.
    pub fn release(&mut self, sum: &Sum, meeting: u32) {
        let met = match sum {
            Sum::Meeting(tally) => {
                (self.meeting, self.addresses, self.known, self.askers) =
                    (meeting, HashMap::new(), HashMap::new(), HashMap::new());
                Some(Met {
                    tally: tally.clone(),
                    layout: self.layout.clone(),
                    shm: shared_file(&self.cards()),
                })
            }
            _ => None,
        };
        let fresh = vec![None; self.waits.len()];
        self.waiting = 0;
        for (local, wait) in std::mem::replace(&mut self.waits, fresh).into_iter().enumerate() {
            match wait {
                Some(Wait::Meeting(_)) => self.replies.push((local, Reply::Met(met.clone()))),
                // The ranks that were at the meeting are about to come.
                Some(Wait::Barrier) if *sum == Sum::CalledOff => self.enter_barrier(local),
                _ => {}
            }
        }
    }

    /// Takes the record that it has asked for.
    pub fn learn(&mut self, record: Record) {
        let host = record.host;
        self.known.insert(host, (self.layout.ranks_of(host).collect(), record));
        self.askers.remove(&host).into_iter().flatten().for_each(|(local, peer)| self.ask(local, peer));
    }

    fn enter(&mut self, local: usize, wait: Wait) {
        if self.waits[local].replace(wait).is_some() {
            return;
        }
        self.waiting += 1;
        if self.waiting == 1 {
            self.news.push(Up::Waiting);
        }
        if self.is_full() {
            let (terms, cards) = (std::mem::take(&mut self.terms), self.cards());
            let sum = match cards.len() {
                0 => Sum::Barrier,
                count if count < self.waiting || self.is_alias => Sum::CalledOff,
                _ => Sum::of(&cards, terms),
            };
            self.news.push(Up::Arrived { sum });
        }
    }

    fn cards(&self) -> Vec<&Card> {
        let waits = self.waits.iter().flatten();
        waits.filter_map(|wait| if let Wait::Meeting(card) = wait { Some(&**card) } else { None }).collect()
    }

    fn publish(&mut self, local: usize, addresses: Vec<u8>) {
        self.addresses.insert(local, addresses);
        if self.addresses.len() == self.waits.len() {
            let mut all = std::mem::take(&mut self.addresses);
            let roster = Roster::new((0..all.len()).map(|local| (0, all.remove(&local).unwrap_or_default())));
            let record = Record { host: self.host, name: self.name.clone(), roster };
            self.news.push(Up::Record { meeting: self.meeting, record });
        }
    }

    /// A rank that does not exist has no addresses.
    fn ask(&mut self, local: usize, peer: usize) {
        let (host_name, addresses) = match self.layout.host_of(peer).map(|host| (host, self.known.get(&host)))
        {
            Some((host, None)) => {
                let askers = self.askers.entry(host).or_default();
                self.news.extend(askers.is_empty().then_some(Up::Ask { host }));
                return askers.push((local, peer));
            }
            Some((_, Some((ranks, record)))) => {
                let addresses = ranks.binary_search(&peer).ok().and_then(|seat| record.roster.get(seat));
                (record.name.clone(), addresses.unwrap_or_default())
            }
            None => Default::default(),
        };
        self.replies.push((local, Reply::Found { peer, host_name, addresses }));
    }
}
