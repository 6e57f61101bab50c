//! What each rank tells about itself, and what follows from the cards of one host.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

bitflags::bitflags! {
    /// A set of transports.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
    pub struct Transports: u8 {
        /// Shared memory.
        const SHM = 1;
        /// RDMA.
        const VERBS = 2;
        /// TCP.
        const TCP = 4;
    }
}

/// One rank.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Card {
    /// For messages.
    pub host_name: String,
    /// Ranks with the same kernel compete for its CPUs.
    pub kernel: String,
    /// Ranks with the same kernel and place can share memory. Containers of one kernel differ here.
    pub place: String,
    /// Whether it has no descriptor left. It can then open no transport, nor find out its kernel.
    pub is_starved: bool,
    /// Those that it may run on.
    pub cpus: Vec<usize>,
    /// How many CPUs' worth of time its control group has, if that is limited. It is taken to hold for its place.
    pub quota: Option<usize>,
    /// The transports that it must not use.
    pub barred: Transports,
    /// Its shared-memory socket, and the largest file that it may share.
    pub shm: Option<(u64, u64)>,
    /// Whether its program uses the Rust API, and not the C one.
    pub is_rust: bool,
}

/// The socket of a host's first rank and the largest file that all its ranks may share, if all have a socket.
pub fn shared_file(cards: &[&Card]) -> Option<(u64, u64)> {
    cards.iter().try_fold(cards.first()?.shm?, |(first, room), card| Some((first, room.min(card.shm?.1))))
}

/// Whether some ranks of one kernel, all of them or those pinned alike or under one quota, have fewer CPUs than they are.
pub fn is_crowded(cards: &[&Card]) -> bool {
    let mut kernels: HashMap<_, (usize, HashSet<usize>)> = HashMap::new();
    let (mut pinned_alike, mut grouped) = (HashMap::new(), HashMap::new());
    for card in cards {
        let (ranks, cpus) = kernels.entry(&card.kernel).or_default();
        *ranks += 1;
        cpus.extend(&card.cpus);
        *pinned_alike.entry((&card.kernel, &card.cpus)).or_insert(0) += 1;
        *grouped.entry((&card.kernel, &card.place)).or_insert(0) += 1;
    }
    kernels.values().any(|(ranks, cpus)| *ranks > cpus.len())
        || pinned_alike.iter().any(|((_, cpus), ranks)| *ranks > cpus.len())
        || cards.iter().any(|it| it.quota.is_some_and(|cpus| grouped[&(&it.kernel, &it.place)] > cpus))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_pinned_to_one_cpu_are_crowded_beside_idle_ones() {
        let card = |kernel: &str, cpus: &[usize]| Card {
            kernel: kernel.into(),
            cpus: cpus.into(),
            ..Card::default()
        };
        assert!(is_crowded(&[&card("k", &[0]), &card("k", &[0]), &card("k", &[1, 2, 3])]));
        assert!(!is_crowded(&[&card("k", &[0]), &card("l", &[0]), &card("k", &[1])]));
    }
}
