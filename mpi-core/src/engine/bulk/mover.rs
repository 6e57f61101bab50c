//! Both ends together, as the protocols see them.

use super::lender::Lender;
use super::packet::{CLEAR, DATA, DONE, DROPPED, Loan, WROTE};
use super::taker::{InflowId, Match, Taker};
use crate::Buffer;
use crate::engine::envelope::Envelope;
use crate::engine::packet::{header, kind, rest};
use crate::engine::requests::{Request, Requests, State};
use crate::engine::target::Target;
use crate::engine::wire::{Lanes, Wire};
use crate::transport::Header;

/// The regions that are on their way from or to this rank.
#[derive(Default)]
pub struct Bulk {
    pub(in crate::engine) lender: Lender,
    pub(in crate::engine) taker: Taker,
}

impl Bulk {
    /// Lends `buffer` to `peer`, which is not lost. The request completes when that has taken it.
    pub fn lend(
        &mut self,
        wire: &mut Wire,
        requests: &mut Requests,
        peer: usize,
        buffer: Buffer,
    ) -> (Request, Loan) {
        let (send, offer) = (requests.add(State::Queued, None), self.lender.offer(wire, peer, &buffer));
        (send, self.lender.lend(requests, peer, send, buffer, offer))
    }

    /// Starts to fill `buffer` from what `peer` has lent.
    pub fn take(&mut self, requests: &mut Requests, peer: usize, loan: Loan, buffer: Buffer) -> Request {
        let request = requests.add(State::Filling, None);
        let target = Target { request, buffer, fold: None, context: 0 };
        self.taker.take(Match { target, peer, envelope: Envelope::default(), loan, is_idle: false });
        request
    }

    /// Tells `peer` that its loan will not be taken, which cancels its send.
    pub fn decline(lanes: &mut Lanes, peer: usize, loan: u64) {
        lanes.post(peer, header(DROPPED, loan, 0), &[]);
    }

    /// The inflow that a packet of this protocol carries bytes for.
    pub(in crate::engine) fn inflow(header: Header) -> Option<InflowId> {
        (kind(header) == DATA).then(|| InflowId::of(header.0))
    }

    /// Gives whether the packet may have ended a wait, if it makes sense.
    #[inline]
    pub(in crate::engine) fn deliver(
        &mut self,
        requests: &mut Requests,
        peer: usize,
        header: Header,
        payload: &[u8],
    ) -> Option<bool> {
        match kind(header) {
            DATA => self.taker.fill(requests, peer, InflowId::of(header.0), payload.len(), payload),
            WROTE => self.taker.fill(requests, peer, InflowId::of(header.0), rest(header) as usize, &[]),
            CLEAR | DONE | DROPPED => {
                self.lender.hear(peer, header, payload);
                Some(true)
            }
            _ => None,
        }
    }
}
