//! Acts on the events of verbs: posts its letters, and settles what carries each peer.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use shrimpi_core::transport::{Header, Limits, Sink, Transport, Urgency};
use shrimpi_tcp::Tcp;
use shrimpi_verbs::{Event, Verbs};

use super::notice::Herald;

/// What carries a peer's packets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Carrier {
    /// Verbs does, or has yet to say. What comes by TCP is a letter.
    Verbs,
    Tcp,
    /// Nothing does: the peer has been reported lost, or is about to be.
    None,
}

pub struct Post {
    /// By peer, unless it is verbs.
    carriers: FxHashMap<usize, Carrier>,
    /// Whether any peer has TCP as its carrier.
    pub has_fallen_back: bool,
    /// The limits of a peer that falls back, if peers may.
    fallback: Option<Limits>,
    /// The letters that TCP has yet to take.
    outbox: VecDeque<(usize, Vec<u8>)>,
    herald: Herald,
}

impl Post {
    pub fn new(fallback: Option<Limits>, herald: Herald) -> Self {
        Self {
            carriers: FxHashMap::default(),
            has_fallen_back: false,
            fallback,
            outbox: VecDeque::new(),
            herald,
        }
    }

    #[inline]
    pub fn carrier(&self, peer: usize) -> Carrier {
        self.carriers.get(&peer).copied().unwrap_or(Carrier::Verbs)
    }

    pub fn give_up(&mut self, peer: usize) {
        self.carriers.insert(peer, Carrier::None);
    }

    /// Takes the events of `verbs`. Returns whether there were any.
    pub fn collect(&mut self, verbs: &mut Verbs, sink: &mut dyn Sink) -> bool {
        let mut moved = false;
        while let Some((peer, event)) = verbs.next_event() {
            moved = true;
            match (event, self.fallback) {
                (Event::Letter(_), _) if self.carrier(peer) == Carrier::None => {}
                (Event::Letter(letter), _) => self.outbox.push_back((peer, letter)),
                (Event::Linked(path), _) => self.herald.linked(peer, &path),
                (Event::Declined(why), Some(limits)) => {
                    self.herald.falls_back(peer, &why);
                    self.carriers.insert(peer, Carrier::Tcp);
                    self.has_fallen_back = true;
                    sink.set_limits(peer, limits);
                }
                (Event::Declined(why), None) => {
                    self.give_up(peer);
                    sink.lost(peer, self.herald.refuses(peer, &why));
                }
            }
        }
        moved
    }

    /// Hands letters to `tcp`, in order for each peer. Returns whether it took any.
    pub fn send(&mut self, tcp: &mut Tcp) -> bool {
        let (before, mut full) = (self.outbox.len(), Vec::new());
        self.outbox.retain(|(peer, letter)| {
            let taken = !full.contains(peer)
                && tcp.try_send(*peer, Header::default(), &letter.as_slice().into(), Urgency::Now);
            full.extend((!taken).then_some(*peer));
            !taken
        });
        self.outbox.len() < before
    }

    pub fn holds_letter_for(&self, peer: usize) -> bool {
        self.outbox.iter().any(|(other, _)| *other == peer)
    }

    pub fn drop_letters_for(&mut self, peer: usize) {
        self.outbox.retain(|(other, _)| *other != peer);
    }
}
