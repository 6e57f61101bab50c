//! An agent's side of its ranks' meetings, barriers and look-ups, without I/O.

use std::collections::{BTreeMap, HashMap};
use std::mem::take;

use serde::{Deserialize, Serialize};

use crate::link::Up;
use crate::meeting::{Card, Layout, Met, Reply, Request, Roster, Sum, shared_file};
use crate::tree::{Node, Way};

/// The addresses of one host's ranks. They differ in little more than a port, so they travel together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub(crate) host: usize,
    name: String,
    /// In the order of the ranks.
    roster: Roster,
}

/// Ranks are known by their `local` number, from 0 on each host.
#[derive(Default)]
pub(crate) struct Office {
    pub host: usize,
    /// As its first rank calls it.
    name: String,
    layout: Layout,
    /// How many ranks this host has.
    size: usize,
    /// Whether another agent of the job has ranks in the same place.
    pub is_alias: bool,
    /// The ranks that wait: with their cards at a meeting, or with none in a barrier.
    waits: BTreeMap<usize, Option<Card>>,
    terms: Vec<u8>,
    /// The number of the last meeting, and what the ranks have published since.
    meeting: u32,
    addresses: BTreeMap<usize, Vec<u8>>,
    /// By host, who waits for which of its ranks.
    askers: HashMap<usize, Vec<(usize, usize)>>,
    /// For the node.
    news: Vec<Up>,
    /// For the ranks.
    pub replies: Vec<(usize, Reply)>,
}

impl Office {
    pub fn new(host: usize, layout: Layout) -> Self {
        Self { host, size: layout.ranks_of(host).count(), layout, ..Self::default() }
    }

    pub fn serve(&mut self, local: usize, request: Request) {
        match request {
            Request::Attend { card, terms } => {
                self.terms.extend(terms);
                if local == 0 {
                    self.name.clone_from(&card.host_name);
                }
                self.enter(local, Some(card));
            }
            Request::Publish { addresses } => self.publish(local, addresses),
            Request::Ask { peer } => self.ask(local, peer),
        }
    }

    /// Tells `node` the news, and takes the records that it has asked for.
    pub fn confer(&mut self, node: &mut Node) {
        self.news.drain(..).for_each(|message| node.hear(Way::Here, message));
        for Record { host, name, roster } in node.here.drain(..) {
            let ranks = Vec::from_iter(self.layout.ranks_of(host));
            for (local, peer) in self.askers.remove(&host).unwrap_or_default() {
                let addresses = ranks.binary_search(&peer).ok().and_then(|seat| roster.get(seat));
                let (host_name, addresses) = (name.clone(), addresses.unwrap_or_default());
                self.replies.push((local, Reply::Found { peer, host_name, addresses }));
            }
        }
    }

    /// Whether every rank here waits for the other hosts.
    pub fn is_full(&self) -> bool {
        self.waits.len() == self.size
    }

    /// Ends a round.
    pub fn release(&mut self, sum: &Sum) {
        let mut met = None;
        if let Sum::Meeting(tally) = sum {
            self.meeting += 1;
            (self.addresses, self.askers) = Default::default();
            met = Some(Met {
                tally: tally.clone(),
                layout: self.layout.clone(),
                shm: shared_file(&self.cards()),
            });
        }
        for (local, card) in take(&mut self.waits) {
            match card {
                Some(_) => self.replies.push((local, Reply::Met(met.clone()))),
                // The ranks that were at the meeting are about to come.
                None if *sum == Sum::CalledOff => self.enter(local, None),
                None => {}
            }
        }
    }

    /// Has a rank wait at a meeting, or without a `card` in a barrier.
    pub fn enter(&mut self, local: usize, card: Option<Card>) {
        if self.waits.insert(local, card).is_some() {
            return;
        }
        self.news.extend((self.waits.len() == 1).then_some(Up::Waiting));
        if self.is_full() {
            let (terms, cards) = (take(&mut self.terms), self.cards());
            let sum = match cards.len() {
                0 => Sum::Barrier,
                count if count < self.size || self.is_alias => Sum::CalledOff,
                _ => Sum::of(&cards, terms),
            };
            self.news.push(Up::Arrived { sum });
        }
    }

    fn cards(&self) -> Vec<&Card> {
        self.waits.values().flatten().collect()
    }

    fn publish(&mut self, local: usize, addresses: Vec<u8>) {
        self.addresses.insert(local, addresses);
        if self.addresses.len() == self.size {
            let roster = Roster::new(&Vec::from_iter(take(&mut self.addresses).into_values()));
            let record = Record { host: self.host, name: self.name.clone(), roster };
            self.news.push(Up::Record { meeting: self.meeting, record });
        }
    }

    /// A rank that does not exist has no addresses.
    fn ask(&mut self, local: usize, peer: usize) {
        let Some(host) = self.layout.host_of(peer) else {
            let (host_name, addresses) = Default::default();
            return self.replies.push((local, Reply::Found { peer, host_name, addresses }));
        };
        let askers = self.askers.entry(host).or_default();
        self.news.extend(askers.is_empty().then_some(Up::Ask { host }));
        askers.push((local, peer));
    }
}
