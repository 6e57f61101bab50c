//! The addresses of many ranks, in few bytes.
//!
//! The ranks of a host have the same addresses, and differ in little more than a port. So a host's
//! bytes are kept once, as a *model*, and each rank costs the six or so bytes of a patch.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

/// The most bytes in which a rank may differ from its model.
const LONGEST_PATCH: usize = 16;
/// How many of a host's latest models are tried: one for each network adapter that ranks may choose.
const MODELS_TRIED: usize = 16;

/// Some bytes for each rank.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    models: Vec<Vec<u8>>,
    /// By rank.
    patches: Vec<Patch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Patch {
    model: usize,
    at: usize,
    bytes: Box<[u8]>,
}

impl Roster {
    /// Takes each rank's host and bytes, in the order of the ranks.
    pub fn new(ranks: impl IntoIterator<Item = (u32, Vec<u8>)>) -> Self {
        let (mut roster, mut by_host) = (Self::default(), HashMap::<_, Vec<usize>>::new());
        for (host, bytes) in ranks {
            let models = by_host.entry(host).or_default();
            let found = models.iter().rev().take(MODELS_TRIED).find_map(|&model| roster.patch(model, &bytes));
            roster.patches.push(found.unwrap_or_else(|| {
                models.push(roster.models.len());
                roster.models.push(bytes);
                Patch { model: roster.models.len() - 1, at: 0, bytes: Box::default() }
            }));
        }
        roster
    }

    /// The bytes of `rank`, if there is such a rank.
    pub fn get(&self, rank: usize) -> Option<Vec<u8>> {
        let Patch { model, at, bytes } = self.patches.get(rank)?;
        let mut whole = self.models.get(*model)?.clone();
        whole.get_mut(*at..)?.get_mut(..bytes.len())?.copy_from_slice(bytes);
        Some(whole)
    }

    fn patch(&self, model: usize, bytes: &[u8]) -> Option<Patch> {
        let old = Some(&self.models[model]).filter(|old| old.len() == bytes.len())?;
        let differs = |&at: &usize| old[at] != bytes[at];
        let at = (0..bytes.len()).find(differs).unwrap_or(0);
        let end = (0..bytes.len()).rfind(differs).map_or(0, |last| last + 1);
        (end - at <= LONGEST_PATCH).then(|| Patch { model, at, bytes: bytes[at..end].into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks that every rank's bytes come back, and returns the size of the roster.
    fn size(ranks: Vec<(u32, Vec<u8>)>) -> usize {
        let sent = postcard::to_stdvec(&Roster::new(ranks.clone())).unwrap();
        let roster: Roster = postcard::from_bytes(&sent).unwrap();
        assert_eq!(roster.get(ranks.len()), None);
        for (rank, (_, bytes)) in ranks.into_iter().enumerate() {
            assert_eq!(roster.get(rank), Some(bytes), "rank {rank}");
        }
        sent.len()
    }

    #[test]
    fn any_bytes_come_back() {
        let mut random = fastrand::Rng::with_seed(1);
        let rank = |_| (random.u32(..3), (0..random.usize(..24)).map(|_| random.u8(..8) / 7).collect());
        assert!(size((0..2000).map(rank).collect()) > 0);
    }

    #[test]
    fn ten_thousand_ranks_cost_little_more_than_their_hosts() {
        let mut random = fastrand::Rng::with_seed(2);
        // Dealt in turn to 80 hosts, each with two adapters.
        let rank = |rank: u32| {
            let (host, adapter) = (rank % 80, rank / 80 % 2);
            (
                host,
                [&b"tcp"[..], &random.u16(..).to_le_bytes(), &[host as u8; 100], &[adapter as u8; 100]]
                    .concat(),
            )
        };
        assert!(size((0..10_000).map(rank).collect()) < 80 * 2 * 210 + 10_000 * 6);
    }
}
