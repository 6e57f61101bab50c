//! A record for each peer, at four bytes for a peer whose record was never written.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

/// Idle peers read one of a few *blanks*. The first write gives a peer its own copy.
pub(super) struct Table<T> {
    /// By peer, an index into `records`.
    pub places: Vec<u32>,
    /// If that is empty: how many peers there are, and the indices of those that do not read the first blank.
    pub sparse: (usize, BTreeMap<usize, u32>),
    /// The blanks, and then the peers' own.
    pub records: Vec<T>,
    blanks: u32,
    /// Records that no peer has any more.
    free: Vec<u32>,
}

impl<T: Clone> Table<T> {
    /// `places` has the number of each peer's blank.
    pub fn new(blanks: Vec<T>, places: Vec<u32>, peers: usize) -> Self {
        let sparse = (peers, BTreeMap::new());
        Self { places, sparse, blanks: blanks.len() as u32, records: blanks, free: Vec::new() }
    }

    /// Adds a peer, and gives its number.
    pub fn push(&mut self, record: T) -> usize {
        let place = self.free.pop().unwrap_or(self.records.len() as u32);
        match self.records.get_mut(place as usize) {
            Some(free) => *free = record,
            None => self.records.push(record),
        }
        self.places.push(place);
        self.places.len() - 1
    }

    /// Has a peer that was added read the last blank.
    pub fn clear(&mut self, peer: usize) {
        self.free.push(std::mem::replace(&mut self.places[peer], self.blanks - 1));
    }

    #[inline(always)]
    pub fn has(&self, peer: usize) -> bool {
        peer < self.places.len() || peer < self.sparse.0
    }

    #[inline(always)]
    pub fn get_mut(&mut self, peer: usize) -> Option<&mut T> {
        self.has(peer).then(|| &mut self[peer])
    }

    #[cold]
    fn copy_blank(&mut self, peer: usize) -> &mut T {
        let place = self.records.len();
        self.records.push(self[peer].clone());
        self.set_place(peer, place);
        &mut self.records[place]
    }

    pub fn set_place(&mut self, peer: usize, place: usize) {
        *self.places.get_mut(peer).unwrap_or_else(|| self.sparse.1.entry(peer).or_default()) = place as u32;
    }

    #[inline(always)]
    fn place(&self, peer: usize) -> u32 {
        self.places.get(peer).copied().unwrap_or_else(|| self.sparse_place(peer))
    }

    #[cold]
    fn sparse_place(&self, peer: usize) -> u32 {
        assert!(peer < self.sparse.0, "there is no peer {peer}");
        self.sparse.1.get(&peer).copied().unwrap_or(0)
    }
}

impl<T: Clone> Index<usize> for Table<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, peer: usize) -> &T {
        &self.records[self.place(peer) as usize]
    }
}

impl<T: Clone> IndexMut<usize> for Table<T> {
    #[inline(always)]
    fn index_mut(&mut self, peer: usize) -> &mut T {
        let place = self.place(peer);
        if place < self.blanks { self.copy_blank(peer) } else { &mut self.records[place as usize] }
    }
}
