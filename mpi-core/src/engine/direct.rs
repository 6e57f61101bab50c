//! The shortest way in: a blocking receive takes its message straight from the transport, with no
//! operation and no queue. That keeps MPI's order only while nothing else could match.

use super::packet::{self, EAGER};
use super::{Engine, Envelope};
use crate::{Buffer, Fold};

/// One packet in so many comes through a poll, so that the other peers are heard too.
const POLL_EVERY: u64 = 256;

impl Engine {
    /// Receives the next packet from `peer`, if that is a whole message which `pattern` accepts, of
    /// at least `least` bytes and no more than `buffer` holds. Gives its envelope and its length.
    #[inline(always)]
    pub(crate) fn receive_directly(
        &mut self,
        (peer, pattern): (usize, &Envelope),
        (buffer, least): (&Buffer, usize),
        fold: Option<&Fold>,
        may_spin: bool,
    ) -> Option<(Envelope, usize)> {
        let state = self.peers.get_mut(peer)?;
        let link = &mut self.links[state.link];
        if buffer.len() >= link.short
            || !(self.operations.is_empty() && self.early.is_empty() && self.busy.is_empty())
            || state.traffic.packets_received % POLL_EVERY == POLL_EVERY - 1
            || state.lost.is_some()
        {
            return None;
        }
        let (header, bytes) = link.transport.peek(peer, may_spin)?;
        let (envelope, len) = (Envelope::of(header), bytes.len());
        if packet::kind(header) != EAGER
            || pattern.context != envelope.context
            || !pattern.accepts(&envelope)
            || len < least
            || len > buffer.len()
        {
            return None;
        }
        match fold {
            None => buffer.write(0, bytes),
            Some(fold) => fold.apply(buffer, 0, bytes),
        }
        link.transport.skip(peer);
        state.traffic.packets_received += 1;
        self.refund(peer, len);
        self.do_chores();
        Some((envelope, len))
    }
}
