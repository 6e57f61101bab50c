//! Hands each packet that a transport delivers to its protocol, by the kind in its header.

use std::ptr::NonNull;

use super::bulk::{CLEAR, DATA, DONE, DROPPED, Piece, WROTE};
use super::packet::{FIRST_BULK_KIND, kind, rest};
use super::protocol::{Parts, Protocol};
use super::tagged::{EAGER, Receiver};
use super::wire::{LOCAL, Lanes};
use crate::Error;
use crate::transport::{Flow, Header, Limits, Sink};

/// Where one transport puts what it finds. It is believed only about the peers that it carries.
pub(super) struct Arrivals<'a> {
    pub link: u16,
    pub parts: Parts<'a, Lanes>,
    pub receiver: &'a mut Receiver,
    pub others: &'a mut [(u8, Box<dyn Protocol>)],
}

impl Arrivals<'_> {
    /// After a packet that may have ended a wait: with no receive posted, the next message is better
    /// left in the transport than copied aside.
    #[inline(always)]
    fn flow(&mut self, peer: usize, may_end_wait: Option<bool>) -> Flow {
        match may_end_wait {
            Some(true) if self.receiver.posted.is_empty() => Flow::Stop,
            Some(_) => Flow::Continue,
            None => {
                self.parts.wire.distrust(peer);
                Flow::Stop
            }
        }
    }

    /// Gives whether the packet may have ended a wait, if it makes sense.
    #[inline(never)]
    fn dispatch(&mut self, peer: usize, header: Header, payload: &[u8]) -> Option<bool> {
        let Parts { wire, requests, bulk } = &mut self.parts;
        match kind(header) {
            ..FIRST_BULK_KIND => self.receiver.deliver(&mut self.parts, peer, header, payload),
            DATA => bulk.taker.fill(requests, Piece::of(peer, header, payload.len()), payload),
            WROTE => bulk.taker.fill(requests, Piece::of(peer, header, rest(header) as usize), &[]),
            CLEAR | DONE | DROPPED => {
                bulk.lender.hear(peer, header, payload);
                Some(true)
            }
            kind => {
                let (_, protocol) = self.others.iter_mut().find(|other| other.0 == kind)?;
                protocol.deliver(Parts { wire, requests, bulk }, peer, header, payload);
                // After a long packet it may have one to send, into the lines that it has just read.
                Some(payload.len() >= 4096)
            }
        }
    }
}

impl Sink for Arrivals<'_> {
    #[inline]
    fn deliver(&mut self, peer: usize, header: Header, payload: &[u8]) -> Flow {
        if !self.parts.wire.admit(self.link, peer) {
            return Flow::Continue;
        }
        let outcome = match kind(header) {
            EAGER => Some(self.receiver.deliver_eager(&mut self.parts, peer, header, payload)),
            _ => self.dispatch(peer, header, payload),
        };
        self.flow(peer, outcome)
    }

    fn landing(&mut self, peer: usize, header: Header, len: usize) -> Option<NonNull<u8>> {
        if !self.parts.wire.is_route(self.link, peer) || self.parts.wire.loss(peer).is_some() {
            return None;
        }
        let piece = match kind(header) {
            DATA => Piece::of(peer, header, len),
            _ => self.receiver.landing(&mut self.parts, peer, header, len)?,
        };
        self.parts.bulk.taker.landing(piece)
    }

    fn landed(&mut self, peer: usize, _: Header, _: usize) -> Flow {
        let Parts { wire, requests, bulk } = &mut self.parts;
        if !wire.is_route(self.link, peer) {
            return Flow::Continue;
        }
        // If the peer is lost, losing it again fails the receive that was kept for this.
        let landing = bulk.taker.landed(peer).filter(|_| wire.admit(self.link, peer));
        let outcome = landing.and_then(|piece| bulk.taker.fill(requests, piece, &[]));
        self.flow(peer, outcome)
    }

    fn fetched(&mut self, token: u32, succeeded: bool) {
        let Parts { wire, bulk, .. } = &mut self.parts;
        bulk.taker.fetched(token, succeeded, |peer| wire.is_route(self.link, peer));
    }

    fn lost(&mut self, peer: usize, error: Error) {
        // A transport that is cut off for good may also give up the rank itself.
        if self.parts.wire.is_route(self.link, peer) || self.parts.wire.is_route(LOCAL, peer) {
            self.parts.wire.lose(peer, error, true);
        }
    }

    fn set_limits(&mut self, peer: usize, limits: Limits) {
        if self.parts.wire.is_route(self.link, peer) && self.parts.wire.loss(peer).is_none() {
            self.parts.wire.all[peer].set_limits(limits);
        }
    }
}
