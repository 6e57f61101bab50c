//! A record for each peer, at four bytes for a peer whose record was never written.

use std::ops::{Index, IndexMut};

/// Idle peers read one of a few *blanks*. The first write gives a peer its own copy.
pub(super) struct Table<T> {
    /// By peer, an index into `records`.
    pub places: Vec<u32>,
    /// The blanks, and then the peers' own.
    pub records: Vec<T>,
    blanks: u32,
    /// Records that no peer has any more.
    free: Vec<u32>,
}

impl<T: Clone> Table<T> {
    /// `places` has the number of each peer's blank.
    pub fn new(blanks: Vec<T>, places: Vec<u32>) -> Self {
        Self { places, blanks: blanks.len() as u32, records: blanks, free: Vec::new() }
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
    pub fn get(&self, peer: usize) -> Option<&T> {
        self.places.get(peer).map(|&place| &self.records[place as usize])
    }

    #[inline(always)]
    pub fn get_mut(&mut self, peer: usize) -> Option<&mut T> {
        (peer < self.places.len()).then(|| &mut self[peer])
    }

    #[cold]
    fn copy_blank(&mut self, peer: usize) -> &mut T {
        self.records.push(self[peer].clone());
        self.places[peer] = self.records.len() as u32 - 1;
        &mut self.records[self.places[peer] as usize]
    }
}

impl<T> Index<usize> for Table<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, peer: usize) -> &T {
        &self.records[self.places[peer] as usize]
    }
}

impl<T: Clone> IndexMut<usize> for Table<T> {
    #[inline(always)]
    fn index_mut(&mut self, peer: usize) -> &mut T {
        let place = self.places[peer];
        if place < self.blanks { self.copy_blank(peer) } else { &mut self.records[place as usize] }
    }
}
