//! What is on its way between this rank and one peer, for all their windows.
//!
//! ```text
//!  origin                                   target
//!  orders ── in pieces, as there is room ─▶ served as they come
//!  due    ◀──────────────────────────────── answers
//! ```
//!
//! Short ones of both kinds go in a batch, which is ahead of both queues. Orders are numbered, and end in that order. Nothing in these queues waits for a third rank, or for
//! the peer's program: only for a poll at the peer.

use std::collections::VecDeque;

use shrimpi_core::datatype::Datatype;
use shrimpi_core::engine::{Requests, Wire};
use shrimpi_core::op::Builtin;
use shrimpi_core::transport::{Header, Payload, Urgency};
use shrimpi_core::{Buffer, Error, Request, Result, error};
use smallvec::SmallVec;

use crate::batch::{self, Batch};
use crate::layout::Aim;
use crate::packet::{Code, Packet};
use crate::vigil::Vigil;

/// The longest piece, which the target still has in its cache when it copies it on.
const PIECE: usize = 64 << 10;
/// Every transport takes so many bytes in one packet.
pub const ONE_PACKET: usize = 64;
/// Shorter bodies are sent, up to so many bytes, between two polls; of a longer one only a piece. More would
/// leave the cache before a peer that is sending too has read it.
const TURN: usize = 128 << 10;
/// The most bytes of fetching accumulates that the target may have to hold.
const FETCHING: usize = 256 << 10;
/// With more operations than this under way, an origin waits.
const DEPTH: usize = 512;

pub enum Body {
    Lent(Buffer),
    Own(SmallVec<[u8; 32]>),
}

impl Body {
    #[inline(always)]
    pub fn of(bytes: &[u8]) -> Self {
        Self::Own(SmallVec::from_slice(bytes))
    }

    #[inline(always)]
    fn len(&self) -> usize {
        match self {
            Self::Lent(buffer) => buffer.len(),
            Self::Own(bytes) => bytes.len(),
        }
    }

    #[inline(always)]
    fn payload(&self, offset: usize, len: usize) -> Payload<'_> {
        match self {
            Self::Lent(buffer) => buffer.payload(offset, len),
            Self::Own(bytes) => bytes[offset..offset + len].into(),
        }
    }
}

/// A packet, or as many as its body needs.
struct Parcel {
    packet: Packet,
    body: Body,
    /// Where the answer goes.
    result: Option<Buffer>,
    sent: usize,
    number: u64,
}

/// An answer that has yet to come whole.
struct Due {
    number: u64,
    into: Option<Buffer>,
    filled: usize,
    /// Its part of `Link::fetching`.
    weight: usize,
}

/// All the orders and deeds up to some moment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mark {
    order: u64,
    deed: u64,
}

#[derive(Default)]
pub struct Link {
    batch: Batch,
    /// The number of the first order in the batch, or 0; and how much longer than one packet it may grow.
    batched: u64,
    room: usize,
    orders: VecDeque<Parcel>,
    answers: VecDeque<Parcel>,
    due: VecDeque<Due>,
    fetching: usize,
    /// The number of the last order.
    last: u64,
    /// Whether some order writes, and no question has followed it.
    pub is_unconfirmed: bool,
    /// Whether an epoch has ended with such an order, which a deed must not overtake.
    pub is_trailing: bool,
    /// The transport's numbers: of the last deed, of the last atomic one, and how far all have ended.
    deed: u64,
    atomic: u64,
    ended: u64,
    requests: VecDeque<(Mark, Request)>,
    /// Accesses outside a window: its slot, the order's number if that is known, and where.
    refusals: Vec<(u32, u64, u64)>,
    /// The datatype that the peer has last been sent, and what it has said of its own.
    pub layout: Option<Datatype>,
    pub aim: Aim,
    pub vigil: Vigil,
    /// Whether [`Links`](crate::links::Links) has it among the busy ones.
    pub is_listed: bool,
}

impl Link {
    /// Queues an order. The answer to a question goes to `result`, or is empty.
    #[inline(always)]
    pub fn order(&mut self, packet: Packet, body: Body, result: Option<Buffer>) {
        let is_short =
            result.as_ref().is_none_or(|result| packet.code == Code::Get || result.len() <= batch::SHORT);
        if !(is_short && self.try_batch(packet, &body.payload(0, body.len()), || result.clone())) {
            self.count(packet);
            self.orders.push_back(Parcel { packet, body, result, sent: 0, number: self.last });
        }
    }

    #[inline(always)]
    fn count(&mut self, packet: Packet) {
        self.last += 1;
        self.is_unconfirmed = packet.is_write() || self.is_unconfirmed && !packet.is_question();
    }

    /// Adds an order to the batch, if it is short and need wait for nothing.
    #[inline(always)]
    pub fn try_batch(
        &mut self,
        packet: Packet,
        payload: &Payload<'_>,
        result: impl FnOnce() -> Option<Buffer>,
    ) -> bool {
        let is_added = self.orders.is_empty()
            && self.ended >= self.atomic
            && self.batch.add(packet, payload, ONE_PACKET + self.room);
        if is_added {
            self.count(packet);
            self.batched = if self.batched == 0 { self.last } else { self.batched };
            if packet.is_question() {
                self.due.push_back(Due { number: self.last, into: result(), filled: 0, weight: 0 });
            }
        }
        is_added
    }

    /// Queues an order of no bytes.
    #[inline(always)]
    pub fn signal(&mut self, code: Code, slot: u32, word: u64) {
        let packet = Packet::new(code, slot, word);
        if !self.try_batch(packet, &[][..].into(), || None) {
            self.order(packet, Body::of(&[]), None);
        }
    }

    /// Queues an answer of these `bytes`. If they cannot be copied at once, `body` stands for them.
    #[inline(always)]
    pub fn answer(&mut self, packet: Packet, bytes: &Payload<'_>, body: impl FnOnce() -> Body) {
        if !(self.answers.is_empty() && self.batch.add(packet, bytes, ONE_PACKET + self.room)) {
            self.answers.push_back(Parcel { packet, body: body(), result: None, sent: 0, number: 0 });
        }
    }

    /// Queues an answer of no bytes.
    #[inline(always)]
    pub fn acknowledge(&mut self, packet: Packet) {
        self.answer(packet, &[][..].into(), || Body::of(&[]));
    }

    /// Whether the batch takes another short order, and so may wait for one.
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.orders.is_empty() && self.batch.len + size_of::<Header>() + 8 <= ONE_PACKET + self.room
    }

    /// Notes that the transport has begun the deed of this number.
    pub fn begun(&mut self, deed: u64, is_atomic: bool) {
        self.deed = self.deed.max(deed);
        self.atomic = if is_atomic { self.deed } else { self.atomic };
    }

    #[inline(always)]
    pub fn mark(&self) -> Mark {
        Mark { order: self.last, deed: self.deed }
    }

    /// Whether all up to `mark` has left, and been answered if it asks.
    #[inline(always)]
    pub fn has_passed(&self, mark: Mark) -> bool {
        !(1..=mark.order).contains(&self.batched)
            && self.orders.front().is_none_or(|order| order.number > mark.order)
            && self.due.front().is_none_or(|due| due.number > mark.order)
            && self.ended >= mark.deed
    }

    /// Whether all orders and atomic deeds have had their effect.
    #[inline]
    pub fn is_settled(&self) -> bool {
        !self.is_unconfirmed && self.has_passed(Mark { order: self.last, deed: self.atomic })
    }

    /// Whether it needs polls here.
    #[inline(always)]
    pub fn is_busy(&self) -> bool {
        self.batch.len | self.orders.len() | self.answers.len() | self.due.len() | self.requests.len() != 0
            || self.has_deeds()
    }

    /// Whether it needs polls at the peer.
    #[inline(always)]
    pub fn awaits_peer(&self) -> bool {
        self.batched != 0 || self.orders.len() | self.due.len() != 0
    }

    /// Whether all that is under way is orders that get no answer.
    #[inline]
    pub fn only_writes(&self) -> bool {
        self.due.is_empty()
            && !self.has_deeds()
            && self.orders.iter().all(|order| !order.packet.is_question())
    }

    /// Whether some deed has not ended.
    #[inline(always)]
    pub fn has_deeds(&self) -> bool {
        self.ended < self.deed
    }

    /// Whether some order has not left.
    #[inline(always)]
    pub fn has_orders(&self) -> bool {
        self.batched != 0 || !self.orders.is_empty()
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.orders.len() + self.due.len() + self.deed.saturating_sub(self.ended) as usize > DEPTH
    }

    /// A request that completes when all so far has passed.
    pub fn request(&mut self, requests: &mut Requests) -> Request {
        let request = requests.add_external();
        self.requests.push_back((self.mark(), request));
        request
    }

    /// Sends what there is room for, and completes what has passed. Returns whether that was anything. Unless it `is_urgent`, the caller polls before it relies on the batch.
    #[inline(always)]
    pub fn pump(&mut self, wire: &mut Wire, requests: &mut Requests, peer: usize, is_urgent: bool) -> bool {
        (self.batch.len | self.orders.len() | self.answers.len() | self.requests.len() != 0
            || self.has_deeds())
            && self.work(wire, requests, peer, is_urgent)
    }

    #[inline(never)]
    fn work(&mut self, wire: &mut Wire, requests: &mut Requests, peer: usize, is_urgent: bool) -> bool {
        let mut moved = false;
        if self.has_deeds() {
            let ended = wire.remote(peer).map_or(self.deed, |remote| remote.ended(peer));
            moved = std::mem::replace(&mut self.ended, ended) != ended;
        }
        if self.batch.len != 0 {
            let urgency = if is_urgent { Urgency::Now } else { wire.urgency(peer) };
            let (header, bytes) = (Packet::new(Code::Batch, 0, 0).encode(), self.batch.bytes());
            if wire.try_send(peer, header, &bytes.into(), urgency) {
                // A peer's limits are known once it has taken a packet.
                self.room = wire.piece(peer, 0).min(batch::LONGEST) - ONE_PACKET;
                (self.batched, self.batch.len, moved) = (0, 0, true);
                wire.is_flushed(peer);
            }
        }
        let mut turn = if self.batch.len == 0 { TURN } else { 0 };
        while turn > 0
            && let Some(len) =
                self.send_piece(wire, peer, true).or_else(|| self.send_piece(wire, peer, false))
        {
            (turn, moved) = (turn.saturating_sub(len), true);
        }
        while let Some(&(mark, request)) = self.requests.front().filter(|it| self.has_passed(it.0)) {
            self.requests.pop_front();
            requests.complete(request, self.verdict(|&(_, number, _)| number == mark.order).into());
        }
        if moved {
            self.vigil.reset();
            requests.stir();
        }
        moved
    }

    /// Sends a piece of the first answer if it `is_answer`, and else of the first order. Gives the length of all of it.
    #[inline(always)]
    fn send_piece(&mut self, wire: &mut Wire, peer: usize, is_answer: bool) -> Option<usize> {
        let queue = if is_answer { &mut self.answers } else { &mut self.orders };
        let (is_last, Parcel { packet, body, result, sent, number }) = (queue.len() == 1, queue.front_mut()?);
        let (code, is_read) = (packet.code, packet.code == Code::Fetch && packet.op == Builtin::NoOp);
        let is_update = matches!(code, Code::Update | Code::Fetch | Code::Swap);
        if is_update && (self.ended < self.atomic || self.fetching > FETCHING) {
            return None;
        }
        let whole = result.as_ref().filter(|_| is_read).map_or(body.len(), Buffer::len);
        let (unit, most) = (packet.unit(), wire.piece(peer, whole).min(PIECE));
        let len = if whole - *sent <= most { whole - *sent } else { most / unit * unit };
        let stated = len.to_ne_bytes();
        let payload = if is_read { stated[..].into() } else { body.payload(*sent, len) };
        let urgency = match code {
            _ if is_answer && !(is_last && *sent + len == whole) => Urgency::Soon,
            Code::Put | Code::Update | Code::Layout | Code::Aim => Urgency::Soon,
            Code::Get | Code::Fetch | Code::Swap => wire.urgency(peer),
            _ => Urgency::Now,
        };
        let piece = Packet { word: packet.word.wrapping_add(*sent as u64), ..*packet };
        if !wire.try_send(peer, piece.encode(), &payload, urgency) {
            return None;
        }
        if is_answer || urgency == Urgency::Now {
            wire.is_flushed(peer);
        }
        if packet.is_question() {
            let (into, weight) = match code {
                Code::Fetch => (result.as_ref().map(|result| result.slice(*sent, len)), len),
                _ => (result.take(), 0),
            };
            self.fetching += weight;
            self.due.push_back(Due { number: *number, into, filled: 0, weight });
        }
        *sent += len;
        if *sent == whole {
            queue.pop_front();
        }
        Some(whole)
    }

    /// Takes in an answer, a refusal or a complaint, if it makes sense.
    #[inline]
    pub fn hear(&mut self, packet: Packet, payload: &[u8]) -> Option<()> {
        self.vigil.reset();
        if packet.code == Code::Complaint {
            self.refuse(packet, 0);
            return Some(());
        }
        let Due { number, ref into, ref mut filled, weight } = *self.due.front_mut()?;
        if packet.code == Code::Refusal {
            self.refuse(packet, number);
        } else if let Some(into) = into {
            (payload.len() <= into.len() - *filled).then(|| into.write(*filled, payload))?;
            *filled += payload.len();
            if *filled < into.len() {
                return Some(());
            }
        }
        self.fetching -= weight;
        self.due.pop_front().map(drop)
    }

    /// Keeps a refusal for its request, and otherwise only the first for each window.
    #[cold]
    fn refuse(&mut self, Packet { slot, word, .. }: Packet, number: u64) {
        let number = if self.requests.iter().any(|(mark, _)| mark.order == number) { number } else { 0 };
        if !self.refusals.iter().any(|it| (it.0, it.1) == (slot, number)) {
            self.refusals.push((slot, number, word));
        }
    }

    /// Fails, once, if the peer has refused an access to its window `slot` that has no request.
    #[inline(always)]
    pub fn complaint(&mut self, slot: u32) -> Result<()> {
        self.verdict(|it| (it.0, it.1) == (slot, 0))
    }

    #[inline(always)]
    fn verdict(&mut self, is_it: impl Fn(&(u32, u64, u64)) -> bool) -> Result<()> {
        let Some(index) = self.refusals.iter().position(is_it) else { return Ok(()) };
        let (.., address) = self.refusals.remove(index);
        Err(error!(
            RmaRange,
            "the target has refused an access at {address:#x}, which lies outside the memory that it has attached"
        ))
    }

    /// Forgets a window that is `ours` here and `theirs` at the peer. What that still reads of it is refused.
    pub fn close(&mut self, ours: u32, theirs: u32) {
        self.refusals.retain(|refusal| refusal.0 != theirs);
        self.aim.bytes.take_if(|_| self.aim.slot == ours);
        let reads_it = |it: &&mut Parcel| matches!(it.body, Body::Lent(_)) && it.packet.slot == ours;
        for answer in self.answers.iter_mut().filter(reads_it) {
            (answer.packet.code, answer.body, answer.sent) = (Code::Refusal, Body::of(&[]), 0);
        }
    }

    /// Drops everything, as the peer is lost.
    pub fn lose(&mut self, requests: &mut Requests, error: &Error) {
        let lost = std::mem::replace(self, Self { is_listed: self.is_listed, ..Self::default() });
        lost.requests.iter().for_each(|it| requests.complete(it.1, Err(error.clone()).into()));
    }
}
