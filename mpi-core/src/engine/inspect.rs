//! What a rank is waiting for, and what waits for it: the engine's state, as reports need it.

use super::request::{Operation, Stage};
use super::{Engine, Envelope};
use crate::context::Context;
use crate::observer::{Awaited, CommName, Transfer};

impl Engine {
    /// Has reports call the communicator of `context` by `name`, or by its number again.
    pub fn set_comm_name(&mut self, context: Context, name: Option<String>) {
        match name {
            Some(name) => self.comm_names.insert(context.0, name),
            None => self.comm_names.remove(&context.0),
        };
    }

    pub(crate) fn comm_name(&self, context: u64) -> CommName<'_> {
        let context = Context::of(context).0;
        CommName { context, given: self.comm_names.get(&context).map(String::as_str) }
    }

    /// The packets that this rank has sent and received, unless it has work in hand that goes on
    /// without another packet's arrival.
    pub fn packets_at_rest(&self) -> Option<(u64, u64)> {
        let is_busy = self.chores.len() | self.busy.len() | self.flushing.len() | self.prepaid != 0
            || self.has_runnable()
            || self.operations.ids().any(|id| self.operations[id].stage == Stage::Fetching);
        let traffic = self.peers.iter().map(|peer| peer.traffic);
        (!is_busy)
            .then(|| traffic.fold((0, 0), |sum, it| (sum.0 + it.packets_sent, sum.1 + it.packets_received)))
    }

    /// The sends and receives that a thread which waits for `awaited` may be held up by.
    pub fn obstacles(&self, awaited: Awaited) -> impl Iterator<Item = Transfer<'_>> {
        let (ids, probe) = match awaited {
            Awaited::Request(it) if self.operations.stage(it.0) != Stage::External => (it.0..it.0 + 1, None),
            Awaited::Request(_) | Awaited::Some => (self.operations.ids(), None),
            Awaited::Message(peer, pattern) => (0..0, Some(self.transfer(false, peer, pattern, 0))),
            Awaited::Launcher => (0..0, None),
        };
        ids.filter_map(|id| self.in_progress(&self.operations[id])).chain(probe)
    }

    /// The messages that no receive has matched, newest first.
    pub fn unmatched(&self) -> impl Iterator<Item = Transfer<'_>> {
        let messages = self.early.newest_first();
        messages.map(|(place, early)| self.transfer(false, early.peer(), self.early.key(place), early.len()))
    }

    pub(super) fn in_progress(&self, operation: &Operation) -> Option<Transfer<'_>> {
        let is_outgoing = match operation.stage {
            Stage::Queued | Stage::Begun | Stage::Announced | Stage::Flushing => true,
            Stage::Posted(_) | Stage::Receiving | Stage::Fetching => false,
            Stage::Free | Stage::External | Stage::Done => return None,
        };
        Some(self.transfer(is_outgoing, operation.peer, operation.envelope, operation.buffer.len()))
    }

    pub(super) fn transfer(
        &self,
        is_outgoing: bool,
        peer: u32,
        envelope: Envelope,
        len: usize,
    ) -> Transfer<'_> {
        Transfer {
            is_outgoing,
            peer: (peer != Envelope::ANY_SOURCE).then_some(peer as usize),
            comm: self.comm_name(envelope.context),
            tag: (envelope.tag != Envelope::ANY_TAG).then_some(envelope.tag),
            is_collective: envelope.context & Context::COLLECTIVE != 0,
            len,
        }
    }
}
