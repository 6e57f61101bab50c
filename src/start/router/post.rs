//! Stands between verbs and TCP: passes letters both ways, and settles what carries each peer.

use std::collections::VecDeque;
use std::ptr::NonNull;

use rustc_hash::FxHashMap;
use shrimpi_core::Error;
use shrimpi_core::transport::{Flow, Header, Limits, Sink, Transport, Urgency};
use shrimpi_tcp::Tcp;
use shrimpi_verbs::{Event, Verbs};

use super::Herald;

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
    pub verbs: Verbs,
    pub herald: Herald,
    /// The limits of a peer that falls back, if peers may.
    pub fallback: Option<Limits>,
    /// By peer, unless it is verbs.
    pub carriers: FxHashMap<usize, Carrier>,
    /// Whether any peer has TCP as its carrier.
    pub has_fallen_back: bool,
    /// The letters that TCP has yet to take.
    pub outbox: VecDeque<(usize, Vec<u8>)>,
}

impl Post {
    #[inline]
    pub fn carrier(&self, peer: usize) -> Carrier {
        self.carriers.get(&peer).copied().unwrap_or(Carrier::Verbs)
    }

    /// Takes the events of verbs. Returns whether there were any.
    pub fn collect(&mut self, sink: &mut dyn Sink) -> bool {
        let mut moved = false;
        while let Some((peer, event)) = self.verbs.next_event() {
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
                    self.carriers.insert(peer, Carrier::None);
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
}

/// Takes the letters out of what TCP delivers.
pub struct Tap<'a> {
    pub post: &'a mut Post,
    pub sink: &'a mut dyn Sink,
}

impl Sink for Tap<'_> {
    fn deliver(&mut self, peer: usize, header: Header, payload: &[u8]) -> Flow {
        // A peer without RDMA starts with a packet, and only its card tells so.
        if self.post.carrier(peer) == Carrier::Verbs {
            self.post.verbs.meet(peer);
            self.post.collect(self.sink);
        }
        match self.post.carrier(peer) {
            Carrier::Tcp => return self.sink.deliver(peer, header, payload),
            Carrier::Verbs => self.post.verbs.hear(peer, payload),
            Carrier::None => {}
        }
        self.post.collect(self.sink);
        Flow::Continue
    }

    fn landing(&mut self, peer: usize, header: Header, len: usize) -> Option<NonNull<u8>> {
        (self.post.carrier(peer) == Carrier::Tcp).then(|| self.sink.landing(peer, header, len))?
    }

    fn landed(&mut self, peer: usize, header: Header, len: usize) -> Flow {
        self.sink.landed(peer, header, len)
    }

    fn lost(&mut self, peer: usize, error: Error) {
        self.post.outbox.retain(|(other, _)| *other != peer);
        match self.post.carrier(peer) {
            Carrier::Tcp => self.sink.lost(peer, error),
            Carrier::Verbs => {
                // Verbs reports it, once it has delivered what the peer sent before.
                self.post.carriers.insert(peer, Carrier::None);
                self.post.verbs.lose(peer, error);
            }
            Carrier::None => {}
        }
    }
}
