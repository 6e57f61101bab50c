//! The way out: a send goes straight to its transport if it can, and else waits its turn.

use std::time::{Duration, Instant};

use super::audit::Label;
use super::credit::price;
use super::packet::{
    ANNOUNCE, BEGIN, BUFFERABLE, CANCEL, EAGER, FAILURE, IDLE, LABEL, MORE, PREPAID, opening,
};
use crate::engine::bulk::Loan;
use crate::engine::envelope::Envelope;
use crate::engine::lines::Lines;
use crate::engine::packet::{header, kind};
use crate::engine::protocol::Parts;
use crate::engine::requests::{Note, Request, Requests, State, Status};
use crate::engine::wire::{Lanes, Wire};
use crate::transport::Urgency;
use crate::{Buffer, Error};

/// The least and the most time between two knocks for a cancelled send.
const KNOCKS: (Duration, Duration) = (Duration::from_millis(1), Duration::from_secs(1));
/// One non-blocking send in so many that find no credit looks whether some has come back.
const LOOK_EVERY: u32 = 256;

/// When a send may complete, and what its caller does meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMode {
    /// As soon as the buffer is free again.
    Standard,
    /// Likewise, and the caller waits for nothing else until then, so it has time to help.
    Blocking,
    /// Only once a receive has matched it.
    Synchronous,
    /// No bytes go, and the matching receive fails: how a collective passes an error on.
    Failure,
}

impl SendMode {
    #[inline(always)]
    pub(crate) fn is_standard(self) -> bool {
        matches!(self, Self::Standard | Self::Blocking)
    }
}

/// Sends a whole message as one packet, with no request, if it is short and there is room and credit
/// for it. Gives whether it has left its transport too.
#[inline(always)]
pub fn try_short(
    wire: &mut Wire,
    to: usize,
    envelope: Envelope,
    buffer: &Buffer,
    mode: SendMode,
) -> Option<bool> {
    let (payload, price) = (buffer.payload(0, buffer.len()), price(buffer.len()));
    let lane = &mut wire.lanes.all[to];
    if payload.len() >= lane.short || price > lane.credit.balance || wire.lanes.backlog.is_busy(to) {
        return None;
    }
    let transport = wire.links.get(lane.link);
    let urgency =
        if mode == SendMode::Blocking { Urgency::Now } else { lane.urgency(transport, to, wire.polls) };
    transport.try_send(to, opening(EAGER, envelope), &payload, urgency).then_some(())?;
    lane.credit.balance -= price;
    lane.traffic.packets_sent += 1;
    lane.traffic.count(payload.len());
    Some(transport.is_flushed(to))
}

/// A send in its peer's line. A cancelled one stays there, and is dropped when its turn comes.
pub struct Outgoing {
    pub request: Request,
    pub envelope: Envelope,
    pub buffer: Buffer,
    pub mode: SendMode,
    pub label: Option<Box<Label>>,
    /// How many of its bytes have left.
    pub sent: usize,
}

#[derive(Default)]
pub struct Sender {
    pub(in crate::engine) lines: Lines<Outgoing>,
    /// Cancelled sends that may be waiting for a peer, with that peer.
    recalls: Vec<(usize, Request)>,
    /// When to knock for them, and how long after that again.
    next_knock: Option<(Instant, Duration)>,
    /// How many sends in a row have found no credit.
    dry_sends: u32,
}

impl Sender {
    /// Whether to poll before a send: a rank that only sends has not seen the credit that came back.
    pub fn wants_credit(&mut self, lanes: &Lanes, peer: usize, len: usize, mode: SendMode) -> bool {
        let is_dry = price(len) > lanes.all[peer].credit.balance && len <= lanes.limits(peer).eager;
        self.dry_sends = if is_dry { self.dry_sends.wrapping_add(1) } else { 0 };
        let is_due = mode == SendMode::Blocking || self.dry_sends % LOOK_EVERY == 1;
        is_dry && is_due && !self.lines.is_busy(peer)
    }

    pub fn start(&mut self, parts: &mut Parts<'_>, peer: usize, mut send: Outgoing) {
        if let Some(error) = parts.wire.loss(peer) {
            return parts.requests.fail(send.request, error);
        }
        if parts.wire.backlog.is_busy(peer) {
            parts.wire.pump();
        }
        if self.lines.serve(peer, |first, _| first.advance(parts, peer)) || !send.advance(parts, peer) {
            self.lines.push(peer, send);
        }
    }

    #[inline(always)]
    pub fn chores(&self) -> usize {
        self.lines.busy() | self.recalls.len()
    }

    /// Sends what there is room for. Returns whether that was anything.
    pub fn advance(&mut self, parts: &mut Parts<'_>) -> bool {
        let mut moved = false;
        self.lines.serve_all(|peer, send, _| {
            let sent = send.sent;
            let has_left = send.advance(parts, peer);
            moved |= has_left || send.sent != sent;
            has_left
        });
        if let Some((due, pause)) = self.next_knock.filter(|(due, _)| Instant::now() >= *due) {
            self.recalls.retain(|&(_, send)| !parts.requests.is_done(send));
            self.recalls.sort_by_key(|&(peer, _)| peer);
            for sends in self.recalls.chunk_by(|a, b| a.0 == b.0) {
                parts.wire.knock(sends[0].0);
            }
            let next = (due.max(Instant::now()) + pause, (pause * 2).min(KNOCKS.1));
            self.next_knock = (!self.recalls.is_empty()).then_some(next);
        }
        moved
    }

    /// Takes a send back, or sees to it that it completes even if its receiver is outside MPI.
    pub fn cancel(&mut self, Parts { wire, requests, bulk }: Parts<'_>, send: Request, note: Note) {
        let peer = note.peer();
        match requests.state(send) {
            Some(State::Queued) => return requests.finish(send, Status::CANCELLED),
            Some(&State::Lent(loan)) => {
                let is_unpaid = |kind: u8| kind & !(IDLE | BUFFERABLE) == ANNOUNCE;
                let names_it = |payload: &[u8]| Loan::decode(payload).is_some_and(|it| it.number == loan);
                if wire.retract(peer, |header, payload| is_unpaid(kind(header)) && names_it(payload)) {
                    return requests.finish(bulk.lender.revoke(wire, loan), Status::CANCELLED);
                }
                let urgency = wire.urgency(peer);
                wire.tell(peer, header(CANCEL, loan, 0), &[], urgency);
            }
            _ => {}
        }
        self.recalls.push((peer, send));
        if self.next_knock.is_none_or(|(_, pause)| pause > KNOCKS.0) {
            self.next_knock = Some((Instant::now() + KNOCKS.0, KNOCKS.0));
        }
    }

    pub fn lose(&mut self, requests: &mut Requests, peer: usize, error: &Error) {
        for send in self.lines.remove(peer) {
            if !requests.is_done(send.request) {
                requests.fail(send.request, error);
            }
        }
    }
}

impl Outgoing {
    /// Moves the first send of a line on. Returns whether it has left the line.
    fn advance(&mut self, parts: &mut Parts<'_>, peer: usize) -> bool {
        match parts.requests.state(self.request) {
            Some(State::Queued) => match self.open(parts, peer) {
                Some(has_left) => return has_left,
                None => parts.requests.at(self.request).move_on(State::Begun),
            },
            Some(State::Begun) => {}
            _ => return true,
        }
        let len = self.buffer.len();
        while self.sent < len {
            let piece = self.buffer.payload(self.sent, parts.wire.piece(peer, len).min(len - self.sent));
            if !parts.wire.try_send(peer, header(MORE, 0, 0), &piece, Urgency::Now) {
                return false;
            }
            self.sent += piece.len();
        }
        parts.wire.finish_send(parts.requests, peer, self.request);
        true
    }

    /// Chooses how the message goes, and sends its first packet. Gives whether the send has left the
    /// line, or `None` if it has begun and the rest is to follow.
    fn open(&mut self, Parts { wire, requests, bulk }: &mut Parts<'_>, peer: usize) -> Option<bool> {
        let (envelope, mode, len) = (self.envelope, self.mode, self.buffer.len());
        // A label that is repeated does no harm.
        let label = self.label.as_deref().map(|label| bytemuck::bytes_of(label).into());
        if wire.backlog.is_busy(peer)
            || label.is_some_and(|it| !wire.try_send(peer, header(LABEL, 0, 0), &it, Urgency::Soon))
        {
            return Some(false);
        }
        let lane = &wire.all[peer];
        let is_bufferable = mode.is_standard() && len <= lane.limits.eager;
        let is_prepaid = is_bufferable && price(len) <= lane.credit.balance;
        let is_whole = len <= lane.piece(len) && self.label.is_none();
        let is_failure = mode == SendMode::Failure;
        let offer = if is_failure { None } else { bulk.lender.offer(wire, peer, &self.buffer) };
        let urgency = if mode == SendMode::Blocking { Urgency::Now } else { wire.urgency(peer) };
        let is_lent = !is_failure && (!is_prepaid || offer.is_some());
        if is_lent {
            let flag = |flag, is_set: bool| flag * u8::from(is_set);
            let flags = flag(IDLE, mode == SendMode::Blocking)
                | flag(BUFFERABLE, is_bufferable)
                | flag(PREPAID, is_prepaid);
            let loan = bulk.lender.lend(requests.at(self.request), peer, self.buffer.clone(), offer);
            loan.with_bytes(|loan| wire.tell(peer, opening(ANNOUNCE | flags, envelope), loan, urgency));
        } else {
            let length = len.to_ne_bytes();
            let (kind, payload, sent) = match mode {
                SendMode::Failure => (FAILURE, [][..].into(), len),
                _ if is_whole => (EAGER, self.buffer.payload(0, len), len),
                _ => (BEGIN, length[..].into(), 0),
            };
            let urgency = if sent < len { Urgency::Soon } else { urgency };
            if !wire.try_send(peer, opening(kind, envelope), &payload, urgency) {
                return Some(false);
            }
            self.sent = sent;
        }
        wire.all[peer].credit.balance -= if is_prepaid { price(len) } else { 0 };
        is_lent.then_some(true)
    }
}
