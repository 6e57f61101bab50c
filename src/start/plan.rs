//! What rank 0 makes of everyone's cards, and tells them all: who shares a host, and how each pair talks.

use std::collections::{HashMap, HashSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use shrimpi_core::{Result, error};

use super::card::Card;
use crate::settings::{Settings, Transports};

#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    pub secret: [u8; 32],
    /// Those that every rank allows.
    pub transports: Transports,
    pub early_bytes: Option<usize>,
    pub algorithms: String,
    pub check: bool,
    /// When the job began, on the clock of rank 0's host.
    pub epoch: u64,
    pub crowded: bool,
    /// The first rank that has no descriptor left.
    starved: Option<usize>,
    /// Whether collectives send empty messages. C programs count on those costing nothing.
    pub sends_empty: bool,
    pub hosts: Vec<Host>,
    /// By rank, an index into `hosts`.
    pub placement: Vec<u32>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    pub ranks: usize,
    /// The socket of its first rank, if its ranks share memory.
    pub shm: Option<u64>,
}

/// Why two ranks share memory, or do not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    SameHost,
    DifferentHosts,
    LeftOut,
    TooManyRanks,
    NoSharedFile,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SameHost => "they are on the same host",
            Self::DifferentHosts => "they are on different hosts",
            Self::LeftOut => "SHRIMPI_TRANSPORTS leaves shm out",
            Self::TooManyRanks => "their host has more ranks than the limit of 4096 that can share memory",
            Self::NoSharedFile => "they may not make shared memory (see `ulimit -f`)",
        })
    }
}

impl Plan {
    pub fn new(cards: &[Card], secret: [u8; 32], settings: &Settings) -> Self {
        let all = |allows: fn(&Transports) -> bool| cards.iter().all(|card| allows(&card.transports));
        let transports =
            Transports { shm: all(|set| set.shm), verbs: all(|set| set.verbs), tcp: all(|set| set.tcp) };
        let mut numbers = HashMap::new();
        let mut members: Vec<Vec<&Card>> = Vec::new();
        let mut placement = Vec::new();
        for card in cards {
            let number = *numbers.entry((&card.kernel, &card.place)).or_insert(members.len());
            members.resize_with(numbers.len(), Vec::new);
            members[number].push(card);
            placement.push(number as u32);
        }
        let host = |cards: &Vec<&Card>| {
            let can_share =
                |card: &&Card| card.shm.is_some_and(|(_, room)| shrimpi_shm::fits(cards.len(), room));
            let shm =
                cards[0].shm.filter(|_| transports.shm && cards.len() > 1 && cards.iter().all(can_share));
            Host {
                name: cards[0].host_name.clone(),
                ranks: cards.len(),
                shm: shm.map(|(address, _)| address),
            }
        };
        let hosts = members.iter().map(host).collect();
        let (early_bytes, algorithms) = (settings.early_bytes, settings.algorithms.clone());
        let (check, epoch) = (settings.check, super::observe::monotonic());
        Self {
            secret,
            transports,
            early_bytes,
            algorithms,
            check,
            epoch,
            crowded: is_crowded(cards),
            starved: cards.iter().position(|card| card.is_starved),
            sends_empty: cards.iter().all(|card| card.is_rust),
            hosts,
            placement,
        }
    }

    pub fn host_of(&self, rank: usize) -> &Host {
        &self.hosts[self.placement[rank] as usize]
    }

    pub fn share_memory(&self, a: usize, b: usize) -> bool {
        self.placement[a] == self.placement[b] && self.host_of(a).shm.is_some()
    }

    /// Whether some pair of ranks cannot use shared memory; an error if it may use nothing else.
    pub fn needs_network(&self) -> Result<bool> {
        let Some(other) = (1..self.placement.len()).find(|&rank| !self.share_memory(0, rank)) else {
            return Ok(false);
        };
        if let Some(rank) = self.starved {
            let host = &self.host_of(rank).name;
            return Err(error!(
                Other,
                "rank {rank} on {host} has too many open files to open a transport; raise its limit (`ulimit -n`)"
            ));
        }
        if self.transports.tcp || self.transports.verbs {
            return Ok(true);
        }
        let (here, there, reason) = (&self.host_of(0).name, &self.host_of(other).name, self.reason(0, other));
        Err(error!(
            Other,
            "no transport joins rank 0 on {here} and rank {other} on {there}: {reason}; add tcp to SHRIMPI_TRANSPORTS on every rank"
        ))
    }

    pub fn reason(&self, a: usize, b: usize) -> Reason {
        if self.share_memory(a, b) {
            Reason::SameHost
        } else if self.placement[a] != self.placement[b] {
            Reason::DifferentHosts
        } else if !self.transports.shm {
            Reason::LeftOut
        } else if !shrimpi_shm::fits(self.host_of(a).ranks, u64::MAX) {
            Reason::TooManyRanks
        } else {
            Reason::NoSharedFile
        }
    }
}

/// Whether some ranks of one kernel, all of them or those pinned alike, have fewer CPUs than they are.
fn is_crowded(cards: &[Card]) -> bool {
    let mut kernels: HashMap<_, (usize, HashSet<usize>)> = HashMap::new();
    let mut pinned_alike = HashMap::new();
    for card in cards {
        let (ranks, cpus) = kernels.entry(&card.kernel).or_default();
        *ranks += 1;
        cpus.extend(&card.cpus);
        *pinned_alike.entry((&card.kernel, &card.cpus)).or_insert(0) += 1;
    }
    kernels.values().any(|(ranks, cpus)| *ranks > cpus.len())
        || pinned_alike.iter().any(|((_, cpus), ranks)| *ranks > cpus.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn card(kernel: &str, place: &str, cpus: &[usize]) -> Card {
        let (transports, shm) = (Transports::default(), Some((1, u64::MAX)));
        Card {
            is_rust: false,
            host_name: place.into(),
            kernel: kernel.into(),
            place: place.into(),
            is_starved: false,
            cpus: cpus.into(),
            transports,
            shm,
        }
    }

    #[test]
    fn containers_are_different_hosts_that_compete_for_cpus() {
        let plan = Plan::new(
            &[card("k", "a", &[0, 1]), card("k", "b", &[0, 1]), card("k", "a", &[0, 1])],
            [0; 32],
            &Settings::default(),
        );
        assert_eq!(plan.placement, [0, 1, 0]);
        assert!(plan.crowded && plan.share_memory(0, 2) && !plan.share_memory(0, 1));
        assert_eq!(plan.needs_network(), Ok(true));
    }

    #[test]
    fn ranks_pinned_to_one_cpu_are_crowded_beside_idle_ones() {
        assert!(is_crowded(&[card("k", "a", &[0]), card("k", "a", &[0]), card("k", "a", &[1, 2, 3])]));
        assert!(!is_crowded(&[card("k", "a", &[0]), card("l", "b", &[0]), card("k", "a", &[1])]));
    }

    #[test]
    fn too_many_ranks_for_shared_memory_are_told_the_limit() {
        let plan = |ranks| Plan::new(&vec![card("k", "a", &[0]); ranks], [0; 32], &Settings::default());
        assert!(plan(4096).share_memory(0, 1) && !plan(4097).share_memory(0, 1));
        assert!(plan(4097).reason(0, 1).to_string().contains("4096"));
    }

    #[test]
    fn a_pair_without_a_transport_is_named() {
        let mut cards = [card("k", "a", &[0]), card("l", "b", &[0])];
        cards[1].transports = Transports::parse("shm").unwrap();
        let error = Plan::new(&cards, [0; 32], &Settings::default()).needs_network().unwrap_err().to_string();
        assert!(error.contains("rank 0 on a and rank 1 on b"), "{error}");
    }
}
