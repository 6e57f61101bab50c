//! The engine itself: it owns the parts, polls the transports, and starts operations.

use std::any::Any;
use std::sync::Arc;

use super::arrivals::Arrivals;
use super::bulk::Bulk;
use super::envelope::Envelope;
use super::fuse::Fuse;
use super::packet::{FIRST_FREE_KIND, header};
use super::protocol::{Parts, Protocol};
use super::report::Auditor;
use super::requests::{Note, Operation, Request, Requests, State, Status};
use super::tagged::{Audit, Message, NUDGE, Outgoing, Receiver, SendMode, Sender, Wanted, try_short};
use super::target::{Room, Target};
use super::wire::{LOCAL, Wire};
use crate::pool::Pool;
use crate::transport::{Transport, Urgency};
use crate::{Buffer, Fold, Result};

/// What the engine needs to know beside its transports and routes.
pub(crate) struct Options {
    pub rank: usize,
    pub size: usize,
    pub early_bytes: usize,
    pub crowded: bool,
    /// In a checked or traced job, with whether it is checked.
    pub auditor: Option<(Arc<dyn Auditor>, bool)>,
    pub loss_hook: Option<Box<dyn FnOnce() + Send + Sync>>,
}

/// The state of one rank's messages.
pub struct Engine {
    pub(super) wire: Wire,
    /// The operations in progress.
    pub requests: Requests,
    pub(super) bulk: Bulk,
    pub(super) sender: Sender,
    pub(super) receiver: Receiver,
    /// The other protocols, each with its kind.
    pub(super) others: Vec<(u8, Box<dyn Protocol>)>,
    /// The number of the guests' transport, once there is one; and how many guests there are.
    pub(super) guests: (Option<u16>, usize),
    loss_hook: Option<Box<dyn FnOnce() + Send + Sync>>,
}

/// The parts that a protocol borrows, or with `lanes` those that it may during a poll.
macro_rules! parts {
    ($engine:ident $(, $lanes:ident)?) => {
        Parts { wire: &mut $engine.wire$(.$lanes)?, requests: &mut $engine.requests, bulk: &mut $engine.bulk }
    };
}

impl Engine {
    pub(crate) fn new(transports: Vec<Box<dyn Transport>>, routes: &[usize], options: Options) -> Self {
        let Options { rank, size, early_bytes, crowded, auditor, loss_hook } = options;
        let audit = auditor.map(|(auditor, checks)| Audit::new(auditor, rank, checks));
        let receiver = Receiver::new(early_bytes, size, audit);
        let wire = Wire::new(rank, transports, (size, routes), receiver.credit.opening);
        let (requests, sender, others, guests) = Default::default();
        let mut bulk = Bulk::default();
        bulk.taker.is_crowded = crowded;
        Self { wire, requests, bulk, sender, receiver, others, guests, loss_hook }
    }

    /// Moves what can be moved without waiting. Returns whether that was anything.
    #[inline(always)]
    pub(crate) fn progress(&mut self) -> bool {
        let fuse = Fuse;
        let (events, mut moved) = (self.requests.events, false);
        self.wire.polls = self.wire.polls.wrapping_add(1);
        for link in 0..self.wire.links.remote.len() {
            moved |= self.poll(link as u16);
            // News goes to the caller without a look at slower transports, but they are not starved.
            if self.requests.events != events && !self.wire.polls.is_multiple_of(8) {
                break;
            }
        }
        let chores = self.chores() | self.sender.chores() | self.receiver.chores(&self.requests);
        if chores | self.others.len() != 0 || self.bulk.taker.is_vigilant() {
            moved |= self.catch_up(moved);
        }
        fuse.spare(moved || self.requests.events != events)
    }

    #[inline(always)]
    fn poll(&mut self, link: u16) -> bool {
        let (parts, receiver, others) = (parts!(self, lanes), &mut self.receiver, &mut self.others);
        self.wire.links.get(link).poll(&mut Arrivals { link, parts, receiver, others })
    }

    /// Not 0 if a part below the protocols has something to do.
    #[inline(always)]
    pub(super) fn chores(&self) -> usize {
        let Self { wire, bulk: Bulk { lender, taker }, .. } = self;
        wire.debts() | wire.losses.len() | wire.links.local.packets.len() | lender.chores() | taker.chores()
    }

    /// Does what needs a transport, and so had to wait for the end of the poll.
    #[inline(never)]
    fn catch_up(&mut self, has_heard: bool) -> bool {
        let mut moved = self.advance();
        if !has_heard && self.receiver.absorb(&mut parts!(self, lanes)) {
            self.advance();
            moved = true;
        }
        if self.bulk.taker.is_vigilant() {
            self.bulk.taker.keep_vigil(&mut self.wire, has_heard || moved);
        }
        if self.has_debts() {
            self.wire.flush(&mut self.requests);
        }
        moved
    }

    /// Goes on for as long as the rank talks to itself, so that one poll finishes what is local.
    pub(super) fn advance(&mut self) -> bool {
        let mut moved = false;
        loop {
            let Self { wire, requests, bulk: Bulk { lender, taker }, .. } = self;
            moved |= wire.debts() != 0 && wire.pump();
            lender.obey(wire, requests);
            if taker.chores() != 0 {
                taker.do_chores(wire, requests);
                moved = true;
            }
            while let Some((peer, has_stopped)) = self.wire.losses.pop() {
                self.lose(peer, has_stopped);
            }
            moved |= self.sender.chores() != 0 && self.sender.advance(&mut parts!(self));
            let Self { wire, requests, bulk: Bulk { lender, .. }, receiver, .. } = self;
            moved |= lender.chores() != 0 && lender.stream(wire, requests);
            if !requests.reported.is_empty() {
                receiver.forward_full(requests);
            }
            for (_, protocol) in &mut self.others {
                moved |= protocol.advance(parts!(self));
            }
            if self.wire.links.local.packets.is_empty() {
                return moved;
            }
            moved |= self.poll(LOCAL);
        }
    }

    #[cold]
    fn lose(&mut self, peer: usize, has_stopped: bool) {
        let Some(error) = &self.wire.loss(peer).cloned() else { return };
        self.requests.events += 1;
        self.loss_hook.take_if(|_| peer < self.wire.ranks).into_iter().for_each(|hook| hook());
        self.bulk.lender.lose(&mut self.wire, &mut self.requests, peer, error);
        self.bulk.taker.lose(&mut self.wire, &mut self.requests, peer, has_stopped);
        self.sender.lose(&mut self.requests, peer, error);
        self.receiver.lose(&mut self.requests, peer, error);
        self.others.iter_mut().for_each(|(_, protocol)| protocol.lose(parts!(self), peer, error));
    }

    /// Starts to send `buffer` to a rank in the job.
    #[inline(always)]
    pub(crate) fn send(&mut self, to: usize, envelope: Envelope, buffer: &Buffer, mode: SendMode) -> Request {
        let fuse = Fuse;
        let may_be_short =
            self.receiver.audit.is_none() && mode.is_standard() && !self.sender.lines.is_busy(to);
        let taken = if may_be_short { try_short(&mut self.wire, to, envelope, buffer, mode) } else { None };
        if taken == Some(true) {
            return fuse.spare(Request::DONE);
        }
        let note = Note { is_outgoing: true, peer: to as u32, envelope, len: buffer.len() };
        fuse.spare(self.send_slowly(note, buffer, mode, taken.is_some()))
    }

    #[inline(never)]
    fn send_slowly(&mut self, note: Note, buffer: &Buffer, mode: SendMode, has_left: bool) -> Request {
        let peer = note.peer();
        if !has_left && self.sender.wants_credit(&self.wire, peer, note.len, mode) {
            self.look_for_credit();
        }
        let request = self.requests.add(State::Queued, Some(note));
        // A thread that sleeps must look again, to wait for room too.
        self.requests.events += 1;
        if has_left {
            self.wire.finish_send(&mut self.requests, peer, request);
            return request;
        }
        self.wire.all[peer].traffic.count(note.len);
        let audit = self.receiver.audit.as_ref().filter(|_| peer < self.wire.ranks);
        let label = audit.map(|audit| Box::new(audit.label(buffer)));
        let send =
            Outgoing { request, envelope: note.envelope, buffer: buffer.clone(), mode, label, sent: 0 };
        self.sender.start(&mut parts!(self), peer, send);
        request
    }

    #[cold]
    fn look_for_credit(&mut self) {
        self.progress();
    }

    /// Starts to receive the earliest message that is `wanted`.
    #[inline(always)]
    pub(crate) fn receive(&mut self, wanted: Wanted<'_>, buffer: Buffer, fold: Option<&Fold>) -> Request {
        match self.receiver.look(&self.wire, wanted) {
            None => self.receiver.post(&mut self.requests, wanted, buffer, fold.copied()),
            Some(found) => self.receive_early(found, wanted.note(&buffer), buffer, fold),
        }
    }

    #[inline(never)]
    fn receive_early(
        &mut self,
        found: Result<u32>,
        note: Note,
        buffer: Buffer,
        fold: Option<&Fold>,
    ) -> Request {
        let request = self.requests.add(State::Filling, Some(note));
        let target = Target { request, buffer, fold: fold.copied(), context: note.envelope.context };
        match found.map(|place| self.receiver.claim(place)) {
            Ok(message) => self.hand_over(message, target),
            Err(error) => self.requests.fail(request, &error),
        }
        request
    }

    /// Starts to receive a message that was set aside.
    pub(crate) fn receive_message(&mut self, message: Message, buffer: Buffer) -> Request {
        let (request, context) = (self.requests.add(State::Filling, None), message.envelope.context);
        self.hand_over(message, Target { request, buffer, fold: None, context });
        request
    }

    #[inline]
    fn hand_over(&mut self, message: Message, target: Target) {
        self.receiver.receive(&mut parts!(self, lanes), message, target);
        if self.bulk.taker.chores() | self.wire.debts() != 0 {
            self.answer();
        }
    }

    /// Sends at once what a receive owes its sender.
    #[inline(never)]
    fn answer(&mut self) {
        self.requests.events += 1;
        Fuse::around(|| {
            self.wire.pump();
            self.bulk.taker.do_chores(&mut self.wire, &mut self.requests);
        });
    }

    /// The shortest way in, with no request: receives the message that is `wanted` where it lies, if
    /// that is whole and fits. It is the earliest early one, or else the peer's next packet.
    #[inline(always)]
    pub(crate) fn receive_directly(
        &mut self,
        wanted: Wanted<'_>,
        buffer: &Buffer,
        fold: Option<&Fold>,
        may_spin: bool,
    ) -> Option<Status> {
        // Spinning on one ring would hold up what else is moving, but not what only waits for its match.
        let (fuse, may_spin) = (Fuse, may_spin && (self.requests.is_empty() || self.is_still()));
        let Self { wire, receiver, .. } = self;
        let status = fuse.spare(match receiver.early.queue.find_message(&wanted.pattern) {
            Some(place) => receiver.take_early(wire, place, wanted.pattern, Room(buffer, fold)),
            None => receiver.take_next(wire, wanted, Room(buffer, fold), may_spin),
        })?;
        if self.wire.debts() != 0 {
            self.answer();
        }
        Some(status)
    }

    #[inline(never)]
    fn is_still(&self) -> bool {
        self.chores() | self.sender.chores() == 0
            && self.bulk.taker.is_idle()
            && !self.requests.has_runnable()
    }

    /// The status of the earliest message that is `wanted`, or the loss that rules one out.
    pub(crate) fn probe(&mut self, wanted: Wanted<'_>) -> Option<Result<Status>> {
        let note = self.receiver.look(&self.wire, wanted)?.map(|place| self.receiver.early.note(place));
        Some(note.map(|note| Status::of(note.envelope, note.len)))
    }

    /// Sets that message aside.
    pub(crate) fn claim(&mut self, wanted: Wanted<'_>) -> Option<Result<Message>> {
        Some(self.receiver.look(&self.wire, wanted)?.map(|place| self.receiver.claim(place)))
    }

    /// Has the threads that wait at `peer` look again.
    pub(crate) fn nudge(&mut self, peer: usize) {
        Fuse::around(|| self.wire.tell(peer, header(NUDGE, 0, 0), &[], Urgency::Now));
    }

    /// Asks that a send or a receive be cancelled. It still has to complete; its status tells.
    /// A collective goes on regardless.
    pub fn cancel(&mut self, request: Request) {
        let note = self.requests.get(request).and_then(|operation| operation.note);
        if note.is_some_and(|note| !note.envelope.is_collective()) {
            self.cancel_any(request);
        }
    }

    pub(crate) fn cancel_any(&mut self, request: Request) {
        self.requests.events += 1;
        Fuse::around(|| {
            match self.requests.get(request).map(|operation| (&operation.state, operation.note)) {
                Some((&State::Posted(place), _)) => {
                    self.receiver.posted.remove(place);
                    self.requests.finish(request, Status::CANCELLED);
                }
                Some((State::Done(_), _)) => {}
                Some((_, Some(note))) if note.is_outgoing => self.sender.cancel(parts!(self), request, note),
                _ => {}
            }
            // A rank's answer to itself comes at once: programs look once, then receive the message.
            if !self.wire.links.local.packets.is_empty() {
                self.advance();
            }
        });
    }

    /// Has `protocol` get the packets of `kind`. Every rank adds it before any sends one.
    ///
    /// # Panics
    /// If the kind is below [`FIRST_FREE_KIND`], or taken.
    pub fn add_protocol(&mut self, kind: u8, protocol: impl Protocol) {
        assert!(
            kind >= FIRST_FREE_KIND && self.others.iter().all(|other| other.0 != kind),
            "kind {kind} is taken"
        );
        self.others.push((kind, Box::new(protocol)));
    }

    /// The protocol of type `P`, with the parts that it borrows.
    #[inline(always)]
    pub fn protocol<P: Protocol>(&mut self) -> Option<(&mut P, Parts<'_>)> {
        let found = self.others.iter_mut().find_map(|(_, it)| (&mut **it as &mut dyn Any).downcast_mut())?;
        Some((found, parts!(self)))
    }

    /// Every transport, fastest first.
    pub fn transports(&mut self) -> impl Iterator<Item = &mut Box<dyn Transport>> {
        self.wire.links.remote.iter_mut()
    }

    /// Temporary memory.
    #[inline(always)]
    pub(crate) fn pool(&mut self) -> &mut Pool {
        &mut self.receiver.pool
    }

    /// Grows whenever something happens that a thread may be waiting for.
    #[inline(always)]
    pub fn events(&self) -> u64 {
        self.requests.events
    }

    /// Whether something has yet to leave that no request stands for, such as an acknowledgement.
    #[inline(always)]
    pub(crate) fn has_debts(&self) -> bool {
        self.wire.debts() != 0
    }

    /// Whether the receiver of `send` will knock if it needs this rank.
    pub(crate) fn will_be_knocked_for(&self, send: Request) -> bool {
        let Some(Operation { state: State::Lent(_), note: Some(note), .. }) = self.requests.get(send) else {
            return false;
        };
        self.bulk.taker.knocks_for(&self.wire, *note) && !self.has_debts()
    }

    /// Whether anything is under way that a peer may be waiting for.
    pub(crate) fn is_busy(&self) -> bool {
        self.chores() | self.sender.lines.busy() != 0
            || !(self.receiver.posted.is_empty() && self.bulk.lender.is_idle() && self.bulk.taker.is_idle())
            || self.requests.has_runnable()
            || self.others.iter().any(|(_, protocol)| protocol.is_serving())
    }
}
