//! The two directions together, as the engine sees them.

use super::audit::Audit;
use super::credit::{Credit, price};
use super::early::{Early, Message};
use super::packet::{self, CREDIT, EAGER};
use super::receiver::{Receiver, Wanted, loss};
use super::sender::{Outgoing, SendMode, Sender};
use crate::engine::envelope::Envelope;
use crate::engine::packet::kind;
use crate::engine::protocol::Parts;
use crate::engine::requests::{Note, Request, Requests, State, Status};
use crate::engine::wire::{Lanes, Wire};
use crate::transport::Header;
use crate::{Buffer, Fold, Result};

/// One packet in so many comes through a poll, so that the other peers are heard too.
const POLL_EVERY: u64 = 256;
/// One non-blocking send in so many that find no credit looks whether some has come back.
const LOOK_EVERY: u32 = 256;

pub struct Tagged {
    pub sender: Sender,
    pub receiver: Receiver,
    /// How many sends in a row have found no credit.
    dry_sends: u32,
}

impl Tagged {
    pub fn new(early_bytes: usize, size: usize, audit: Option<Audit>) -> Self {
        let receiver = Receiver::new(Credit::new(early_bytes, size), audit);
        Self { sender: Sender::default(), receiver, dry_sends: 0 }
    }

    /// Sends a short message with no request, if nothing stands in its way. Gives whether it has all left.
    #[inline(always)]
    pub fn try_short(
        &mut self,
        wire: &mut Wire,
        peer: usize,
        envelope: Envelope,
        buffer: &Buffer,
        mode: SendMode,
    ) -> Option<bool> {
        (self.receiver.audit.is_none() && mode.is_standard() && !self.sender.has_line(peer)).then_some(())?;
        let packet = (packet::opening(EAGER, envelope), &buffer.payload(0, buffer.len()));
        wire.try_short(peer, packet, price(buffer.len()), mode == SendMode::Blocking)
    }

    /// Whether to poll before a send: a rank that only sends has not seen the credit that came back.
    pub fn wants_credit(&mut self, lanes: &Lanes, peer: usize, len: usize, mode: SendMode) -> bool {
        let is_dry = price(len) > lanes.all[peer].credit.balance && len <= lanes.all[peer].limits.eager;
        self.dry_sends = if is_dry { self.dry_sends.wrapping_add(1) } else { 0 };
        is_dry
            && !self.sender.has_line(peer)
            && (mode == SendMode::Blocking || self.dry_sends % LOOK_EVERY == 1)
    }

    pub fn send(
        &mut self,
        parts: &mut Parts<'_>,
        request: Request,
        note: Note,
        buffer: &Buffer,
        mode: SendMode,
    ) {
        let is_home = (note.peer as usize) < parts.wire.ranks;
        let label =
            self.receiver.audit.as_ref().filter(|_| is_home).map(|audit| Box::new(audit.label(buffer)));
        let send =
            Outgoing { request, envelope: note.envelope, buffer: buffer.clone(), mode, label, sent: 0 };
        self.sender.start(parts, note.peer as usize, send);
    }

    /// The place of the earliest message that is `wanted`, or the loss that rules one out.
    #[inline(always)]
    pub fn look(&mut self, lanes: &Lanes, wanted: Wanted<'_>) -> Option<Result<u32>> {
        match self.receiver.early.queue.find_message(&wanted.pattern) {
            Some(place) => Some(Ok(place)),
            None if lanes.lost.is_empty() => None,
            None => loss(lanes, wanted.peer, wanted.group).map(Err),
        }
    }

    /// The status of the early message at `place`.
    pub fn probe(&mut self, place: u32) -> Status {
        let queue = &mut self.receiver.early.queue;
        Status::of(queue.key(place), queue.get_mut(place).len())
    }

    /// Sets aside the early message at `place`.
    #[inline]
    pub fn claim(&mut self, place: u32) -> Message {
        self.receiver.remove_early(place)
    }

    /// The shortest way in, with no request: receives the message that is `wanted` where it lies, if
    /// that is whole and fits. It is the earliest early one, or else the peer's next packet.
    #[inline(always)]
    pub fn receive_directly(
        &mut self,
        wire: &mut Wire,
        wanted: Wanted<'_>,
        buffer: &Buffer,
        fold: Option<&Fold>,
        may_spin: bool,
    ) -> Option<Status> {
        let (peer, receiver) = (wanted.peer as usize, &mut self.receiver);
        if let Some(place) = receiver.early.queue.find_message(&wanted.pattern) {
            return Self::receive_stored(receiver, wire, place, wanted.pattern, buffer, fold);
        }
        let lane = wire.lanes.all.get_mut(peer)?;
        if buffer.len() >= lane.short || lane.traffic.packets_received % POLL_EVERY == POLL_EVERY - 1 {
            return None;
        }
        let transport = wire.links.get(lane.link);
        let (header, bytes) = transport.peek(peer, may_spin)?;
        let envelope = packet::envelope(header);
        // A receive that was posted before has the first claim.
        if kind(header) != EAGER
            || !wanted.pattern.accepts(&envelope)
            || receiver.posted.find_pattern(&envelope).is_some()
        {
            return None;
        }
        let status = store_whole(wanted.pattern, envelope, bytes, buffer, fold)?;
        transport.skip(peer);
        lane.traffic.packets_received += 1;
        receiver.credit.refund(wire, peer, status.len);
        Some(status)
    }

    #[inline(never)]
    fn receive_stored(
        receiver: &mut Receiver,
        lanes: &mut Lanes,
        place: u32,
        pattern: Envelope,
        buffer: &Buffer,
        fold: Option<&Fold>,
    ) -> Option<Status> {
        let envelope = receiver.early.queue.key(place);
        let Early::Stored { peer, bytes } = receiver.early.queue.get_mut(place) else { return None };
        let status = store_whole(pattern, envelope, bytes, buffer, fold)?;
        receiver.credit.refund(lanes, *peer as usize, status.len);
        receiver.early.remove(place);
        Some(status)
    }

    #[inline(always)]
    pub fn is_eager(header: Header) -> bool {
        kind(header) == EAGER
    }

    /// Takes a packet that is not eager. Gives whether it may have ended a wait, if it makes sense.
    pub fn deliver(
        &mut self,
        parts: &mut Parts<'_, Lanes>,
        peer: usize,
        header: Header,
        payload: &[u8],
    ) -> Option<bool> {
        if kind(header) != CREDIT {
            return self.receiver.deliver(parts, peer, header, payload);
        }
        let balance = &mut parts.wire.all[peer].credit.balance;
        *balance = balance.saturating_add(header.0 as usize);
        Some(false)
    }

    pub fn cancel(&mut self, parts: &mut Parts<'_>, request: Request) {
        match parts.requests.get(request).map(|operation| (&operation.state, operation.note)) {
            Some((&State::Posted(place), _)) => {
                self.receiver.posted.remove(place);
                parts.requests.finish(request, Status::CANCELLED);
            }
            Some((State::Done(_), _)) => {}
            Some((_, Some(note))) if note.is_outgoing => self.sender.cancel(parts, request, note),
            _ => {}
        }
    }

    /// Not 0 if there may be something to do that no arrival will prompt.
    #[inline(always)]
    pub fn chores(&self, requests: &Requests) -> usize {
        let early = &self.receiver.early;
        self.sender.chores() | requests.reported.len() | early.prepaid | usize::from(early.bookmark.is_some())
    }
}

/// Puts a whole message into the buffer of a receive, unless that would have to fail.
#[inline(always)]
fn store_whole(
    pattern: Envelope,
    envelope: Envelope,
    bytes: &[u8],
    buffer: &Buffer,
    fold: Option<&Fold>,
) -> Option<Status> {
    let fits = bytes.len() == buffer.len() || bytes.len() < buffer.len() && !pattern.is_collective();
    if !fits || pattern.context != envelope.context {
        return None;
    }
    match fold {
        None => buffer.write(0, bytes),
        Some(fold) => fold.apply(buffer, 0, bytes),
    }
    Some(Status::of(envelope, bytes.len()))
}
