//! What the cards of many ranks add up to. Its size does not depend on how many they are.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::card::{Card, Transports, is_crowded};

/// How many kernels are followed across hosts, to find containers that compete for the same CPUs.
/// Those with the lowest names are: so each is counted in full, and in a larger job they are a sample.
const KERNELS: usize = 8;
const MAX_CPU: usize = rustix::thread::CpuSet::MAX_CPU;

/// Why the ranks of some hosts are all waiting.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Sum {
    /// They are in a PMI barrier.
    Barrier,
    /// They have shown their cards.
    Meeting(Tally),
    /// Some have shown cards that cannot be summed up, or some have and some have not.
    CalledOff,
}

/// What holds for some ranks together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// The transports that some rank must not use.
    pub barred: Transports,
    /// Whether every rank uses the Rust API.
    pub is_rust: bool,
    /// Whether ranks outnumber CPUs somewhere.
    pub is_crowded: bool,
    /// What rank 0 lays down for the job, if it is among them.
    #[serde(with = "serde_bytes")]
    pub terms: Vec<u8>,
    /// By name.
    pub kernels: BTreeMap<String, Load>,
}

/// The ranks of one kernel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Load {
    ranks: usize,
    /// A bit for each CPU that some of them may use.
    cpus: Vec<u8>,
}

impl Sum {
    /// Of one agent's ranks, which have all shown `cards`.
    pub fn of(cards: &[&Card], terms: Vec<u8>) -> Self {
        let first = cards[0];
        if cards.iter().any(|it| it.is_starved || (&it.kernel, &it.place) != (&first.kernel, &first.place)) {
            return Self::CalledOff;
        }
        let cpus = cards.iter().flat_map(|card| &card.cpus).filter(|&&cpu| cpu < MAX_CPU);
        let bytes = cpus.clone().max().map_or(0, |cpu| cpu / 8 + 1);
        let mut load = Load { ranks: cards.len(), cpus: vec![0; bytes] };
        cpus.for_each(|cpu| load.cpus[cpu / 8] |= 1 << (cpu % 8));
        Self::Meeting(Tally {
            barred: cards.iter().map(|card| card.barred).collect(),
            is_rust: cards.iter().all(|card| card.is_rust),
            is_crowded: is_crowded(cards),
            terms,
            kernels: [(first.kernel.clone(), load)].into(),
        })
    }

    /// The order of adding makes no difference.
    pub fn plus(self, other: Self) -> Self {
        let (mut sum, other) = match (self, other) {
            (Self::Barrier, Self::Barrier) => return Self::Barrier,
            (Self::Meeting(sum), Self::Meeting(other)) => (sum, other),
            _ => return Self::CalledOff,
        };
        sum.barred |= other.barred;
        sum.is_rust &= other.is_rust;
        sum.is_crowded |= other.is_crowded;
        sum.terms.extend(other.terms);
        for (name, more) in other.kernels {
            let load = sum.kernels.entry(name).or_default();
            load.ranks += more.ranks;
            load.cpus.resize(load.cpus.len().max(more.cpus.len()), 0);
            load.cpus.iter_mut().zip(more.cpus).for_each(|(bits, more)| *bits |= more);
        }
        while sum.kernels.len() > KERNELS {
            sum.kernels.pop_last();
        }
        Self::Meeting(sum)
    }

    /// What every rank is told, when this is the sum of the whole job.
    pub fn conclude(mut self) -> Self {
        if let Self::Meeting(tally) = &mut self {
            let cpus = |load: &Load| load.cpus.iter().map(|bits| bits.count_ones() as usize).sum::<usize>();
            tally.is_crowded |= std::mem::take(&mut tally.kernels).values().any(|it| it.ranks > cpus(it));
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(kernel: usize, cpu: usize) -> Sum {
        let card = Card { kernel: format!("{kernel:03}"), cpus: vec![cpu], ..Card::default() };
        Sum::of(&[&card], Vec::new())
    }

    fn crowded(hosts: impl Iterator<Item = Sum>) -> bool {
        matches!(hosts.reduce(Sum::plus).unwrap().conclude(), Sum::Meeting(tally) if tally.is_crowded)
    }

    #[test]
    fn containers_that_compete_for_cpus_are_found_among_many_kernels() {
        assert!(!crowded((0..200).map(|number| host(number % 100, number / 100))));
        assert!(crowded((0..200).rev().map(|number| host(number % 100, 9))));
    }

    #[test]
    fn ranks_in_different_places_or_calls_cannot_be_summed() {
        let apart = Card { place: "a container".into(), ..Card::default() };
        assert_eq!(Sum::of(&[&Card::default(), &apart], Vec::new()), Sum::CalledOff);
        assert_eq!(host(0, 0).plus(Sum::Barrier), Sum::CalledOff);
    }
}
