//! A queue for each peer, at no cost for the peers that never had anything queued.

use std::collections::{BTreeMap, VecDeque};

#[derive(educe::Educe)]
#[educe(Default)]
pub(super) struct Lines<T> {
    by_peer: BTreeMap<usize, VecDeque<T>>,
    /// Exactly the peers whose lines are not empty.
    busy: Vec<usize>,
}

impl<T> Lines<T> {
    /// How many lines are not empty.
    #[inline(always)]
    pub fn busy(&self) -> usize {
        self.busy.len()
    }

    #[inline(always)]
    pub fn is_busy(&self, peer: usize) -> bool {
        !self.busy.is_empty() && self.by_peer.get(&peer).is_some_and(|line| !line.is_empty())
    }

    pub fn push(&mut self, peer: usize, item: T) {
        let line = self.by_peer.entry(peer).or_default();
        if line.is_empty() {
            self.busy.push(peer);
        }
        line.push_back(item);
    }

    /// Drops items from the front of a line for as long as `is_done` says so. That is also told
    /// whether more follow. Returns whether any are left.
    #[inline(always)]
    pub fn serve(&mut self, peer: usize, is_done: impl FnMut(&mut T, bool) -> bool) -> bool {
        if self.is_busy(peer) && !serve(self.by_peer.entry(peer).or_default(), is_done) {
            self.busy.retain(|&other| other != peer);
        }
        self.is_busy(peer)
    }

    /// The same for every line.
    pub fn serve_all(&mut self, mut is_done: impl FnMut(usize, &mut T, bool) -> bool) {
        self.busy.retain(|&peer| {
            serve(self.by_peer.entry(peer).or_default(), |item, more| is_done(peer, item, more))
        });
    }

    /// Takes a line out, and keeps nothing for its peer.
    pub fn remove(&mut self, peer: usize) -> VecDeque<T> {
        self.busy.retain(|&other| other != peer);
        self.by_peer.remove(&peer).unwrap_or_default()
    }
}

/// Returns whether anything is left.
fn serve<T>(line: &mut VecDeque<T>, mut is_done: impl FnMut(&mut T, bool) -> bool) -> bool {
    while let (more, Some(item)) = (line.len() > 1, line.front_mut())
        && is_done(item, more)
    {
        line.pop_front();
    }
    !line.is_empty()
}
