//! The receiving end: messages whose bytes come later, or in several packets.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ptr::NonNull;
use std::slice;
use std::time::{Duration, Instant};

use slotmap::{Key, KeyData, SlotMap};

use super::packet::{CLEAR, DONE, Loan};
use crate::engine::packet::header;
use crate::engine::requests::{Note, Requests};
use crate::engine::target::Target;
use crate::engine::wire::Wire;
use crate::transport::{Access, Header, Offer, Urgency};

/// From this length on, an idle sender's help with the copy is worth a second exchange of packets.
const SHARE_FROM: usize = 48 << 10;

/// A stream that pauses for so long has a sender that is outside MPI.
const STALL: Duration = Duration::from_micros(50);

slotmap::new_key_type! {
    pub struct InflowId;
}

/// The next `len` bytes for an inflow, as `peer` says.
#[derive(Clone, Copy)]
pub struct Piece {
    pub peer: usize,
    pub id: InflowId,
    pub len: usize,
}

impl Piece {
    /// For the inflow in the header's word.
    pub fn of(peer: usize, header: Header, len: usize) -> Self {
        Self { peer, id: KeyData::from_ffi(header.0).into(), len }
    }
}

struct Inflow {
    target: Target,
    /// The message. Bytes `next..end` of it are due in packets.
    note: Note,
    next: usize,
    end: usize,
    /// The number of its sender's loan, if it is lent.
    loan: u64,
    /// The target's buffer, where the sender may write.
    offer: Option<Offer>,
}

/// How it goes with the streams whose senders may need a knock.
#[derive(Clone, Copy, Default, PartialEq)]
enum Vigil {
    #[default]
    None,
    Moving,
    QuietSince(Instant),
    Knocked,
}

/// A sender's offer, and whether it is idle.
type Terms = (Option<Offer>, bool);

/// What an inflow needs a transport for.
enum Chore {
    /// It is lent, and has just been matched.
    Accept(Terms),
    /// All its bytes are here, but its offer is still open.
    Close,
    /// They have been fetched.
    Release,
    /// The fetch has failed.
    Ask,
}

#[derive(Default)]
pub struct Taker {
    inflows: SlotMap<InflowId, Inflow>,
    chores: VecDeque<(InflowId, Chore)>,
    /// What the transports are writing into: fetches by token, and packets.
    fetches: HashMap<u32, InflowId>,
    landings: Vec<Piece>,
    last_token: u32,
    vigil: Vigil,
    /// If so, a sender that pauses is more likely waiting for a CPU.
    pub is_crowded: bool,
}

impl Taker {
    /// Prepares for a message whose bytes come unasked.
    pub fn expect(&mut self, target: Target, note: Note) -> InflowId {
        self.inflows.insert(Inflow { target, note, next: 0, end: note.len, loan: 0, offer: None })
    }

    /// Gets a lent message, once a transport can be asked. A sender that `is_idle` has nothing to do but
    /// wait, and may be asked to help.
    #[inline(always)]
    pub fn take(&mut self, target: Target, note: Note, loan: Loan, is_idle: bool) {
        let inflow = Inflow { target, note, next: 0, end: 0, loan: loan.number, offer: None };
        self.chores.push_back((self.inflows.insert(inflow), Chore::Accept((loan.offer, is_idle))));
    }

    /// The inflow, if the piece makes sense. Only its last packet may end inside a line, so none splits
    /// an element that is being reduced.
    #[inline]
    fn due(&mut self, Piece { peer, id, len }: Piece) -> Option<&mut Inflow> {
        let inflow = self.inflows.get_mut(id).filter(|inflow| inflow.note.peer() == peer)?;
        let left = inflow.end - inflow.next;
        (len != 0 && (len == left || len < left && len.is_multiple_of(64))).then_some(inflow)
    }

    /// Stores the `bytes` of a piece, or with none only counts one that is in place. Gives whether it was
    /// the last, if it makes sense.
    #[inline]
    pub fn fill(&mut self, requests: &mut Requests, piece: Piece, bytes: &[u8]) -> Option<bool> {
        let inflow = self.due(piece)?;
        inflow.target.store(inflow.next, bytes);
        inflow.next += piece.len;
        match (inflow.next == inflow.end, inflow.offer) {
            (false, _) => return Some(false),
            (true, Some(_)) => self.chores.push_back((piece.id, Chore::Close)),
            (true, None) => self.finish(requests, piece.id),
        }
        Some(true)
    }

    /// Where a piece can be written as it is.
    pub fn landing(&mut self, piece: Piece) -> Option<NonNull<u8>> {
        let Inflow { target, next, .. } = self.due(piece)?;
        let start = target.region(*next + piece.len)?.cast::<u8>().as_ptr().wrapping_add(*next);
        self.landings.push(piece);
        NonNull::new(start)
    }

    /// Ends the landing of a packet from `peer`.
    pub fn landed(&mut self, peer: usize) -> Option<Piece> {
        Some(self.landings.swap_remove(self.landings.iter().position(|piece| piece.peer == peer)?))
    }

    /// Ends a fetch, if the transport that says so `carries` the peer that it reads from.
    pub fn fetched(&mut self, token: u32, succeeded: bool, carries: impl Fn(usize) -> bool) {
        if let Some(&id) = self.fetches.get(&token).filter(|&&id| carries(self.inflows[id].note.peer())) {
            self.fetches.remove(&token);
            self.chores.push_back((id, if succeeded { Chore::Release } else { Chore::Ask }));
        }
    }

    pub fn is_idle(&self) -> bool {
        self.inflows.is_empty()
    }

    pub fn is_fetching(&self) -> bool {
        !self.fetches.is_empty()
    }

    #[inline(always)]
    pub fn chores(&self) -> usize {
        self.chores.len()
    }

    #[inline(never)]
    pub fn do_chores(&mut self, wire: &mut Wire, requests: &mut Requests) {
        while let Some((id, chore)) = self.chores.pop_front() {
            let Some(&Inflow { note, loan, offer, .. }) = self.inflows.get(id) else { continue };
            match chore {
                Chore::Close => {
                    offer.inspect(|&offer| wire.transport(note.peer()).withdraw(offer));
                    self.finish(requests, id);
                }
                Chore::Release => {
                    release(wire, note.peer(), loan);
                    self.finish(requests, id);
                }
                _ if wire.loss(note.peer()).is_some() => self.fail(wire, requests, id),
                Chore::Accept(terms) => self.accept(wire, requests, id, terms),
                Chore::Ask => self.ask(wire, id, 0),
            }
        }
    }

    /// Chooses how the bytes come: by a view, by a fetch, or in packets.
    #[inline(always)]
    fn accept(&mut self, wire: &mut Wire, requests: &mut Requests, id: InflowId, (offer, is_idle): Terms) {
        let Inflow { ref target, note, loan, .. } = self.inflows[id];
        let (peer, len) = (note.peer(), note.len.min(target.buffer.len()));
        let view = offer.filter(|_| len != 0).and_then(|offer| wire.transport(peer).view(peer, offer, len));
        if len != 0 && view.is_none() {
            if !is_idle && self.knocks_for(wire, note) {
                self.vigil = Vigil::Moving;
            }
            return match offer.and_then(|offer| self.fetch(wire, id, offer)) {
                Some(()) => requests.stir(),
                None => self.ask(wire, id, 0),
            };
        }
        // SAFETY: the view is valid for `len` bytes until the sender hears `DONE`.
        let bytes = view.map_or(&[][..], |view| unsafe { slice::from_raw_parts(view.start().as_ptr(), len) });
        let region = if is_idle && len >= SHARE_FROM && !self.is_crowded { target.region(len) } else { None };
        // SAFETY: the buffer is valid until the receive completes, and the offer is withdrawn first.
        let offer = region.and_then(|it| unsafe { wire.transport(peer).offer(peer, it, Access::Write) });
        if offer.is_none() {
            target.store(0, bytes);
            release(wire, peer, loan);
            return self.finish(requests, id);
        }
        self.inflows[id].offer = offer;
        let half = (len / 2).next_multiple_of(64);
        self.ask(wire, id, half);
        self.inflows[id].target.store(0, &bytes[..half]);
        release(wire, peer, loan);
    }

    /// Whether the receiver of such a message wakes its sender.
    pub fn knocks_for(&self, wire: &Wire, note: Note) -> bool {
        wire.limits(note.peer()).knocks && !self.is_crowded && !note.envelope.is_collective()
    }

    #[inline(always)]
    pub fn is_vigilant(&self) -> bool {
        self.vigil != Vigil::None
    }

    /// Knocks for the streams, once, if nothing has moved for a while.
    pub fn keep_vigil(&mut self, wire: &mut Wire, has_moved: bool) {
        self.vigil = match self.vigil {
            _ if self.inflows.is_empty() => Vigil::None,
            _ if has_moved => Vigil::Moving,
            Vigil::Moving => Vigil::QuietSince(Instant::now()),
            Vigil::QuietSince(since) if since.elapsed() > STALL => {
                for inflow in self.inflows.values() {
                    if self.knocks_for(wire, inflow.note) {
                        wire.knock(inflow.note.peer());
                    }
                }
                Vigil::Knocked
            }
            vigil => vigil,
        };
    }

    /// Has the transport fetch the bytes, if it can.
    fn fetch(&mut self, wire: &mut Wire, id: InflowId, offer: Offer) -> Option<()> {
        let Inflow { target, note, .. } = &self.inflows[id];
        let (peer, region) = (note.peer(), target.region(note.len.min(target.buffer.len()))?);
        let mut tokens = (1..).map(|step| self.last_token.wrapping_add(step));
        self.last_token = tokens.find(|token| !self.fetches.contains_key(token))?;
        // SAFETY: the buffer is valid until the receive completes, which waits for the fetch.
        unsafe { wire.transport(peer).fetch(peer, offer, region, self.last_token) }.then_some(())?;
        self.fetches.insert(self.last_token, id);
        Some(())
    }

    /// Asks the sender for the bytes from `start` on.
    fn ask(&mut self, wire: &mut Wire, id: InflowId, start: usize) {
        let Inflow { target, note, next, end, loan, offer } = &mut self.inflows[id];
        (*next, *end) = (start, note.len.min(target.buffer.len()));
        let urgency = match start {
            0 if self.chores.is_empty() => wire.urgency(note.peer()),
            0 => Urgency::Soon,
            _ => Urgency::Now,
        };
        let terms = Loan { number: id.data().as_ffi(), len: *end, offer: *offer };
        terms.with_bytes(|terms| wire.tell(note.peer(), header(CLEAR, *loan, start as u64), terms, urgency));
    }

    fn finish(&mut self, requests: &mut Requests, id: InflowId) {
        let Inflow { target, note, .. } = self.inflows.remove(id).expect("an inflow ends once");
        target.finish(requests, note.envelope, note.len);
    }

    fn fail(&mut self, wire: &mut Wire, requests: &mut Requests, id: InflowId) {
        let Inflow { target, note, offer, .. } = self.inflows.remove(id).expect("an inflow ends once");
        offer.inspect(|&offer| wire.transport(note.peer()).withdraw(offer));
        requests.fail(target.request, wire.loss(note.peer()).expect("only a loss fails an inflow"));
    }

    /// Fails the inflows from `peer`. Those that its transport is writing go on, and keep their
    /// buffers, unless it `has_stopped`.
    pub fn lose(&mut self, wire: &mut Wire, requests: &mut Requests, peer: usize, has_stopped: bool) {
        let is_its = |id: InflowId| self.inflows[id].note.peer() == peer;
        if has_stopped {
            self.landings.retain(|piece| piece.peer != peer);
            self.fetches.retain(|_, id| !is_its(*id));
        }
        let written = self.landings.iter().map(|piece| piece.id).chain(self.fetches.values().copied());
        let written: HashSet<_> = written.collect();
        for id in Vec::from_iter(self.inflows.keys().filter(|&id| is_its(id) && !written.contains(&id))) {
            self.fail(wire, requests, id);
        }
    }
}

/// Tells the sender that its buffer is needed no more.
#[inline(always)]
fn release(wire: &mut Wire, peer: usize, loan: u64) {
    wire.tell(peer, header(DONE, loan, 0), &[], Urgency::Now);
}
