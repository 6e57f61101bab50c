//! The way in: pairs messages with receives, whichever comes first.

use std::collections::{BTreeMap, HashMap};
use std::mem::ManuallyDrop;

use bytemuck::try_pod_read_unaligned;
use smallvec::SmallVec;

use super::audit::{Audit, Label};
use super::credit::{Credit, price};
use super::early::{Earlies, Early, Holder, Message};
use super::matching::Queue;
use super::packet::{
    self, ANNOUNCE, BEGIN, BUFFERABLE, CANCEL, CREDIT, EAGER, FAILURE, IDLE, LABEL, LAST_ANNOUNCE, MORE,
    NUDGE, PREPAID,
};
use crate::engine::bulk::{DROPPED, InflowId, Loan, Piece};
use crate::engine::envelope::Envelope;
use crate::engine::packet::{header, kind};
use crate::engine::protocol::Parts;
use crate::engine::report::Names;
use crate::engine::requests::{Note, Request, Requests, State, Status, Then};
use crate::engine::target::{Room, Target};
use crate::engine::wire::{Lanes, Wire};
use crate::group::Group;
use crate::pool::Pool;
use crate::transport::Header;
use crate::{Buffer, Error, Fold, Result, error};

/// What a holder takes of the spare beyond its price: its records.
const HOLDER: usize = 256;
/// One packet in so many comes through a poll, so that the other peers are heard too.
const POLL_EVERY: u64 = 256;

/// Which messages a receive or a probe accepts.
#[derive(Clone, Copy)]
pub(crate) struct Wanted<'a> {
    /// The source's rank in the job, or `Envelope::ANY_SOURCE`.
    pub peer: u32,
    pub pattern: Envelope,
    /// Those whom a wildcard stands for.
    pub group: &'a Group,
}

impl Wanted<'_> {
    #[inline(always)]
    pub(in crate::engine) fn note(&self, buffer: &Buffer) -> Note {
        Note::incoming(self.peer as usize, self.pattern, buffer.len())
    }
}

/// Why a message from `peer`, or for a wildcard from any of `group`, may never come.
#[cold]
fn loss(lanes: &Lanes, peer: u32, group: &Group) -> Option<Error> {
    let is_wanted =
        |lost: usize| if peer == Envelope::ANY_SOURCE { group.contains(lost) } else { peer as usize == lost };
    lanes.loss(lanes.lost.iter().copied().find(|&lost| is_wanted(lost))?).cloned()
}

type Arrival<'a, 'b> = &'a mut Parts<'b, Lanes>;

#[derive(Default)]
pub struct Receiver {
    pub posted: Queue<Target>,
    /// By place in `posted`, the group of the latest wildcard there.
    groups: Vec<Group>,
    pub early: Earlies,
    /// By peer, what its `MORE` packets fill.
    inflows: BTreeMap<usize, InflowId>,
    /// By their requests, holders that were matched before they were full, with their receives.
    forwards: HashMap<Request, (Box<Holder>, Target, Envelope)>,
    pub credit: Credit,
    pub pool: Pool,
    /// In a checked or traced job.
    pub audit: Option<Box<Audit>>,
    pub names: Names,
}

impl Receiver {
    pub fn new(early_bytes: usize, size: usize, audit: Option<Audit>) -> Self {
        Self { credit: Credit::new(early_bytes, size), audit: audit.map(Box::new), ..Self::default() }
    }

    /// Not 0 if there may be something to do that no arrival will prompt.
    #[inline(always)]
    pub fn chores(&self, requests: &Requests) -> usize {
        requests.reported.len() | self.early.prepaid | usize::from(self.early.bookmark.is_some())
    }

    /// Receives the peer's next packet where it lies, if that is the whole message and fits.
    #[inline(always)]
    pub fn take_next(
        &mut self,
        wire: &mut Wire,
        wanted: Wanted,
        room: Room,
        may_spin: bool,
    ) -> Option<Status> {
        let peer = wanted.peer as usize;
        let lane = wire.lanes.all.get_mut(peer)?;
        if room.0.len() >= lane.short || lane.traffic.packets_received % POLL_EVERY == POLL_EVERY - 1 {
            return None;
        }
        let transport = wire.links.get(lane.link);
        let (header, bytes) = transport.peek(peer, may_spin)?;
        let envelope = packet::envelope(header);
        // A receive that was posted before has the first claim.
        if kind(header) != EAGER
            || !wanted.pattern.accepts(&envelope)
            || self.posted.find_pattern(&envelope).is_some()
        {
            return None;
        }
        let status = room.store_whole(wanted.pattern, envelope, bytes)?;
        transport.skip(peer);
        lane.traffic.packets_received += 1;
        self.credit.refund(wire, peer, status.len);
        Some(status)
    }

    /// The same for an early message.
    #[inline(never)]
    pub fn take_early(
        &mut self,
        wire: &mut Wire,
        place: u32,
        pattern: Envelope,
        room: Room,
    ) -> Option<Status> {
        let envelope = self.early.queue.key(place);
        let Early::Stored { peer, bytes } = self.early.queue.get_mut(place) else { return None };
        let status = room.store_whole(pattern, envelope, bytes)?;
        self.credit.refund(wire, *peer as usize, status.len);
        self.early.remove(place);
        Some(status)
    }

    /// The place of the earliest message that is `wanted`, or the loss that rules one out.
    #[inline(always)]
    pub fn look(&mut self, lanes: &Lanes, wanted: Wanted<'_>) -> Option<Result<u32>> {
        match self.early.queue.find_message(&wanted.pattern) {
            Some(place) => Some(Ok(place)),
            None if lanes.lost.is_empty() => None,
            None => loss(lanes, wanted.peer, wanted.group).map(Err),
        }
    }

    /// Posts a receive that no early message matches.
    #[inline(always)]
    pub fn post(
        &mut self,
        requests: &mut Requests,
        wanted: Wanted<'_>,
        buffer: Buffer,
        fold: Option<Fold>,
    ) -> Request {
        let request = requests.add(State::Posted(self.posted.vacancy()), Some(wanted.note(&buffer)));
        let context = wanted.pattern.context;
        let place = self.posted.push(wanted.pattern, Target { request, buffer, fold, context });
        if wanted.peer == Envelope::ANY_SOURCE {
            self.note_group(place as usize, wanted.group);
        }
        request
    }

    #[inline(never)]
    fn note_group(&mut self, place: usize, group: &Group) {
        self.groups.resize(self.groups.len().max(place + 1), Group::first(0));
        self.groups[place].clone_from(group);
    }

    /// Sets aside the early message at `place`.
    #[inline]
    pub fn claim(&mut self, place: u32) -> Message {
        let label = self.audit.as_mut().and_then(|audit| audit.early.remove(&place)).map(Box::new);
        let envelope = self.early.queue.key(place);
        Message { envelope, early: ManuallyDrop::new(self.early.remove(place)), label }
    }

    /// Starts to receive an early message.
    pub fn receive(&mut self, parts: Arrival, Message { envelope, early, label }: Message, target: Target) {
        let note @ Note { len, .. } = early.note(envelope);
        self.matched(parts.requests, &target, note, label.map(|label| *label));
        match ManuallyDrop::into_inner(early) {
            Early::Stored { bytes, .. } => self.receive_whole(parts, target, note, &bytes),
            Early::Held { holder, .. } => {
                match holder.charge {
                    0 => self.credit.refund(parts.wire, note.peer(), len),
                    charge => self.credit.spare += charge,
                }
                if parts.requests.is_done(holder.request) {
                    self.forward(parts.requests, *holder, target, envelope);
                } else {
                    parts.requests.at(holder.request).then = Then::Report;
                    self.forwards.insert(holder.request, (holder, target, envelope));
                }
            }
            Early::Announced { flags, number, offer, .. } => {
                self.accept(parts, target, note, flags, Loan { number, len, offer: offer.map(|it| *it) });
            }
            Early::Failure { .. } => parts.requests.fail(target.request, &failure(note.peer())),
        }
    }

    /// Notes which message a receive gets, unless that arrives whole.
    #[inline(always)]
    fn matched(&self, requests: &mut Requests, target: &Target, note: Note, label: Option<Label>) {
        let operation = requests.at(target.request);
        operation.move_on(State::Filling);
        operation.note = Some(Note { len: target.buffer.len(), ..note });
        if let Some((audit, label)) = self.audit.as_ref().zip(label) {
            audit.examine(label, &self.names.describe(note), &target.buffer);
        }
    }

    #[inline(always)]
    fn accept(&mut self, parts: Arrival, target: Target, note: Note, flags: u8, loan: Loan) {
        if flags & PREPAID != 0 {
            self.credit.refund(parts.wire, note.peer(), note.len);
        }
        parts.bulk.taker.take(target, note, loan, flags & IDLE != 0);
    }

    /// Takes a whole message. Returns whether a receive was waiting for it.
    #[inline(always)]
    pub fn deliver_eager(&mut self, parts: Arrival, peer: usize, header: Header, payload: &[u8]) -> bool {
        let note = Note::incoming(peer, packet::envelope(header), payload.len());
        let Some(place) = self.posted.find_pattern(&note.envelope) else {
            self.store(parts.requests, note.peer, note.envelope, payload);
            return false;
        };
        let target = self.posted.remove(place);
        self.receive_whole(parts, target, note, payload);
        true
    }

    #[inline(always)]
    fn receive_whole(&mut self, parts: Arrival, target: Target, note: Note, bytes: &[u8]) {
        target.store(0, bytes);
        self.credit.refund(parts.wire, note.peer(), note.len);
        target.finish(parts.requests, note.envelope, note.len);
    }

    #[inline(never)]
    fn store(&mut self, requests: &mut Requests, peer: u32, envelope: Envelope, payload: &[u8]) {
        let note = Note::incoming(peer as usize, envelope, payload.len());
        self.keep(requests, note, Early::Stored { peer, bytes: SmallVec::from_slice(payload) });
    }

    #[inline]
    fn keep(&mut self, requests: &mut Requests, note: Note, early: Early) {
        requests.events += 1;
        let place = self.early.push(note.envelope, early);
        if let Some(audit) = &mut self.audit {
            audit.early.extend(audit.coming.remove(&note.peer()).map(|label| (place, label)));
        }
    }

    /// The posted receive that gets a message which is being opened.
    #[inline(always)]
    fn find(&mut self, requests: &mut Requests, note: Note) -> Option<Target> {
        let target = self.posted.find_pattern(&note.envelope).map(|place| self.posted.remove(place))?;
        let label = self.audit.as_mut().and_then(|audit| audit.coming.remove(&note.peer()));
        self.matched(requests, &target, note, label);
        Some(target)
    }

    /// Takes any other packet. Gives whether it may have ended a wait, if it makes sense.
    pub fn deliver(&mut self, parts: Arrival, peer: usize, packet: Header, payload: &[u8]) -> Option<bool> {
        let note = |len| Note::incoming(peer, packet::envelope(packet), len);
        match kind(packet) {
            MORE => {
                let piece = Piece { peer, id: *self.inflows.get(&peer)?, len: payload.len() };
                return parts.bulk.taker.fill(parts.requests, piece, payload);
            }
            BEGIN => return self.begin(parts, note(usize::from_ne_bytes(*payload.first_chunk()?))),
            FAILURE => match self.find(parts.requests, note(0)) {
                Some(target) => parts.requests.fail(target.request, &failure(peer)),
                None => self.keep(parts.requests, note(0), Early::Failure { peer: peer as u32 }),
            },
            flags @ ANNOUNCE..=LAST_ANNOUNCE => {
                let loan @ Loan { number, len, offer } = Loan::decode(payload)?;
                if flags & PREPAID != 0 {
                    (len <= parts.wire.all[peer].credit.share).then_some(())?;
                } else if flags & BUFFERABLE != 0 {
                    self.credit.grant(parts.wire, peer, len);
                }
                if let Some(target) = self.find(parts.requests, note(len)) {
                    self.accept(parts, target, note(len), flags, loan);
                    return Some(true);
                }
                let (peer, offer) = (peer as u32, offer.map(Box::new));
                self.keep(parts.requests, note(len), Early::Announced { peer, flags, number, len, offer });
            }
            CANCEL => {
                let Some(place) = self.early.find_loan(peer, packet.0) else { return Some(false) };
                if let Early::Announced { flags, len, .. } = ManuallyDrop::into_inner(self.claim(place).early)
                    && flags & PREPAID != 0
                {
                    self.credit.refund(parts.wire, peer, len);
                }
                parts.wire.post(peer, header(DROPPED, packet.0, 0), &[]);
            }
            CREDIT => {
                let balance = &mut parts.wire.all[peer].credit.balance;
                *balance = balance.saturating_add(packet.0 as usize);
            }
            NUDGE => parts.requests.events += 1,
            LABEL => _ = self.audit.as_mut()?.coming.insert(peer, try_pod_read_unaligned(payload).ok()?),
            _ => return None,
        }
        Some(false)
    }

    fn begin(&mut self, parts: Arrival, note: Note) -> Option<bool> {
        (note.len <= parts.wire.all[note.peer()].credit.share).then_some(())?;
        let target = if let Some(target) = self.find(parts.requests, note) {
            self.credit.refund(parts.wire, note.peer(), note.len);
            target
        } else {
            let (early, target) = self.hold(parts.requests, note, 0);
            self.keep(parts.requests, note, early);
            target
        };
        if note.len == 0 {
            target.finish(parts.requests, note.envelope, 0);
            return Some(true);
        }
        self.inflows.insert(note.peer(), parts.bulk.taker.expect(target, note));
        Some(false)
    }

    /// What the payload of a packet is, if it may be written in place. A whole message is matched now.
    pub fn landing(&mut self, parts: Arrival, peer: usize, header: Header, len: usize) -> Option<Piece> {
        let id = match kind(header) {
            MORE => *self.inflows.get(&peer)?,
            EAGER if len != 0 => {
                let note = Note::incoming(peer, packet::envelope(header), len);
                let place = self.posted.find_pattern(&note.envelope)?;
                self.posted.get_mut(place).region(len)?;
                let target = self.find(parts.requests, note)?;
                self.credit.refund(parts.wire, peer, len);
                parts.bulk.taker.expect(target, note)
            }
            _ => return None,
        };
        Some(Piece { peer, id, len })
    }

    fn hold(&mut self, requests: &mut Requests, note: Note, charge: usize) -> (Early, Target) {
        let (mut area, request) = (self.pool.take(note.len), requests.add(State::Filling, None));
        // SAFETY: the holder keeps the area until its request is complete and `forward` has read it.
        let buffer = unsafe { Buffer::bytes(area.as_mut_ptr(), note.len) };
        let holder = Box::new(Holder { request, area, buffer: buffer.clone(), charge });
        let target = Target { request, buffer, fold: None, context: note.envelope.context };
        (Early::Held { peer: note.peer, holder }, target)
    }

    /// Passes what a full holder has to the receive that matched it.
    fn forward(&mut self, requests: &mut Requests, holder: Holder, target: Target, envelope: Envelope) {
        if let Some(Status { error: Some(error), .. }) = requests.take(holder.request) {
            requests.fail(target.request, &error);
        } else {
            let bytes = holder.buffer.payload(0, holder.buffer.len());
            target.store(0, bytes.as_slice().expect("a holder is dense"));
            target.finish(requests, envelope, bytes.len());
        }
        self.pool.keep(holder.area);
    }

    /// Does so for the holders that have filled since they were matched.
    pub fn forward_full(&mut self, requests: &mut Requests) {
        while let Some((holder, target, envelope)) =
            requests.reported.pop().and_then(|it| self.forwards.remove(&it))
        {
            self.forward(requests, *holder, target, envelope);
        }
    }

    /// Takes in announced messages ahead of their receives: all that are paid for, as the eager ones
    /// would be that they stand for, and the oldest others, as far as the spare goes. That also saves
    /// each of those a round trip of its own. Returns whether there were any.
    pub fn absorb(&mut self, parts: Arrival) -> bool {
        let prepaid = self.early.queue.newest_first().filter(|(_, early)| early.has(PREPAID));
        let mut places: Vec<_> = prepaid.take(self.early.prepaid).map(|(place, _)| (place, 0)).collect();
        // Few large batches, rather than one message whenever one is received.
        let has_room = self.credit.spare >= self.credit.whole_spare / 2;
        while let Some(place) = self.early.bookmark.filter(|_| has_room) {
            let charge = price(self.early.note(place).len).saturating_add(HOLDER);
            let early = self.early.queue.get_mut(place);
            if early.has(BUFFERABLE) && !early.has(PREPAID) && charge <= self.credit.whole_spare {
                let Some(left) = self.credit.spare.checked_sub(charge) else { break };
                self.credit.spare = left;
                places.push((place, charge));
            }
            self.early.bookmark = self.early.queue.after(place);
        }
        for &(place, charge) in &places {
            let note = self.early.note(place);
            let (held, target) = self.hold(parts.requests, note, charge);
            if let Early::Announced { number, len, offer, .. } = self.early.replace(place, held) {
                parts.bulk.taker.take(target, note, Loan { number, len, offer: offer.map(|it| *it) }, false);
            }
        }
        !places.is_empty()
    }

    /// Fails the posted receives that `peer` might have matched.
    pub fn lose(&mut self, requests: &mut Requests, peer: usize, error: &Error) {
        self.inflows.remove(&peer);
        let needs_it =
            |&(place, target): &(u32, &Target)| match requests.get(target.request).and_then(|it| it.note) {
                Some(Note { peer: Envelope::ANY_SOURCE, .. }) => self.groups[place as usize].contains(peer),
                note => note.is_some_and(|note| note.peer() == peer),
            };
        for place in Vec::from_iter(self.posted.newest_first().filter(needs_it).map(|(place, _)| place)) {
            requests.fail(self.posted.remove(place).request, error);
        }
    }
}

#[cold]
fn failure(peer: usize) -> Error {
    error!(Other, "the collective has failed on rank {peer} of the job, which knows why")
}
