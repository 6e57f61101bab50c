//! How far this rank has got with each peer. A stranger takes no memory.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;

use crate::handshake::Handshake;
use crate::link::Link;

#[derive(Default)]
pub enum Peer {
    /// Nothing has passed between the two ranks.
    #[default]
    Stranger,
    Meeting(Box<Handshake>),
    Linked(Box<Link>),
    /// It has been declined, or reported lost after so many deeds had ended.
    Gone(u64),
}

impl Peer {
    pub fn link(&mut self) -> Option<&mut Link> {
        match self {
            Self::Linked(link) => Some(link),
            Self::Meeting(handshake) => handshake.link.as_mut(),
            _ => None,
        }
    }
}

/// By rank in the job.
#[derive(Default)]
pub struct Peers(FxHashMap<usize, Peer>);

impl Peers {
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Peer> {
        self.0.values_mut()
    }
}

impl Index<usize> for Peers {
    type Output = Peer;

    #[inline]
    fn index(&self, peer: usize) -> &Peer {
        self.0.get(&peer).unwrap_or(&Peer::Stranger)
    }
}

impl IndexMut<usize> for Peers {
    #[inline]
    fn index_mut(&mut self, peer: usize) -> &mut Peer {
        self.0.entry(peer).or_default()
    }
}
