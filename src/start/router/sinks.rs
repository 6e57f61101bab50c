//! The sinks that the router gives its transports.

use std::ptr::NonNull;

use shrimpi_core::Error;
use shrimpi_core::transport::{Flow, Header, Sink};
use shrimpi_verbs::Verbs;

use super::post::{Carrier, Post};

/// Takes the letters out of what TCP delivers.
pub struct Tap<'a> {
    pub verbs: &'a mut Verbs,
    pub post: &'a mut Post,
    pub sink: &'a mut dyn Sink,
}

impl Sink for Tap<'_> {
    fn deliver(&mut self, peer: usize, header: Header, payload: &[u8]) -> Flow {
        // A peer without RDMA starts with a packet, and only its card tells so.
        if self.post.carrier(peer) == Carrier::Verbs {
            self.verbs.meet(peer);
            self.post.collect(self.verbs, self.sink);
        }
        match self.post.carrier(peer) {
            Carrier::Tcp => return self.sink.deliver(peer, header, payload),
            Carrier::Verbs => self.verbs.hear(peer, payload),
            Carrier::None => {}
        }
        self.post.collect(self.verbs, self.sink);
        Flow::Continue
    }

    fn landing(&mut self, peer: usize, header: Header, len: usize) -> Option<NonNull<u8>> {
        (self.post.carrier(peer) == Carrier::Tcp).then(|| self.sink.landing(peer, header, len))?
    }

    fn landed(&mut self, peer: usize, header: Header, len: usize) -> Flow {
        self.sink.landed(peer, header, len)
    }

    fn fetched(&mut self, token: u32, succeeded: bool) {
        self.sink.fetched(token, succeeded);
    }

    fn lost(&mut self, peer: usize, error: Error) {
        self.post.drop_letters_for(peer);
        match self.post.carrier(peer) {
            Carrier::Tcp => self.sink.lost(peer, error),
            Carrier::Verbs => {
                // Verbs reports it, once it has delivered what the peer sent before.
                self.post.give_up(peer);
                self.verbs.lose(peer, error);
            }
            Carrier::None => {}
        }
    }
}

/// The sink of a rank that is leaving.
pub struct Discard;

impl Sink for Discard {
    fn deliver(&mut self, _: usize, _: Header, _: &[u8]) -> Flow {
        Flow::Continue
    }

    fn landing(&mut self, _: usize, _: Header, _: usize) -> Option<NonNull<u8>> {
        None
    }

    fn landed(&mut self, _: usize, _: Header, _: usize) -> Flow {
        Flow::Continue
    }

    fn fetched(&mut self, _: u32, _: bool) {}

    fn lost(&mut self, _: usize, _: Error) {}
}
