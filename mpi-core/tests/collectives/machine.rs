//! A described machine for the collectives in shared memory, which counts the cache lines that move.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::collections::HashMap;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use shrimpi_board::{Boards, Machine, Plot, Site};
use shrimpi_core::collective::Algorithms;

/// Cache lines that have moved: within a cache, between the caches of a NUMA node, between the nodes
/// of a socket, and between sockets.
pub type Transfers = [usize; 4];

#[derive(Clone)]
pub struct Described(Arc<Inner>);

struct Inner {
    /// Where each rank is, and where it says that it is.
    sites: Box<dyn Fn(usize) -> [Site; 2] + Send + Sync>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    blocks: Vec<Block>,
    /// The ranks that have each line, while lines are counted.
    holders: Option<HashMap<(u64, usize), Vec<usize>>>,
    transfers: Transfers,
    discarded: usize,
    /// The rank that can map nothing.
    starved: Option<usize>,
}

struct Block(NonNull<u8>, usize);

// SAFETY: it is plain memory.
unsafe impl Send for Block {}

impl Block {
    /// The allocator leaves large zeroed memory untouched only at its own alignment.
    fn layout(len: usize) -> Layout {
        Layout::from_size_align(len + 128, 1).unwrap()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: it was allocated so, and every view holds the machine.
        unsafe { dealloc(self.0.as_ptr(), Self::layout(self.1)) }
    }
}

/// The site of `core`, where a cache has `cores`, a node `caches` and a socket `nodes`.
pub fn site(core: usize, [cores, caches, nodes]: [usize; 3]) -> Site {
    let [cache, node, socket] =
        [cores, cores * caches, cores * caches * nodes].map(|each| (core / each) as u32);
    Site { socket, node, cache }
}

impl Described {
    pub fn new(sites: impl Fn(usize) -> [Site; 2] + Send + Sync + 'static) -> Self {
        Self(Arc::new(Inner { sites: Box::new(sites), state: Mutex::default() }))
    }

    /// The choices in `list`, and boards on this machine.
    pub fn algorithms(&self, list: &str) -> Algorithms {
        let mut algorithms = crate::parse(list).unwrap();
        algorithms.share(Boards::new(self.clone()));
        algorithms
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.0.state.lock().unwrap()
    }

    pub fn start_counting(&self) {
        self.state().holders.get_or_insert_default();
    }

    pub fn transfers(&self) -> Transfers {
        self.state().transfers
    }

    /// How many boards have been made, and how many of those given back.
    pub fn boards(&self) -> (usize, usize) {
        let state = self.state();
        (state.blocks.len(), state.discarded)
    }

    pub fn starve(&self, rank: usize) {
        self.state().starved = Some(rank);
    }

    fn distance(&self, one: usize, other: usize) -> usize {
        let [one, other] = [one, other].map(|rank| (self.0.sites)(rank)[0]);
        [one.cache == other.cache, one.node == other.node, one.socket == other.socket, true]
            .iter()
            .position(|&is_shared| is_shared)
            .unwrap()
    }
}

pub struct View {
    machine: Described,
    rank: usize,
    key: u64,
}

// SAFETY: each key has a zeroed block of its own, which lives as long as the machine.
unsafe impl Machine for Described {
    type Plot = View;

    fn site(&self, rank: usize) -> Site {
        (self.0.sites)(rank)[1]
    }

    fn reserve(&self, len: usize) -> Option<u64> {
        let blocks = &mut self.state().blocks;
        // SAFETY: the layout is not empty.
        blocks.push(Block(NonNull::new(unsafe { alloc_zeroed(Block::layout(len)) })?, len));
        Some(blocks.len() as u64 - 1)
    }

    fn map(&self, rank: usize, key: u64, len: usize) -> Option<View> {
        assert_eq!(self.state().blocks[key as usize].1, len);
        (self.state().starved != Some(rank)).then(|| View { machine: self.clone(), rank, key })
    }
}

impl Plot for View {
    fn start(&self) -> NonNull<u8> {
        let start = self.machine.state().blocks[self.key as usize].0;
        // SAFETY: the block has that much to spare.
        unsafe { start.add(start.align_offset(128)) }
    }

    fn commit(&self, _: std::ops::Range<usize>) -> bool {
        true
    }

    fn discard(&self) {
        self.machine.state().discarded += 1;
    }

    /// A reader gets a line from its nearest holder. A writer takes it from all, and counts the farthest.
    fn touch(&self, offset: usize, len: usize, is_write: bool) {
        let State { holders: Some(holders), transfers, .. } = &mut *self.machine.state() else { return };
        for line in (offset / 64..(offset + len).div_ceil(64)).filter(|_| len != 0) {
            let holders = holders.entry((self.key, line)).or_default();
            let has_it = holders.contains(&self.rank);
            let others = holders.iter().filter(|&&holder| holder != self.rank);
            let distances = others.map(|&holder| self.machine.distance(self.rank, holder));
            let distance = if is_write { distances.max() } else { distances.min().filter(|_| !has_it) };
            distance.inspect(|&distance| transfers[distance] += 1);
            if is_write {
                *holders = vec![self.rank];
            } else if !has_it {
                holders.push(self.rank);
            }
        }
    }
}
