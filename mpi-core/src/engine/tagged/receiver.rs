//! The way in: pairs messages with receives, whichever comes first.

use std::collections::BTreeMap;
use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use smallvec::SmallVec;

use super::audit::{Audit, Label};
use super::credit::{Credit, price};
use super::early::{Earlies, Early, Holder, Message};
use super::matching::Queue;
use super::packet::{
    self, ANNOUNCE, BEGIN, BUFFERABLE, CANCEL, EAGER, FAILURE, IDLE, LABEL, LAST_ANNOUNCE, MORE, NUDGE,
    PREPAID,
};
use crate::engine::bulk::{Bulk, InflowId, Loan, Match};
use crate::engine::envelope::Envelope;
use crate::engine::packet::kind;
use crate::engine::protocol::Parts;
use crate::engine::report::Names;
use crate::engine::requests::{Note, Request, Requests, State, Status, Then};
use crate::engine::target::Target;
use crate::engine::wire::Lanes;
use crate::group::Group;
use crate::pool::Pool;
use crate::transport::Header;
use crate::{Buffer, Error, Fold, error};

/// What a holder takes of the spare beyond its price: its records.
const HOLDER: usize = 256;

/// Which messages a receive or a probe accepts.
#[derive(Clone, Copy)]
pub(crate) struct Wanted<'a> {
    /// The source's rank in the job, or `Envelope::ANY_SOURCE`.
    pub peer: u32,
    pub pattern: Envelope,
    /// Those whom a wildcard stands for.
    pub group: &'a Group,
}

/// Why a message from `peer`, or for a wildcard from any of `group`, may never come.
#[cold]
pub fn loss(lanes: &Lanes, peer: u32, group: &Group) -> Option<Error> {
    let is_wanted =
        |lost: usize| if peer == Envelope::ANY_SOURCE { group.contains(lost) } else { peer as usize == lost };
    lanes.loss(lanes.lost.iter().copied().find(|&lost| is_wanted(lost))?).cloned()
}

type Arrival<'a, 'b> = &'a mut Parts<'b, Lanes>;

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
    pub fn new(credit: Credit, audit: Option<Audit>) -> Self {
        let (groups, inflows, forwards, pool, names) = Default::default();
        let (posted, early, audit) = (Queue::new(), Earlies::new(), audit.map(Box::new));
        Self { posted, groups, early, inflows, forwards, credit, pool, audit, names }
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
        let note =
            Note { is_outgoing: false, peer: wanted.peer, envelope: wanted.pattern, len: buffer.len() };
        let request = requests.add(State::Posted(self.posted.vacancy()), Some(note));
        let place = self
            .posted
            .push(wanted.pattern, Target { request, buffer, fold, context: wanted.pattern.context });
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

    #[inline]
    pub fn remove_early(&mut self, place: u32) -> Message {
        let label = self.audit.as_mut().and_then(|audit| audit.early.remove(&place)).map(Box::new);
        Message {
            envelope: self.early.queue.key(place),
            early: ManuallyDrop::new(self.early.remove(place)),
            label,
        }
    }

    /// Starts to receive an early message.
    pub fn receive(
        &mut self,
        parts: Arrival,
        message: Message,
        context: u64,
        buffer: Buffer,
        fold: Option<Fold>,
    ) -> Request {
        let Message { envelope, early, label } = message;
        let (request, peer) = (parts.requests.add(State::Filling, None), early.peer());
        let target = Target { request, buffer, fold, context };
        self.matched(parts.requests, &target, peer, envelope, early.len(), label.map(|label| *label));
        match ManuallyDrop::into_inner(early) {
            Early::Stored { bytes, .. } => self.receive_whole(parts, target, peer, envelope, &bytes),
            Early::Held { holder, .. } => {
                match holder.charge {
                    0 => self.credit.refund(parts.wire, peer, holder.buffer.len()),
                    charge => self.credit.spare += charge,
                }
                if parts.requests.is_done(holder.request) {
                    self.forward(parts.requests, *holder, target, envelope);
                } else {
                    parts.requests.at(holder.request).then = Then::Report;
                    self.forwards.insert(holder.request, (holder, target, envelope));
                }
            }
            Early::Announced { flags, loan, len, offer, .. } => {
                self.accept(
                    parts,
                    target,
                    peer,
                    envelope,
                    flags,
                    Loan { number: loan, len, offer: offer.map(|it| *it) },
                );
            }
            Early::Failure { .. } => parts.requests.fail(request, &failure(peer)),
        }
        request
    }

    /// Notes which message a receive gets, unless that arrives whole.
    #[inline(always)]
    fn matched(
        &self,
        requests: &mut Requests,
        target: &Target,
        peer: usize,
        envelope: Envelope,
        len: usize,
        label: Option<Label>,
    ) {
        let note = Note { is_outgoing: false, peer: peer as u32, envelope, len: target.buffer.len() };
        let operation = requests.at(target.request);
        operation.move_on(State::Filling);
        operation.note = Some(note);
        if let Some((audit, label)) = self.audit.as_ref().zip(label) {
            audit.examine(label, &self.names.describe(Note { len, ..note }), &target.buffer);
        }
    }

    #[inline(always)]
    fn receive_whole(
        &mut self,
        parts: Arrival,
        target: Target,
        peer: usize,
        envelope: Envelope,
        bytes: &[u8],
    ) {
        target.store(0, bytes);
        self.credit.refund(parts.wire, peer, bytes.len());
        target.finish(parts.requests, envelope, bytes.len());
    }

    #[inline(always)]
    fn accept(
        &mut self,
        parts: Arrival,
        target: Target,
        peer: usize,
        envelope: Envelope,
        flags: u8,
        loan: Loan,
    ) {
        if flags & PREPAID != 0 {
            self.credit.refund(parts.wire, peer, loan.len);
        }
        parts.bulk.taker.take(Match { target, peer, envelope, loan, is_idle: flags & IDLE != 0 });
    }

    /// Takes a whole message. Returns whether a receive was waiting for it.
    #[inline(always)]
    pub fn deliver_eager(&mut self, parts: Arrival, peer: usize, header: Header, payload: &[u8]) -> bool {
        let envelope = packet::envelope(header);
        let Some(place) = self.posted.find_pattern(&envelope) else {
            self.store(parts.requests, peer, envelope, payload);
            return false;
        };
        let target = self.posted.remove(place);
        self.receive_whole(parts, target, peer, envelope, payload);
        true
    }

    #[inline(never)]
    fn store(&mut self, requests: &mut Requests, peer: usize, envelope: Envelope, payload: &[u8]) {
        self.keep(
            requests,
            envelope,
            Early::Stored { peer: peer as u32, bytes: SmallVec::from_slice(payload) },
        );
    }

    #[inline]
    fn keep(&mut self, requests: &mut Requests, envelope: Envelope, early: Early) {
        requests.events += 1;
        let (peer, place) = (early.peer(), self.early.push(envelope, early));
        if let Some(audit) = &mut self.audit {
            audit.early.extend(audit.coming.remove(&peer).map(|label| (place, label)));
        }
    }

    /// The posted receive that gets the message which `peer` is opening.
    #[inline(always)]
    fn find(
        &mut self,
        requests: &mut Requests,
        peer: usize,
        envelope: Envelope,
        len: usize,
    ) -> Option<Target> {
        let target = self.posted.find_pattern(&envelope).map(|place| self.posted.remove(place))?;
        let label = self.audit.as_mut().and_then(|audit| audit.coming.remove(&peer));
        self.matched(requests, &target, peer, envelope, len, label);
        Some(target)
    }

    /// Takes any other packet. Gives whether it may have ended a wait, if it makes sense.
    pub fn deliver(&mut self, parts: Arrival, peer: usize, header: Header, payload: &[u8]) -> Option<bool> {
        let envelope = packet::envelope(header);
        match kind(header) {
            MORE => {
                return parts.bulk.taker.fill(
                    parts.requests,
                    peer,
                    *self.inflows.get(&peer)?,
                    payload.len(),
                    payload,
                );
            }
            BEGIN => {
                return self.begin(
                    parts,
                    peer,
                    envelope,
                    u64::from_ne_bytes(*payload.first_chunk()?) as usize,
                );
            }
            FAILURE => match self.find(parts.requests, peer, envelope, 0) {
                Some(target) => parts.requests.fail(target.request, &failure(peer)),
                None => self.keep(parts.requests, envelope, Early::Failure { peer: peer as u32 }),
            },
            flags @ ANNOUNCE..=LAST_ANNOUNCE => {
                let loan @ Loan { number, len, offer } = Loan::decode(payload)?;
                if flags & PREPAID != 0 {
                    (len <= parts.wire.all[peer].credit.share).then_some(())?;
                } else if flags & BUFFERABLE != 0 {
                    self.credit.grant(parts.wire, peer, len);
                }
                if let Some(target) = self.find(parts.requests, peer, envelope, len) {
                    self.accept(parts, target, peer, envelope, flags, loan);
                    return Some(true);
                }
                let early = Early::Announced {
                    peer: peer as u32,
                    flags,
                    loan: number,
                    len,
                    offer: offer.map(Box::new),
                };
                self.keep(parts.requests, envelope, early);
            }
            CANCEL => {
                let Some(place) = self.early.find_loan(peer, header.0) else { return Some(false) };
                let early = ManuallyDrop::into_inner(self.remove_early(place).early);
                if early.has(PREPAID) {
                    self.credit.refund(parts.wire, peer, early.len());
                }
                Bulk::decline(parts.wire, peer, header.0);
            }
            NUDGE => parts.requests.events += 1,
            LABEL => drop(
                self.audit.as_mut()?.coming.insert(peer, bytemuck::try_pod_read_unaligned(payload).ok()?),
            ),
            _ => return None,
        }
        Some(false)
    }

    fn begin(&mut self, parts: Arrival, peer: usize, envelope: Envelope, len: usize) -> Option<bool> {
        (len <= parts.wire.all[peer].credit.share).then_some(())?;
        let target = if let Some(target) = self.find(parts.requests, peer, envelope, len) {
            self.credit.refund(parts.wire, peer, len);
            target
        } else {
            let (early, target) = self.hold(parts.requests, peer, envelope, len, 0);
            self.keep(parts.requests, envelope, early);
            target
        };
        if len == 0 {
            target.finish(parts.requests, envelope, 0);
            return Some(true);
        }
        self.inflows.insert(peer, parts.bulk.taker.expect(target, peer, envelope, len, len));
        Some(false)
    }

    /// Where the payload of a packet can be written as it is. A whole message is matched now.
    pub fn landing(
        &mut self,
        parts: Arrival,
        peer: usize,
        header: Header,
        len: usize,
    ) -> Option<NonNull<u8>> {
        let envelope = packet::envelope(header);
        let inflow = match kind(header) {
            MORE => *self.inflows.get(&peer)?,
            EAGER if len != 0 => {
                let place = self.posted.find_pattern(&envelope)?;
                self.posted.get_mut(place).region(len)?;
                let target = self.find(parts.requests, peer, envelope, len)?;
                self.credit.refund(parts.wire, peer, len);
                parts.bulk.taker.expect(target, peer, envelope, len, len)
            }
            _ => return None,
        };
        parts.bulk.taker.landing(peer, inflow, len)
    }

    fn hold(
        &mut self,
        requests: &mut Requests,
        peer: usize,
        envelope: Envelope,
        len: usize,
        charge: usize,
    ) -> (Early, Target) {
        let (mut area, request) = (self.pool.take(len), requests.add(State::Filling, None));
        // SAFETY: the holder keeps the area until its request is complete and `forward` has read it.
        let buffer = unsafe { Buffer::bytes(area.as_mut_ptr(), len) };
        let holder = Box::new(Holder { request, area, buffer: buffer.clone(), charge });
        (
            Early::Held { peer: peer as u32, holder },
            Target { request, buffer, fold: None, context: envelope.context },
        )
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
            let early = self.early.queue.get_mut(place);
            let charge = price(early.len()).saturating_add(HOLDER);
            if early.has(BUFFERABLE) && !early.has(PREPAID) && charge <= self.credit.whole_spare {
                let Some(left) = self.credit.spare.checked_sub(charge) else { break };
                self.credit.spare = left;
                places.push((place, charge));
            }
            self.early.bookmark = self.early.queue.after(place);
        }
        for &(place, charge) in &places {
            let (envelope, early) = (self.early.queue.key(place), self.early.queue.get_mut(place));
            let (peer, len) = (early.peer(), early.len());
            let (held, target) = self.hold(parts.requests, peer, envelope, len, charge);
            if let Early::Announced { loan, offer, .. } = self.early.replace(place, held) {
                let loan = Loan { number: loan, len, offer: offer.map(|it| *it) };
                parts.bulk.taker.take(Match { target, peer, envelope, loan, is_idle: false });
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
                note => note.is_some_and(|note| note.peer as usize == peer),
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
