//! A hash index over a queue: for each key, a circular chain of its entries, earliest first.

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::{Envelope, NONE, Node};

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
        context: key.context,
        source: if wildcards & ANY_SOURCE == 0 { key.source } else { Envelope::ANY_SOURCE },
        tag: if wildcards & ANY_TAG == 0 { key.tag } else { Envelope::ANY_TAG },
    }
}

fn hash(key: &Envelope) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let rest = u64::from(key.source) << 32 | u64::from(key.tag as u32);
    let product = u128::from(key.context.wrapping_mul(ODD) ^ rest) * u128::from(ODD);
    (product >> 64) as u64 ^ product as u64
}

#[derive(Clone, Copy, Default)]
struct Links {
    previous: u32,
    next: u32,
}

pub struct Index {
    /// Entries are filed under their key, blurred by this.
    wildcards: usize,
    /// The earliest entry of each chain.
    heads: HashTable<u32>,
    /// By place.
    links: Vec<Links>,
    /// It knows exactly the entries with a serial below this.
    known: u64,
    /// How many of those have each choice of wildcards in their own key.
    census: [usize; 4],
}

impl Index {
    pub fn new(wildcards: usize) -> Self {
        Self { wildcards, heads: HashTable::new(), links: Vec::new(), known: 0, census: [0; 4] }
    }

    pub fn has_keys_with(&self, wildcards: usize) -> bool {
        self.census[wildcards] != 0
    }

    pub fn earliest<T>(&self, nodes: &[Node<T>], key: &Envelope) -> Option<u32> {
        self.heads.find(hash(key), |&head| blur(&nodes[head as usize].key, self.wildcards) == *key).copied()
    }

    /// Files the entries that have arrived since it last did.
    pub fn catch_up<T>(&mut self, nodes: &[Node<T>], last: u32, next_serial: u64) {
        if self.known == next_serial {
            return;
        }
        self.links.resize(nodes.len(), Links::default());
        let (mut earliest_new, mut place) = (NONE, last);
        while let Some(node) = nodes.get(place as usize).filter(|node| node.serial >= self.known) {
            earliest_new = std::mem::replace(&mut place, node.previous);
        }
        while let Some(node) = nodes.get(earliest_new as usize) {
            self.insert(nodes, std::mem::replace(&mut earliest_new, node.next));
        }
        self.known = next_serial;
    }

    fn insert<T>(&mut self, nodes: &[Node<T>], place: u32) {
        self.census[wildcards(&nodes[place as usize].key)] += 1;
        let filed_under = |place: u32| blur(&nodes[place as usize].key, self.wildcards);
        let key = filed_under(place);
        let entry =
            self.heads.entry(hash(&key), |&head| filed_under(head) == key, |&head| hash(&filed_under(head)));
        self.links[place as usize] = match entry {
            Entry::Vacant(entry) => {
                entry.insert(place);
                Links { previous: place, next: place }
            }
            Entry::Occupied(entry) => {
                let head = *entry.get();
                let tail = std::mem::replace(&mut self.links[head as usize].previous, place);
                self.links[tail as usize].next = place;
                Links { previous: tail, next: head }
            }
        };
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
        if let Ok(mut head) =
            self.heads.find_entry(hash(&blur(&node.key, self.wildcards)), |&head| head == place)
        {
            if next == place {
                head.remove();
            } else {
                *head.get_mut() = next;
            }
        }
    }
}
