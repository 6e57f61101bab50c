//! Both ends together, as the protocols see them.

use super::lender::Lender;
use super::packet::Loan;
use super::taker::Taker;
use crate::Buffer;
use crate::engine::envelope::Envelope;
use crate::engine::requests::{Note, Request, Requests, State};
use crate::engine::target::Target;
use crate::engine::wire::Wire;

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
        (send, self.lender.lend(requests.at(send), peer, buffer, offer))
    }

    /// Starts to fill `buffer` from what `peer` has lent.
    pub fn take(&mut self, requests: &mut Requests, peer: usize, loan: Loan, buffer: Buffer) -> Request {
        let request = requests.add(State::Filling, None);
        let target = Target { request, buffer, fold: None, context: 0 };
        self.taker.take(target, Note::incoming(peer, Envelope::default(), loan.len), loan, false);
        request
    }
}
