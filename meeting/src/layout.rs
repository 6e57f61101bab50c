//! Which host each rank is on, in room that grows with the irregularity of the placement and not with
//! the job. Ranks that are dealt out evenly, in rows or in turn, take one block.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

/// Each rank's host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout(Vec<Block>);

/// The ranks from the end of the last block are dealt to some consecutive hosts, round and round.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Block {
    end: u32,
    first_host: u32,
    hosts: NonZeroU32,
    /// How many ranks in a row a host gets.
    row: NonZeroU32,
}

impl Block {
    fn host(&self, offset: usize) -> usize {
        self.first_host as usize + offset / self.row.get() as usize % self.hosts.get() as usize
    }
}

impl Layout {
    /// Takes the host of each rank.
    pub fn new(host_of: &[usize]) -> Self {
        let (mut blocks, mut rest) = (Vec::new(), host_of);
        let positive = |count: usize| NonZeroU32::new(count as u32).expect("the first rank counts");
        while let Some(&first) = rest.first() {
            let row = rest.iter().take_while(|&&host| host == first).count();
            let is_row = |(ranks, host): &(&[usize], usize)| ranks.len() == row && ranks[0] == *host;
            let hosts = rest.chunk_by(|a, b| a == b).zip(first..).take_while(is_row).count();
            let block =
                Block { end: 0, first_host: first as u32, hosts: positive(hosts), row: positive(row) };
            rest = &rest[rest.iter().enumerate().take_while(|&(at, &host)| block.host(at) == host).count()..];
            blocks.push(Block { end: (host_of.len() - rest.len()) as u32, ..block });
        }
        Self(blocks)
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.0.last().map_or(0, |block| block.end as usize)
    }

    /// The host of `rank`, if there is such a rank.
    pub fn host_of(&self, rank: usize) -> Option<usize> {
        let index = self.0.partition_point(|block| block.end as usize <= rank);
        Some(self.0.get(index)?.host(rank.checked_sub(self.start(index))?))
    }

    /// The ranks of `host`, in rising order.
    pub fn ranks_of(&self, host: usize) -> impl Iterator<Item = usize> {
        let is_in = move |(_, it): &(usize, &Block)| {
            host.checked_sub(it.first_host as usize).is_some_and(|turn| turn < it.hosts.get() as usize)
        };
        self.0.iter().enumerate().filter(is_in).flat_map(move |(index, block)| {
            let (row, end) = (block.row.get() as usize, block.end as usize);
            let first = self.start(index) + (host - block.first_host as usize) * row;
            let rows = (first..end).step_by(row * block.hosts.get() as usize);
            rows.flat_map(move |start| start..end.min(start + row))
        })
    }

    fn start(&self, block: usize) -> usize {
        block.checked_sub(1).map_or(0, |before| self.0[before].end as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks both directions, and returns the number of blocks.
    fn blocks(host_of: impl Iterator<Item = usize>) -> usize {
        let host_of = Vec::from_iter(host_of);
        let layout = Layout::new(&host_of);
        let ranks = || 0..host_of.len();
        assert_eq!((layout.size(), layout.host_of(host_of.len())), (host_of.len(), None));
        assert!(ranks().all(|rank| layout.host_of(rank) == Some(host_of[rank])), "{host_of:?}");
        for host in 0..12 {
            assert!(layout.ranks_of(host).eq(ranks().filter(|&rank| host_of[rank] == host)), "{host_of:?}");
        }
        layout.0.len()
    }

    #[test]
    fn even_placements_take_one_block_and_any_comes_back() {
        assert_eq!(blocks((0..1024).map(|rank| rank / 128)), 1);
        assert_eq!(blocks((0..1000).map(|rank| rank % 7)), 1);
        assert_eq!(blocks((0..1000).map(|rank| rank / 3 % 11)), 1);
        assert_eq!(blocks((0..100).map(|rank| if rank < 40 { rank / 8 } else { 3 + rank / 20 })), 2);
        let mut random = fastrand::Rng::with_seed(1);
        for size in 0..500 {
            assert!(blocks((0..size % 40).map(|_| random.usize(..size % 5 + 1))) <= size % 40);
        }
    }
}
