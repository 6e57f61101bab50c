//! The way out: a send goes straight to its transport if it can, and else waits its turn.

use super::packet::{self, Announcement, Control, EAGER, MORE};
use super::peer::{Waiting, price};
use super::request::Stage;
use super::{Engine, Envelope, Request};
use crate::Buffer;
use crate::transport::{Access, Payload, Urgency};

/// So many non-blocking sends in a row leave at once; a longer burst may share packets.
const BURST: u32 = 4;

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

impl Engine {
    /// Starts to send `buffer` to `peer`, a rank in the job.
    #[inline(always)]
    pub(crate) fn send(
        &mut self,
        peer: usize,
        envelope: Envelope,
        buffer: &Buffer,
        mode: SendMode,
    ) -> Request {
        let (state, len) = (&mut self.peers[peer], buffer.len());
        let link = &mut self.links[state.link];
        state.traffic.messages += 1;
        state.traffic.bytes += len as u64;
        let standard = matches!(mode, SendMode::Standard | SendMode::Blocking);
        if standard && len < link.short && price(len) <= state.credit && state.backlog.is_empty() {
            let mut urgency = Urgency::Now;
            if link.limits.coalesce && mode == SendMode::Standard {
                state.burst = (
                    if state.burst.1 == self.polls { state.burst.0.saturating_add(1) } else { 1 },
                    self.polls,
                );
                if state.burst.0 > BURST {
                    urgency = Urgency::Soon;
                }
            }
            if link.transport.try_send(peer, envelope.header(EAGER), &buffer.payload(0, len), urgency) {
                state.credit -= price(len);
                state.traffic.packets_sent += 1;
                if link.transport.is_flushed(peer) {
                    return Request::DONE;
                }
                return self.await_flush(peer, envelope);
            }
        }
        self.queue_send(peer, envelope, buffer, mode)
    }

    #[inline(never)]
    fn await_flush(&mut self, peer: usize, envelope: Envelope) -> Request {
        let id = self.operations.add(Stage::Flushing, peer as u32, envelope, Buffer::empty());
        self.flushing.push(id);
        self.events += 1;
        Request(id)
    }

    #[inline(never)]
    fn queue_send(&mut self, peer: usize, envelope: Envelope, buffer: &Buffer, mode: SendMode) -> Request {
        let (state, len) = (&self.peers[peer], buffer.len());
        if price(len) > state.credit && len <= self.links[state.link].limits.eager && state.backlog.is_empty()
        {
            // A rank that only sends has not yet seen the credit that came back.
            self.progress();
        }
        let id = self.operations.add(Stage::Queued, peer as u32, envelope, buffer.clone());
        self.operations[id].mode = mode;
        self.audit_send(id);
        if let Some(error) = &self.peers[peer].lost {
            self.fail(id, error.clone());
        } else if !self.peers[peer].backlog.is_empty() || !self.advance_send(peer, id) {
            self.enqueue(peer, Waiting::Send(id));
            self.pump(peer);
            self.do_chores();
        }
        Request(id)
    }

    /// Sends `control` now, or after what is already waiting.
    #[inline]
    pub(super) fn tell(&mut self, peer: usize, control: Control) {
        if !self.peers[peer].backlog.is_empty() || !self.try_control(peer, &control, Urgency::Now) {
            self.enqueue(peer, Waiting::Control(control));
        }
    }

    fn enqueue(&mut self, peer: usize, waiting: Waiting) {
        if self.peers[peer].lost.is_none() {
            self.peers[peer].backlog.push_back(waiting);
            self.mark_busy(peer);
        }
    }

    pub(super) fn mark_busy(&mut self, peer: usize) {
        self.events += 1;
        if !std::mem::replace(&mut self.peers[peer].busy, true) {
            self.busy.push(peer);
        }
    }

    /// Sends as much of what waits for `peer` as its transport takes. Returns whether that was anything.
    pub(super) fn pump(&mut self, peer: usize) -> bool {
        let before = self.peers[peer].traffic.packets_sent;
        while let Some(&waiting) = self.peers[peer].backlog.front() {
            let gone = match waiting {
                Waiting::Send(id) => self.advance_send(peer, id),
                Waiting::Control(control) => self.try_control(peer, &control, Urgency::Now),
            };
            if !gone {
                break;
            }
            self.peers[peer].backlog.pop_front();
        }
        if self.peers[peer].backlog.is_empty() {
            self.advance_streams(peer);
        }
        self.peers[peer].traffic.packets_sent != before
    }

    #[inline]
    pub(super) fn try_control(&mut self, peer: usize, control: &Control, urgency: Urgency) -> bool {
        let (header, words, used) = control.encode();
        let payload = Payload::from(bytemuck::cast_slice(&words[..used]));
        let state = &mut self.peers[peer];
        let taken = self.links[state.link].transport.try_send(peer, header, &payload, urgency);
        state.traffic.packets_sent += u64::from(taken);
        taken
    }

    /// Moves the send at the head of the line on. Returns whether it has left the line.
    fn advance_send(&mut self, peer: usize, id: u32) -> bool {
        if self.operations[id].stage == Stage::Queued && !self.open_send(peer, id) {
            return false;
        }
        let (operation, state) = (&mut self.operations[id], &mut self.peers[peer]);
        if operation.stage == Stage::Announced {
            return true;
        }
        let (link, len) = (&mut self.links[state.link], operation.buffer.len());
        while operation.cursor < len {
            let piece = link.piece(len).min(len - operation.cursor);
            let header = packet::header(MORE, operation.cursor as u64, 0);
            if !link.transport.try_send(
                peer,
                header,
                &operation.buffer.payload(operation.cursor, piece),
                Urgency::Now,
            ) {
                return false;
            }
            state.traffic.packets_sent += 1;
            operation.cursor += piece;
        }
        self.finish_send(peer, id);
        true
    }

    /// Chooses the protocol and sends the first packet, or returns false.
    fn open_send(&mut self, peer: usize, id: u32) -> bool {
        if self.audit.is_some() && !self.try_label(peer, id) {
            return false;
        }
        let (operation, state) = (&mut self.operations[id], &mut self.peers[peer]);
        let link = &mut self.links[state.link];
        let (envelope, len, mode) = (operation.envelope, operation.buffer.len(), operation.mode);
        let prepaid = matches!(mode, SendMode::Standard | SendMode::Blocking)
            && len <= link.limits.eager
            && price(len) <= state.credit;
        if len >= link.limits.offer_from
            && operation.offer.is_none()
            && let Some(region) = operation.buffer.region(len)
        {
            // SAFETY: the buffer is valid until the send completes, which withdraws the offer.
            operation.offer = unsafe { link.transport.offer(peer, region, Access::Read) };
        }
        let offer = operation.offer;
        let (taken, stage, cursor) = if mode == SendMode::Failure {
            (self.try_control(peer, &Control::Failure { envelope }, Urgency::Now), Stage::Begun, len)
        } else if !prepaid || offer.is_some() {
            let message = Announcement { len, send: id, prepaid, idle: mode == SendMode::Blocking };
            (
                self.try_control(peer, &Control::Announce { envelope, message, offer }, Urgency::Now),
                Stage::Announced,
                0,
            )
        } else if len <= link.piece(len) && self.audit.is_none() {
            let payload = operation.buffer.payload(0, len);
            let taken = link.transport.try_send(peer, envelope.header(EAGER), &payload, Urgency::Now);
            state.traffic.packets_sent += u64::from(taken);
            (taken, Stage::Begun, len)
        } else {
            let urgency = if len == 0 { Urgency::Now } else { Urgency::Soon };
            (self.try_control(peer, &Control::Begin { envelope, len }, urgency), Stage::Begun, 0)
        };
        if taken {
            self.peers[peer].credit -= if prepaid { price(len) } else { 0 };
            let operation = &mut self.operations[id];
            (operation.stage, operation.cursor, operation.readers) = (stage, cursor, 1);
        }
        taken
    }

    /// Completes a send whose buffer is free, once its transport holds nothing back.
    pub(super) fn finish_send(&mut self, peer: usize, id: u32) {
        if self.transport(peer).is_flushed(peer) {
            self.complete(id);
        } else {
            self.operations[id].stage = Stage::Flushing;
            self.flushing.push(id);
            self.events += 1;
        }
    }

    pub(super) fn complete_flushed(&mut self) {
        let mut flushing = std::mem::take(&mut self.flushing);
        flushing.retain(|&id| {
            // A lost peer may have failed it since.
            if self.operations.stage(id) != Stage::Flushing {
                return false;
            }
            let peer = self.operations[id].peer as usize;
            let flushed = self.transport(peer).is_flushed(peer);
            if flushed {
                self.complete(id);
            }
            !flushed
        });
        self.flushing = flushing;
    }

    pub(super) fn cancel_send(&mut self, id: u32) {
        let peer = self.operations[id].peer as usize;
        if self.operations[id].stage == Stage::Queued {
            self.peers[peer].backlog.retain(|waiting| !matches!(waiting, Waiting::Send(send) if *send == id));
            self.complete_cancelled(id);
            self.do_chores();
        } else {
            self.tell(peer, Control::Cancel { send: id });
            // A rank's answer to itself comes at once: programs look once, then receive the message.
            while peer == self.rank && self.operations.stage(id) == Stage::Announced && self.progress() {}
        }
    }
}
