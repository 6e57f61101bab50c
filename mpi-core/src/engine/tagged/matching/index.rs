//! A hash index over a queue: each bucket is on a circular chain with its entries, earliest first.
//! An entry goes in and out with no search, and there are at least as many buckets as entries.

use crate::context::Context;
use crate::engine::envelope::Envelope;

/// No entry.
pub const NONE: u32 = u32::MAX;

/// An entry of a queue.
pub struct Node<T> {
    pub key: Envelope,
    /// When it arrived.
    pub serial: u64,
    pub previous: u32,
    pub next: u32,
    pub value: Option<T>,
}

/// A choice of wildcards is two bits; this is neither.
pub const EXACT: usize = 0;
const ANY_SOURCE: usize = 1;
const ANY_TAG: usize = 2;

/// The wildcards that `pattern` has.
pub fn wildcards(pattern: &Envelope) -> usize {
    usize::from(pattern.source == Envelope::ANY_SOURCE) * ANY_SOURCE
        + usize::from(pattern.tag == Envelope::ANY_TAG) * ANY_TAG
}

/// The one pattern with these wildcards that accepts `key`.
pub fn blur(key: &Envelope, wildcards: usize) -> Envelope {
    Envelope {
        context: key.context & !Context::STAMP,
        source: if wildcards & ANY_SOURCE == 0 { key.source } else { Envelope::ANY_SOURCE },
        tag: if wildcards & ANY_TAG == 0 { key.tag } else { Envelope::ANY_TAG },
    }
}

fn hash(key: &Envelope) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let rest = u64::from(key.source) << 32 | u64::from(key.tag as u32);
    (key.context & !Context::STAMP).wrapping_mul(ODD).rotate_left(32).wrapping_add(rest).wrapping_mul(ODD)
}

#[derive(Clone, Copy, Default)]
struct Links {
    previous: u32,
    next: u32,
}

#[derive(Default)]
pub struct Index {
    /// Entries are filed under their key, blurred by this.
    wildcards: usize,
    /// A power of two.
    buckets: u32,
    /// Those of the buckets, and then those of the entries, by place.
    links: Vec<Links>,
    /// It knows exactly the entries with a serial below this.
    pub known: u64,
    /// How many of those have each choice of wildcards in their own key.
    pub census: [usize; 4],
}

impl Index {
    pub fn new(wildcards: usize) -> Self {
        Self { wildcards, ..Self::default() }
    }

    #[inline]
    fn bucket(&self, key: &Envelope) -> u32 {
        (hash(key) >> (64 - self.buckets.trailing_zeros())) as u32
    }

    #[inline]
    pub fn earliest<T>(&self, nodes: &[Node<T>], key: &Envelope) -> Option<u32> {
        let mut link = self.bucket(key);
        loop {
            link = self.links[link as usize].next;
            let place = link.checked_sub(self.buckets)?;
            if blur(&nodes[place as usize].key, self.wildcards) == blur(key, EXACT) {
                return Some(place);
            }
        }
    }

    /// Files the entries that have arrived since it last did, up to the `last`.
    pub fn file<T>(&mut self, nodes: &[Node<T>], last: u32, next_serial: u64) {
        if (self.buckets as usize) < nodes.len() {
            self.buckets = nodes.len().next_power_of_two().try_into().expect("at most 2^31 entries");
            self.links = (0..self.buckets).map(|bucket| Links { previous: bucket, next: bucket }).collect();
            (self.known, self.census) = (0, [0; 4]);
        }
        self.links.resize(self.buckets as usize + nodes.len(), Links::default());
        let (mut earliest_new, mut place) = (NONE, last);
        while let Some(node) = nodes.get(place as usize).filter(|node| node.serial >= self.known) {
            earliest_new = std::mem::replace(&mut place, node.previous);
        }
        while let Some(node) = nodes.get(earliest_new as usize) {
            self.insert(&node.key, std::mem::replace(&mut earliest_new, node.next));
        }
        self.known = next_serial;
    }

    fn insert(&mut self, key: &Envelope, place: u32) {
        self.census[wildcards(key)] += 1;
        let (bucket, link) = (self.bucket(&blur(key, self.wildcards)), self.buckets + place);
        let previous = std::mem::replace(&mut self.links[bucket as usize].previous, link);
        self.links[previous as usize].next = link;
        self.links[link as usize] = Links { previous, next: bucket };
    }

    #[inline]
    pub fn remove<T>(&mut self, node: &Node<T>, place: u32) {
        if node.serial < self.known {
            self.census[wildcards(&node.key)] -= 1;
            let Links { previous, next } = self.links[(self.buckets + place) as usize];
            self.links[previous as usize].next = next;
            self.links[next as usize].previous = previous;
        }
    }
}
