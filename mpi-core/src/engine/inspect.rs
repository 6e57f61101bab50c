//! What a rank is waiting for, and what waits for it: the engine's state, as reports need it.

use super::envelope::Envelope;
use super::progress::Engine;
use super::report::Transfer;
use super::requests::{Note, Operation, Request, State, Then};
use super::wire::Traffic;
use crate::context::Context;

/// What would end a wait.
#[derive(Clone, Copy, Debug)]
pub enum Awaited {
    /// Some of the requests in progress.
    Some,
    /// This one.
    Request(Request),
    /// A message that the pattern accepts, from this rank of the job or from any.
    Message(u32, Envelope),
    /// Word from the launcher that every rank has finalized.
    Launcher,
    /// Word from another job, which may come at any time.
    Outside,
}

impl Engine {
    /// Has reports call the communicator of `context` by `name`, or by its number again.
    pub fn set_comm_name(&mut self, context: Context, name: Option<String>) {
        let names = &mut self.receiver.names.0;
        match name {
            Some(name) => names.insert(context.0, name),
            None => names.remove(&context.0),
        };
    }

    pub(crate) fn comm_name(&self, context: Context) -> String {
        self.receiver.names.of(context)
    }

    /// What has passed between this rank and `peer`, and the name of the transport that carries it.
    pub fn traffic(&mut self, peer: usize) -> (Traffic, &'static str) {
        (self.wire.all[peer].traffic, self.wire.transport(peer).name(peer))
    }

    /// The peers in use, if the rank was set up with no routes.
    pub fn peers_in_use(&self) -> Vec<usize> {
        self.wire.all.sparse.1.keys().copied().collect()
    }

    /// The packets that this rank has sent and received, unless it has guests, or work in hand that
    /// goes on without another packet's arrival.
    pub fn packets_at_rest(&self) -> Option<(u64, u64)> {
        let is_busy = self.chores() | self.sender.lines.busy() | self.receiver.early.prepaid != 0
            || self.requests.has_runnable()
            || self.guests.1 != 0
            || self.bulk.taker.is_fetching()
            || self.others.iter().any(|(_, protocol)| protocol.is_serving());
        let rank = self.wire.links.local.rank;
        let live = self.wire.all.records.iter().filter(|lane| lane.lost.is_none());
        // Packets may have been lost with a peer. The pair's counts balance once both know of it.
        let marks = self.wire.lost.iter().map(|&peer| {
            let mark = crate::digest((rank.min(peer), rank.max(peer)));
            if rank < peer { (mark, 0) } else { (0, mark) }
        });
        let counts = live.map(|lane| (lane.traffic.packets_sent, lane.traffic.packets_received)).chain(marks);
        (!is_busy)
            .then(|| counts.fold((0, 0), |sum, it| (it.0.wrapping_add(sum.0), it.1.wrapping_add(sum.1))))
    }

    /// The sends and receives that a thread which waits for `awaited` may be held up by.
    pub fn obstacles(&self, awaited: Awaited) -> impl Iterator<Item = Transfer> {
        let in_progress = |it: &Operation| it.note.filter(|_| !matches!(it.state, State::Done(_)));
        let one = match awaited {
            Awaited::Request(request) => self.requests.get(request).and_then(in_progress),
            Awaited::Message(peer, envelope) => Some(Note::incoming(peer as usize, envelope, 0)),
            Awaited::Some | Awaited::Launcher | Awaited::Outside => None,
        };
        let may_be_any = one.is_none() && !matches!(awaited, Awaited::Launcher | Awaited::Outside);
        let all = self.requests.iter().take_while(move |_| may_be_any).filter_map(in_progress);
        all.chain(one).map(|note| self.receiver.names.describe(note))
    }

    /// The [`obstacles`](super::Protocol::obstacles) of the other protocols.
    pub fn other_obstacles(&self) -> impl Iterator<Item = (String, Vec<usize>)> {
        self.others.iter().flat_map(|(_, protocol)| protocol.obstacles())
    }

    /// The messages that no receive has matched, newest first.
    pub fn unmatched(&self) -> impl Iterator<Item = Transfer> {
        let queue = &self.receiver.early.queue;
        queue.newest_first().map(|(place, early)| self.receiver.names.describe(early.note(queue.key(place))))
    }

    /// The requests of a checked job that the application has neither completed nor freed, with what
    /// is known of each.
    pub fn open_requests(&self) -> impl Iterator<Item = Option<Transfer>> {
        let is_cancelled = |it: &Operation| matches!(&it.state, State::Done(status) if status.cancelled);
        let open = self.requests.iter().filter(|operation| operation.then == Then::Keep);
        let notes = open.map(move |operation| operation.note.filter(|_| !is_cancelled(operation)));
        // The request of a non-blocking collective stands for its messages.
        let notes = notes.filter(|note| note.is_none_or(|note| !note.envelope.is_collective()));
        notes.map(|note| note.map(|note| self.receiver.names.describe(note)))
    }

    /// Once every rank has finalized, cancels the sends that are left, and takes them from their
    /// owners. Those that then complete as cancelled were never received.
    pub fn recall_sends(&mut self) -> Vec<Request> {
        let left = self.requests.iter().filter(|it| matches!(it.state, State::Queued | State::Lent(_)));
        // A collective's own belong to its task.
        let left = left.filter(|it| it.note.is_none_or(|note| !note.envelope.is_collective()));
        let sends: Vec<_> = left.map(|send| send.name).collect();
        sends.iter().for_each(|&send| self.requests.at(send).then = Then::Keep);
        sends.iter().for_each(|&send| self.cancel(send));
        sends
    }

    /// The message of a recalled send that has completed, if it was never received.
    pub fn unreceived(&self, send: Request) -> Option<Transfer> {
        let note = self.requests.get(send)?.note?;
        self.requests.peek(send)?.cancelled.then(|| self.receiver.names.describe(note))
    }
}
