//! What the engine keeps for each rank of the job, and what it does when one is lost.

use std::collections::VecDeque;

use super::packet::Control;
use super::request::Stage;
use super::{Chore, Engine, Envelope};
use crate::{Error, error};

/// What an eager message costs in credit beyond its bytes: the receiver's record of it.
const OVERHEAD: usize = 64;

/// The credit that an eager message of `len` bytes takes.
#[inline(always)]
pub(super) fn price(len: usize) -> usize {
    len.saturating_add(OVERHEAD)
}

/// What has passed between this rank and one peer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Messages sent.
    pub messages: u64,
    /// The bytes of those messages.
    pub bytes: u64,
    /// Packets that the transport has taken.
    pub packets_sent: u64,
    /// Packets that the transport has delivered.
    pub packets_received: u64,
}

/// Something that waits for room in the transport.
#[derive(Clone, Copy)]
pub(super) enum Waiting {
    Send(u32),
    Control(Control),
}

/// Bytes `next..end` of a send, which `receive` has asked for.
#[derive(Clone, Copy)]
pub(super) struct Stream {
    pub send: u32,
    pub receive: u32,
    pub next: usize,
    pub end: usize,
}

#[derive(Default)]
pub(super) struct Peer {
    /// The index of its transport.
    pub link: usize,
    /// The eager bytes that may still be sent to it.
    pub credit: usize,
    /// Credit that it has spent here, on messages since received.
    pub owed: usize,
    pub traffic: Traffic,
    /// Strictly in order, and ahead of the streams.
    pub backlog: VecDeque<Waiting>,
    pub streams: VecDeque<Stream>,
    /// Whether it is in the engine's list of peers with a backlog or streams.
    pub busy: bool,
    /// The receive that its `MORE` packets fill.
    pub inflow: u32,
    /// The receive that its transport is writing a packet into, or 0.
    pub landing: u32,
    /// How many non-blocking sends it has been given since which poll.
    pub burst: (u32, u64),
    pub lost: Option<Error>,
}

impl Engine {
    /// Notes that an eager message from `peer` takes no more memory here.
    #[inline(always)]
    pub(super) fn refund(&mut self, peer: usize, len: usize) {
        let state = &mut self.peers[peer];
        state.owed += price(len);
        if state.owed > self.budget / 4 {
            self.repay(peer);
        }
    }

    #[cold]
    fn repay(&mut self, peer: usize) {
        let bytes = std::mem::take(&mut self.peers[peer].owed);
        self.chores.push_back(Chore::Tell { peer, control: Control::Credit { bytes } });
    }

    /// Why nothing will come from `peer`; a wildcard may be waiting for any lost rank.
    pub(crate) fn loss(&self, peer: u32) -> Option<&Error> {
        let first = self.first_loss.as_ref()?;
        self.peers.get(peer as usize).map_or(Some(first), |state| state.lost.as_ref())
    }

    /// Gives up on a peer that breaks the protocol.
    #[cold]
    pub(super) fn distrust(&mut self, peer: usize) {
        let rank = self.rank;
        let error = error!(
            Intern,
            "rank {rank} got a packet from rank {peer} that makes no sense; do both run the same version of shrimpi?"
        );
        self.lose(peer, error, false);
    }

    /// Fails every operation that needs `peer`. Fetches and landings go on, and keep their buffers,
    /// unless the transport has `stopped` them.
    #[cold]
    pub(super) fn lose(&mut self, peer: usize, error: Error, stopped: bool) {
        self.events += 1;
        if let Some(hook) = self.loss_hook.take() {
            hook();
        }
        self.first_loss.get_or_insert_with(|| error.clone());
        let state = &mut self.peers[peer];
        let error = state.lost.get_or_insert(error).clone();
        (state.credit, state.inflow) = (0, 0);
        state.backlog.clear();
        state.streams.clear();
        let landing = state.landing;
        for id in self.operations.ids() {
            let operation = &self.operations[id];
            if operation.peer as usize != peer && operation.peer != Envelope::ANY_SOURCE {
                continue;
            }
            match operation.stage {
                Stage::Free | Stage::Done | Stage::External => continue,
                stage if !stopped && (stage == Stage::Fetching || id == landing) => continue,
                Stage::Posted(place) => drop(self.posted.remove(place)),
                _ => {}
            }
            self.fail(id, error.clone());
        }
    }
}
