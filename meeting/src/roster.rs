//! The addresses of one host's ranks. They differ in little more than a port, so they are kept compressed,
//! at some four bytes for each rank.

use miniz_oxide::deflate::compress_to_vec;
use miniz_oxide::inflate::decompress_to_vec;
use serde::{Deserialize, Serialize};

/// Some bytes for each rank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Roster(#[serde(with = "serde_bytes")] Vec<u8>);

impl Roster {
    /// Takes them in the order of the ranks.
    pub fn new(ranks: &[Vec<u8>]) -> Self {
        Self(compress_to_vec(&crate::encode(ranks), 6))
    }

    /// Those of the host's rank number `seat`, if it has so many.
    pub fn get(&self, seat: usize) -> Option<Vec<u8>> {
        let all = decompress_to_vec(&self.0).ok()?;
        Some(postcard::from_bytes::<Vec<&[u8]>>(&all).ok()?.get(seat)?.to_vec())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ranks_of_a_host_with_two_adapters_come_back_and_cost_little_more_than_those() {
        let mut random = fastrand::Rng::with_seed(2);
        let adapters = [(); 2].map(|()| Vec::from_iter((0..200).map(|_| random.u8(..))));
        let rank = |rank: usize| [&b"tcp"[..], &random.u16(..).to_le_bytes(), &adapters[rank % 2]].concat();
        let ranks = Vec::from_iter((0..125).map(rank));
        let roster = Roster::new(&ranks);
        assert!((0..=125).all(|seat| roster.get(seat).as_ref() == ranks.get(seat)));
        assert!(roster.0.len() <= 2 * 210 + 125 * 6, "{} bytes", roster.0.len());
    }
}
