//! What follows from everyone's cards: who shares a host, and how each pair talks.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shrimpi_core::{Result, error, random};
use shrimpi_meeting::{Card, Met, Transports, is_crowded, shared_file};

use crate::settings::Settings;

/// What rank 0 lays down for the job.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Terms {
    pub secret: [u8; 32],
    pub early_bytes: Option<usize>,
    pub algorithms: String,
    pub check: bool,
    /// When the job began, on the clock of rank 0's host.
    pub epoch: u64,
}

impl Terms {
    pub fn new(settings: &Settings) -> Self {
        let Settings { early_bytes, algorithms, check, .. } = settings.clone();
        Self { secret: random(), early_bytes, algorithms, check, epoch: super::observe::monotonic() }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    pub terms: Terms,
    /// Those that every rank allows.
    pub transports: Transports,
    pub crowded: bool,
    /// The first rank that has no descriptor left.
    starved: Option<usize>,
    /// Whether collectives send empty messages. C programs count on those costing nothing.
    pub sends_empty: bool,
    pub host_count: usize,
    /// By number. After a meeting at the desk, only this rank's own is here.
    pub hosts: BTreeMap<u32, Host>,
    /// By rank, the number of its host.
    pub placement: Arc<[u32]>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    pub ranks: usize,
    /// The socket of its first rank, if its ranks share memory.
    pub shm: Option<u64>,
}

impl Host {
    /// `file` is the [`shared_file`] of its ranks.
    fn new(name: &str, ranks: usize, file: Option<(u64, u64)>, transports: Transports) -> Self {
        let may_share = transports.contains(Transports::SHM) && ranks > 1;
        let file = file.filter(|&(_, room)| may_share && shrimpi_shm::fits(ranks, room));
        Self { name: name.into(), ranks, shm: file.map(|(address, _)| address) }
    }
}

impl Plan {
    /// What rank 0 makes of all the cards.
    pub fn new(cards: &[Card], terms: Terms) -> Self {
        let transports = !Transports::from_iter(cards.iter().map(|card| card.barred));
        let mut numbers = HashMap::new();
        let mut members: Vec<Vec<&Card>> = Vec::new();
        let mut placement = Vec::new();
        for card in cards {
            let number = *numbers.entry((&card.kernel, &card.place)).or_insert(members.len());
            members.resize_with(numbers.len(), Vec::new);
            members[number].push(card);
            placement.push(number as u32);
        }
        let host =
            |cards: &Vec<&Card>| Host::new(&cards[0].host_name, cards.len(), shared_file(cards), transports);
        Self {
            terms,
            transports,
            crowded: is_crowded(&Vec::from_iter(cards)),
            starved: cards.iter().position(|card| card.is_starved),
            sends_empty: cards.iter().all(|card| card.is_rust),
            host_count: members.len(),
            hosts: (0..).zip(members.iter().map(host)).collect(),
            placement: placement.into(),
        }
    }

    /// What `rank` makes of their sum. `None` if that is garbled.
    pub fn of_meeting(Met { tally, layout, shm }: &Met, rank: usize, host_name: &str) -> Option<Self> {
        let (here, transports) = (layout.host_of(rank)?, !tally.barred);
        let host = Host::new(host_name, layout.ranks_of(here).count(), *shm, transports);
        let placement: Arc<[u32]> =
            (0..layout.size()).map(|rank| layout.host_of(rank).unwrap_or(0) as u32).collect();
        Some(Self {
            terms: postcard::from_bytes(&tally.terms).ok()?,
            transports,
            crowded: tally.is_crowded,
            starved: None,
            sends_empty: tally.is_rust,
            host_count: *placement.iter().max()? as usize + 1,
            hosts: [(here as u32, host)].into(),
            placement,
        })
    }

    /// The host of this rank or, after a meeting in the store, of any.
    pub fn host_of(&self, rank: usize) -> &Host {
        &self.hosts[&self.placement[rank]]
    }

    /// Whether some pair of ranks cannot use shared memory.
    pub fn is_scattered(&self) -> bool {
        self.host_count > 1 || self.placement.len() > 1 && self.host_of(0).shm.is_none()
    }

    pub fn allows_network(&self) -> bool {
        self.transports.intersects(Transports::TCP | Transports::VERBS)
    }

    pub fn share_memory(&self, a: usize, b: usize) -> bool {
        self.placement[a] == self.placement[b] && self.host_of(a).shm.is_some()
    }

    /// Whether the job [is scattered](Self::is_scattered); an error if it then has no network.
    pub fn needs_network(&self) -> Result<bool> {
        if !self.is_scattered() {
            return Ok(false);
        }
        if let Some(rank) = self.starved {
            let host = &self.host_of(rank).name;
            return Err(error!(
                Other,
                "rank {rank} on {host} has too many open files to open a transport; raise its limit (`ulimit -n`)"
            ));
        }
        if self.allows_network() {
            return Ok(true);
        }
        let other = (1..self.placement.len()).find(|&rank| !self.share_memory(0, rank)).unwrap_or(0);
        let (here, there, reason) = (&self.host_of(0).name, &self.host_of(other).name, self.reason(0, other));
        Err(error!(
            Other,
            "no transport joins rank 0 on {here} and rank {other} on {there}: {reason}; add tcp to SHRIMPI_TRANSPORTS on every rank"
        ))
    }

    /// Why two ranks share memory, or do not.
    pub fn reason(&self, a: usize, b: usize) -> &'static str {
        if self.share_memory(a, b) {
            "they are on the same host"
        } else if self.placement[a] != self.placement[b] {
            "they are on different hosts"
        } else if !self.transports.contains(Transports::SHM) {
            "SHRIMPI_TRANSPORTS leaves shm out"
        } else if !shrimpi_shm::fits(self.host_of(a).ranks, u64::MAX) {
            "their host has more ranks than the limit of 4096 that can share memory"
        } else {
            "they may not make shared memory (see `ulimit -f`)"
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn card(kernel: &str, place: &str, cpus: &[usize]) -> Card {
        let (shm, cpus) = (Some((1, u64::MAX)), cpus.into());
        let (host_name, kernel, place) = (place.into(), kernel.into(), place.into());
        Card { host_name, kernel, place, cpus, shm, ..Card::default() }
    }

    #[test]
    fn containers_are_different_hosts_that_compete_for_cpus() {
        let plan = Plan::new(
            &[card("k", "a", &[0, 1]), card("k", "b", &[0, 1]), card("k", "a", &[0, 1])],
            Terms::default(),
        );
        assert_eq!(*plan.placement, [0, 1, 0]);
        assert!(plan.crowded && plan.share_memory(0, 2) && !plan.share_memory(0, 1));
        assert_eq!(plan.needs_network(), Ok(true));
    }

    #[test]
    fn too_many_ranks_for_shared_memory_are_told_the_limit() {
        let plan = |ranks| Plan::new(&vec![card("k", "a", &[0]); ranks], Terms::default());
        assert!(plan(4096).share_memory(0, 1) && !plan(4097).share_memory(0, 1));
        assert!(plan(4097).reason(0, 1).contains("4096"));
    }

    #[test]
    fn a_pair_without_a_transport_is_named() {
        let mut cards = [card("k", "a", &[0]), card("l", "b", &[0])];
        cards[1].barred = !Transports::SHM;
        let error = Plan::new(&cards, Terms::default()).needs_network().unwrap_err().to_string();
        assert!(error.contains("rank 0 on a and rank 1 on b"), "{error}");
    }
}
