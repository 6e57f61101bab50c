//! A hash index over a queue: for each bucket, a circular chain of its entries, earliest first.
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

pub struct Index {
    /// Entries are filed under their key, blurred by this.
    wildcards: usize,
    /// The earliest entry of each chain. Their number is a power of two.
    heads: Vec<u32>,
    /// By place.
    links: Vec<Links>,
    /// It knows exactly the entries with a serial below this.
    known: u64,
    /// How many of those have each choice of wildcards in their own key.
    census: [usize; 4],
}

impl Index {
    pub fn new(wildcards: usize) -> Self {
        Self { wildcards, heads: Vec::new(), links: Vec::new(), known: 0, census: [0; 4] }
    }

    pub fn has_keys_with(&self, wildcards: usize) -> bool {
        self.census[wildcards] != 0
    }

    #[inline]
    fn bucket(&self, key: &Envelope) -> usize {
        (hash(key) >> (64 - self.heads.len().trailing_zeros())) as usize
    }

    #[inline]
    pub fn earliest<T>(&self, nodes: &[Node<T>], key: &Envelope) -> Option<u32> {
        let head = self.heads[self.bucket(key)];
        let mut place = head;
        while blur(&nodes.get(place as usize)?.key, self.wildcards) != blur(key, EXACT) {
            place = Some(self.links[place as usize].next).filter(|&next| next != head)?;
        }
        Some(place)
    }

    /// Files the entries that have arrived since it last did.
    #[inline]
    pub fn catch_up<T>(&mut self, nodes: &[Node<T>], last: u32, next_serial: u64) {
        if self.known != next_serial {
            self.file(nodes, last);
            self.known = next_serial;
        }
    }

    fn file<T>(&mut self, nodes: &[Node<T>], last: u32) {
        self.links.resize(nodes.len(), Links::default());
        if self.heads.len() < nodes.len() {
            self.heads = vec![NONE; nodes.len().next_power_of_two()];
            (self.known, self.census) = (0, [0; 4]);
        }
        let (mut earliest_new, mut place) = (NONE, last);
        while let Some(node) = nodes.get(place as usize).filter(|node| node.serial >= self.known) {
            earliest_new = std::mem::replace(&mut place, node.previous);
        }
        while let Some(node) = nodes.get(earliest_new as usize) {
            self.insert(&node.key, std::mem::replace(&mut earliest_new, node.next));
        }
    }

    fn insert(&mut self, key: &Envelope, place: u32) {
        self.census[wildcards(key)] += 1;
        let bucket = self.bucket(&blur(key, self.wildcards));
        let (previous, next) = match self.heads[bucket] {
            NONE => {
                self.heads[bucket] = place;
                (place, place)
            }
            head => {
                let tail = std::mem::replace(&mut self.links[head as usize].previous, place);
                self.links[tail as usize].next = place;
                (tail, head)
            }
        };
        self.links[place as usize] = Links { previous, next };
    }

    #[inline]
    pub fn remove<T>(&mut self, nodes: &[Node<T>], place: u32) {
        let node = &nodes[place as usize];
        if node.serial >= self.known {
            return;
        }
        self.census[wildcards(&node.key)] -= 1;
        let Links { previous, next } = self.links[place as usize];
        self.links[previous as usize].next = next;
        self.links[next as usize].previous = previous;
        let bucket = self.bucket(&blur(&node.key, self.wildcards));
        let head = &mut self.heads[bucket];
        if *head == place {
            *head = if next == place { NONE } else { next };
        }
    }
}
