//! The two queues of MPI matching: receives that wait for messages, and messages that wait for
//! receives. Both keep arrival order, and find the earliest match in constant expected time.
//!
//! Most programs match the first entry, or have few. A hash index is therefore brought up to date
//! only when a search of a long queue misses the front, and costs nothing until then.

mod index;
#[cfg(test)]
mod tests;

use index::{Index, NONE, Node};

use crate::engine::envelope::Envelope;

/// A queue this short is searched in order.
const SHORT: usize = 8;

/// Entries in arrival order, each known by a place that stays the same until it is removed.
pub struct Queue<T> {
    nodes: Vec<Node<T>>,
    first: u32,
    last: u32,
    /// The first unused node; they are chained by `next`.
    free: u32,
    len: usize,
    next_serial: u64,
    /// One for each choice of wildcards.
    indexes: [Index; 4],
    /// No index knows of entries with this serial or a later one.
    indexed: u64,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        let (nodes, indexes) = (Vec::new(), [0, 1, 2, 3].map(Index::new));
        Self { nodes, first: NONE, last: NONE, free: NONE, len: 0, next_serial: 0, indexes, indexed: 0 }
    }
}

impl<T> Queue<T> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The place that the next entry gets.
    #[inline(always)]
    pub fn vacancy(&self) -> u32 {
        if self.free == NONE { self.nodes.len() as u32 } else { self.free }
    }

    #[inline(always)]
    pub fn push(&mut self, key: Envelope, value: T) -> u32 {
        if self.free == NONE {
            self.grow();
        }
        let place = self.free;
        let node = &mut self.nodes[place as usize];
        self.free = node.next;
        (node.key, node.serial, node.previous, node.next) = (key, self.next_serial, self.last, NONE);
        // An unused node has no value to drop.
        std::mem::forget(node.value.replace(value));
        match self.last {
            NONE => self.first = place,
            last => self.nodes[last as usize].next = place,
        }
        self.last = place;
        self.next_serial += 1;
        self.len += 1;
        place
    }

    #[cold]
    fn grow(&mut self) {
        self.free = u32::try_from(self.nodes.len()).expect("fewer than 2^32 entries");
        let key = Envelope::default();
        self.nodes.push(Node { key, serial: 0, previous: NONE, next: NONE, value: None });
    }

    #[inline(always)]
    pub fn remove(&mut self, place: u32) -> T {
        if self.nodes[place as usize].serial < self.indexed {
            self.forget(place);
        }
        let node = &mut self.nodes[place as usize];
        let (previous, next) = (node.previous, node.next);
        let value = node.value.take().expect("the place holds an entry");
        node.next = std::mem::replace(&mut self.free, place);
        match previous {
            NONE => self.first = next,
            _ => self.nodes[previous as usize].next = next,
        }
        match next {
            NONE => self.last = previous,
            _ => self.nodes[next as usize].previous = previous,
        }
        self.len -= 1;
        value
    }

    #[inline(never)]
    fn forget(&mut self, place: u32) {
        for index in &mut self.indexes {
            index.remove(&self.nodes, place);
        }
    }

    #[inline]
    pub fn key(&self, place: u32) -> Envelope {
        self.nodes[place as usize].key
    }

    pub fn get_mut(&mut self, place: u32) -> &mut T {
        self.nodes[place as usize].value.as_mut().expect("the place holds an entry")
    }

    /// The place of the entry that arrived after the one at `place`.
    pub fn after(&self, place: u32) -> Option<u32> {
        Some(self.nodes[place as usize].next).filter(|&next| next != NONE)
    }

    /// Every entry with its place, newest first.
    pub fn newest_first(&self) -> impl Iterator<Item = (u32, &T)> {
        let mut next = self.last;
        std::iter::from_fn(move || {
            let node = self.nodes.get(next as usize)?;
            Some((std::mem::replace(&mut next, node.previous), node.value.as_ref()?))
        })
    }

    /// In a queue of patterns, the earliest that accepts `message`.
    #[inline(always)]
    pub fn find_pattern(&mut self, message: &Envelope) -> Option<u32> {
        if self.nodes.get(self.first as usize)?.key.accepts(message) {
            return Some(self.first);
        }
        self.search_patterns(*message)
    }

    #[inline(never)]
    fn search_patterns(&mut self, message: Envelope) -> Option<u32> {
        if self.len <= SHORT {
            return self.scan(|pattern| pattern.accepts(&message));
        }
        self.update(index::EXACT);
        let index = &self.indexes[index::EXACT];
        if !(1..4).any(|wildcards| index.has_keys_with(wildcards)) {
            return index.earliest(&self.nodes, &message);
        }
        (0..4)
            .filter(|&wildcards| index.has_keys_with(wildcards))
            .filter_map(|wildcards| index.earliest(&self.nodes, &index::blur(&message, wildcards)))
            .min_by_key(|&place| self.nodes[place as usize].serial)
    }

    /// In a queue of messages, the earliest that `pattern` accepts.
    #[inline(always)]
    pub fn find_message(&mut self, pattern: &Envelope) -> Option<u32> {
        if pattern.accepts(&self.nodes.get(self.first as usize)?.key) {
            return Some(self.first);
        }
        self.search_messages(*pattern)
    }

    #[inline(never)]
    fn search_messages(&mut self, pattern: Envelope) -> Option<u32> {
        if self.len <= SHORT {
            return self.scan(|message| pattern.accepts(message));
        }
        let wildcards = index::wildcards(&pattern);
        self.update(wildcards);
        self.indexes[wildcards].earliest(&self.nodes, &pattern)
    }

    fn scan(&self, wanted: impl Fn(&Envelope) -> bool) -> Option<u32> {
        let mut place = self.first;
        while !wanted(&self.nodes.get(place as usize)?.key) {
            place = self.nodes[place as usize].next;
        }
        Some(place)
    }

    #[inline]
    fn update(&mut self, which: usize) {
        self.indexes[which].catch_up(&self.nodes, self.last, self.next_serial);
        self.indexed = self.next_serial;
    }
}
