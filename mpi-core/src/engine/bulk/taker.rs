//! The receiving end: messages whose bytes come later, or in several packets.

use std::collections::{HashMap, VecDeque};
use std::ptr::NonNull;
use std::time::{Duration, Instant};

use slotmap::{Key, KeyData, SlotMap};

use super::packet::{CLEAR, DONE, Loan};
use crate::Error;
use crate::engine::envelope::Envelope;
use crate::engine::packet::{Terms, header};
use crate::engine::requests::Requests;
use crate::engine::target::Target;
use crate::engine::wire::Wire;
use crate::transport::{Access, Offer, Urgency};

/// From this length on, an idle sender's help with the copy is worth a second exchange of packets.
const SHARE_FROM: usize = 48 << 10;

/// A stream that pauses for so long has a sender that is outside MPI.
const STALL: Duration = Duration::from_micros(50);

slotmap::new_key_type! {
    pub struct InflowId;
}

impl InflowId {
    pub fn of(word: u64) -> Self {
        KeyData::from_ffi(word).into()
    }
}

struct Inflow {
    target: Target,
    peer: usize,
    envelope: Envelope,
    /// The message's length. Bytes `next..end` of it are due in packets.
    len: usize,
    next: usize,
    end: usize,
    /// The target's buffer, where the sender may write.
    offer: Option<Offer>,
}

/// A lent message that has its receive.
pub struct Match {
    pub target: Target,
    pub peer: usize,
    pub envelope: Envelope,
    pub loan: Loan,
    /// Whether the sender has nothing to do but wait, and may be asked to help.
    pub is_idle: bool,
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

/// Other work that needs a transport.
enum Chore {
    Fetched(InflowId, Loan, bool),
    /// All its bytes are here, but its offer is still open.
    Close(InflowId),
}

#[derive(Default)]
pub struct Taker {
    inflows: SlotMap<InflowId, Inflow>,
    matches: VecDeque<Match>,
    chores: VecDeque<Chore>,
    /// What the transports are writing into: fetches by token, and packets with their peer and length.
    fetches: HashMap<u32, (InflowId, Loan)>,
    landings: Vec<(usize, InflowId, usize)>,
    last_token: u32,
    vigil: Vigil,
    /// If so, a sender that pauses is more likely waiting for a CPU.
    pub is_crowded: bool,
}

impl Taker {
    /// Prepares for a message of `len` bytes, of which the first `due` come unasked.
    pub fn expect(
        &mut self,
        target: Target,
        peer: usize,
        envelope: Envelope,
        len: usize,
        due: usize,
    ) -> InflowId {
        self.inflows.insert(Inflow { target, peer, envelope, len, next: 0, end: due, offer: None })
    }

    /// Gets a lent message, once a transport can be asked.
    #[inline(always)]
    pub fn take(&mut self, lent: Match) {
        self.matches.push_back(lent);
    }

    /// The inflow, if `len` more bytes for it make sense from `peer`. Only its last packet may end
    /// inside a line, so none splits an element that is being reduced.
    #[inline]
    fn due(&mut self, peer: usize, id: InflowId, len: usize) -> Option<&mut Inflow> {
        let inflow = self.inflows.get_mut(id).filter(|inflow| inflow.peer == peer)?;
        let left = inflow.end - inflow.next;
        (len != 0 && (len == left || len < left && len.is_multiple_of(64))).then_some(inflow)
    }

    /// Stores the next `bytes`, or with none only counts `len` that are in place. Gives whether they
    /// were the last, if they make sense.
    #[inline]
    pub fn fill(
        &mut self,
        requests: &mut Requests,
        peer: usize,
        id: InflowId,
        len: usize,
        bytes: &[u8],
    ) -> Option<bool> {
        let inflow = self.due(peer, id, len)?;
        inflow.target.store(inflow.next, bytes);
        inflow.next += len;
        match (inflow.next == inflow.end, inflow.offer) {
            (false, _) => return Some(false),
            (true, Some(_)) => self.chores.push_back(Chore::Close(id)),
            (true, None) => self.finish(requests, id),
        }
        Some(true)
    }

    /// Where the next `len` bytes can be written as they are.
    pub fn landing(&mut self, peer: usize, id: InflowId, len: usize) -> Option<NonNull<u8>> {
        let inflow = self.due(peer, id, len)?;
        let start = inflow.target.region(inflow.next + len)?.cast::<u8>().as_ptr().wrapping_add(inflow.next);
        self.landings.push((peer, id, len));
        NonNull::new(start)
    }

    /// Ends the landing of a packet from `peer`, and gives its inflow and length.
    pub fn landed(&mut self, peer: usize) -> Option<(InflowId, usize)> {
        let (_, id, len) = self.landings.swap_remove(self.landings.iter().position(|it| it.0 == peer)?);
        Some((id, len))
    }

    /// The peer that a fetch reads from.
    pub fn source(&self, token: u32) -> Option<usize> {
        Some(self.inflows[self.fetches.get(&token)?.0].peer)
    }

    pub fn fetched(&mut self, token: u32, succeeded: bool) {
        self.chores.extend(self.fetches.remove(&token).map(|(id, loan)| Chore::Fetched(id, loan, succeeded)));
    }

    pub fn is_idle(&self) -> bool {
        self.inflows.is_empty()
    }

    pub fn is_fetching(&self) -> bool {
        !self.fetches.is_empty()
    }

    #[inline(always)]
    pub fn chores(&self) -> usize {
        self.matches.len() | self.chores.len()
    }

    #[inline(never)]
    pub fn do_chores(&mut self, wire: &mut Wire, requests: &mut Requests) {
        while let Some(lent) = self.matches.pop_front() {
            self.accept(wire, requests, lent);
        }
        while let Some(chore) = self.chores.pop_front() {
            let (Chore::Fetched(id, ..) | Chore::Close(id)) = chore;
            let Some(&Inflow { peer, offer, .. }) = self.inflows.get(id) else { continue };
            match chore {
                Chore::Close(_) => offer.into_iter().for_each(|offer| wire.transport(peer).withdraw(offer)),
                Chore::Fetched(_, loan, true) => release(wire, peer, loan),
                Chore::Fetched(_, loan, false) => {
                    match wire.loss(peer).cloned() {
                        Some(error) => self.fail(wire, requests, id, &error),
                        None => self.ask(wire, id, loan, 0),
                    }
                    continue;
                }
            }
            self.finish(requests, id);
        }
    }

    /// Chooses how the bytes come: by a view, by a fetch, or in packets.
    #[inline(always)]
    fn accept(&mut self, wire: &mut Wire, requests: &mut Requests, lent: Match) {
        let Match { target, peer, envelope, loan, is_idle } = lent;
        let len = loan.len.min(target.buffer.len());
        if let Some(error) = wire.loss(peer) {
            return requests.fail(target.request, error);
        }
        let view =
            loan.offer.filter(|_| len != 0).and_then(|offer| wire.transport(peer).view(peer, offer, len));
        // SAFETY: the view is valid for `len` bytes until the sender hears `DONE`.
        let bytes = view.map(|view| unsafe { std::slice::from_raw_parts(view.start().as_ptr(), len) });
        if len != 0 && bytes.is_none() {
            let id = self.expect(target, peer, envelope, loan.len, 0);
            if !is_idle && self.knocks_for(wire, peer, envelope) {
                self.vigil = Vigil::Moving;
            }
            return self.fetch(wire, requests, id, loan);
        }
        let (bytes, region) = (
            bytes.unwrap_or_default(),
            (is_idle && len >= SHARE_FROM && !self.is_crowded).then(|| target.region(len)),
        );
        // SAFETY: the buffer is valid until the receive completes, and the offer is withdrawn first.
        let offer =
            region.flatten().and_then(|it| unsafe { wire.transport(peer).offer(peer, it, Access::Write) });
        if offer.is_none() {
            target.store(0, bytes);
            release(wire, peer, loan);
            return target.finish(requests, envelope, loan.len);
        }
        let (id, half) = (self.expect(target, peer, envelope, loan.len, 0), (len / 2).next_multiple_of(64));
        self.inflows[id].offer = offer;
        self.ask(wire, id, loan, half);
        self.inflows[id].target.store(0, &bytes[..half]);
        release(wire, peer, loan);
    }

    /// Whether, between this rank and `peer`, the receiver of such a message wakes its sender.
    pub fn knocks_for(&self, wire: &Wire, peer: usize, envelope: Envelope) -> bool {
        wire.all[peer].limits.knocks && !self.is_crowded && !envelope.is_collective()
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
                for &Inflow { peer, envelope, .. } in self.inflows.values() {
                    self.knocks_for(wire, peer, envelope).then(|| wire.transport(peer).knock(peer));
                }
                Vigil::Knocked
            }
            vigil => vigil,
        };
    }

    /// Has the transport fetch the bytes if it can, and else asks for them.
    fn fetch(&mut self, wire: &mut Wire, requests: &mut Requests, id: InflowId, loan: Loan) {
        let Inflow { target, peer, .. } = &self.inflows[id];
        let both = loan.offer.zip(target.region(loan.len.min(target.buffer.len())));
        let Some((offer, region)) = both else { return self.ask(wire, id, loan, 0) };
        let mut tokens = (1..).map(|step| self.last_token.wrapping_add(step));
        self.last_token = tokens.find(|token| !self.fetches.contains_key(token)).unwrap_or_default();
        // SAFETY: the buffer is valid until the receive completes, which waits for the fetch.
        if !unsafe { wire.transport(*peer).fetch(*peer, offer, region, self.last_token) } {
            return self.ask(wire, id, loan, 0);
        }
        self.fetches.insert(self.last_token, (id, loan));
        requests.events += 1;
    }

    /// Asks the sender for the bytes from `start` on.
    fn ask(&mut self, wire: &mut Wire, id: InflowId, loan: Loan, start: usize) {
        let inflow = &mut self.inflows[id];
        (inflow.next, inflow.end) = (start, loan.len.min(inflow.target.buffer.len()));
        let urgency = match start {
            0 if self.matches.is_empty() => wire.urgency(inflow.peer),
            0 => Urgency::Soon,
            _ => Urgency::Now,
        };
        Terms(id.data().as_ffi(), inflow.end as u64, inflow.offer).with_bytes(|terms| {
            wire.tell(inflow.peer, header(CLEAR, loan.number, start as u64), terms, urgency)
        });
    }

    fn finish(&mut self, requests: &mut Requests, id: InflowId) {
        let Inflow { target, envelope, len, .. } = self.inflows.remove(id).expect("an inflow ends once");
        target.finish(requests, envelope, len);
    }

    fn fail(&mut self, wire: &mut Wire, requests: &mut Requests, id: InflowId, error: &Error) {
        let Inflow { target, peer, offer, .. } = self.inflows.remove(id).expect("an inflow ends once");
        offer.inspect(|&offer| wire.transport(peer).withdraw(offer));
        requests.fail(target.request, error);
    }

    /// Fails the inflows from `peer`. Those that its transport is writing go on, and keep their
    /// buffers, unless it `has_stopped`.
    pub fn lose(
        &mut self,
        wire: &mut Wire,
        requests: &mut Requests,
        peer: usize,
        error: &Error,
        has_stopped: bool,
    ) {
        if has_stopped {
            self.landings.retain(|landing| landing.0 != peer);
            self.fetches.retain(|_, (id, _)| self.inflows[*id].peer != peer);
        }
        let written = self.landings.iter().map(|it| it.1).chain(self.fetches.values().map(|it| it.0));
        let written: std::collections::HashSet<_> = written.collect();
        let failed = self.inflows.iter().filter(|(id, inflow)| inflow.peer == peer && !written.contains(id));
        for id in Vec::from_iter(failed.map(|(id, _)| id)) {
            self.fail(wire, requests, id, error);
        }
    }
}

/// Tells the sender that its buffer is needed no more.
#[inline(always)]
fn release(wire: &mut Wire, peer: usize, loan: Loan) {
    wire.tell(peer, header(DONE, loan.number, 0), &[], Urgency::Now);
}
