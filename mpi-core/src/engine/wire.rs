//! The way to each peer: its transport, its limits, and what waits for room.
//!
//! While a transport is being polled it cannot be asked to send. So the wire has two halves, and
//! whoever is handed a packet gets only the [`Lanes`], where an answer waits until the poll is over.

use derive_more::{Deref, DerefMut};
use smallvec::SmallVec;

use super::lines::Lines;
use super::loopback::Loopback;
use super::requests::{Request, Requests, State, Status};
use super::table::Table;
use crate::transport::remote::Remote;
use crate::transport::{Header, Limits, Payload, Transport, Urgency};
use crate::{Error, error};

/// The shortest piece that a pipelined message is cut into.
const LEAST_PIECE: usize = 16 << 10;
/// The number of the loopback, which is beside the other transports.
pub(super) const LOCAL: u16 = u16::MAX - 1;
const NOWHERE: u16 = u16::MAX;

/// What has passed between this rank and one peer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Messages sent.
    pub messages: u64,
    /// The bytes of those messages.
    pub bytes: u64,
    /// Packets that the transport has taken.
    pub packets_sent: u64,
    /// Packets that the transport has delivered.
    pub packets_received: u64,
}

impl Traffic {
    #[inline(always)]
    pub(super) fn count(&mut self, len: usize) {
        (self.messages, self.bytes) = (self.messages + 1, self.bytes + len as u64);
    }
}

/// The eager bytes that each end of a lane may send before the other has asked.
#[derive(Clone, Copy, Default)]
pub(super) struct Account {
    /// What this rank may still send to the peer.
    pub balance: usize,
    /// What the peer may have here in all.
    pub share: usize,
    /// What it has spent, on messages since received.
    pub owed: usize,
}

#[derive(Clone)]
pub(super) struct Lane {
    /// The number of its transport.
    pub link: u16,
    /// The same, until the peer is lost: the one transport that may speak for it.
    speaker: u16,
    /// Whether it is in [`Lanes::holding`].
    is_holding: bool,
    /// How many packets it has been given since which poll.
    burst: (u32, u32),
    /// Messages shorter than this always go as one eager packet.
    pub short: usize,
    pub credit: Account,
    pub limits: Limits,
    pub traffic: Traffic,
    pub lost: Option<Error>,
}

impl Lane {
    pub fn new(link: u16, limits: Limits, credit: Account) -> Self {
        let (is_holding, burst, short, traffic, lost) = Default::default();
        let mut lane = Self { link, speaker: link, is_holding, burst, short, credit, limits, traffic, lost };
        lane.set_limits(limits);
        lane
    }

    fn close(&mut self, error: Error) {
        (self.speaker, self.short, self.lost) = (NOWHERE, 0, Some(error));
    }

    pub fn set_limits(&mut self, limits: Limits) {
        self.limits = limits;
        self.short = (self.piece(0).min(limits.eager) + 1).min(limits.offer_from.max(1));
    }

    #[inline(always)]
    pub fn urgency(&mut self, transport: &mut dyn Transport, peer: usize, polls: u32) -> Urgency {
        if !self.limits.coalesce {
            return Urgency::Now;
        }
        let (last, poll) = self.burst;
        self.burst = (if poll == polls { last.saturating_add(1) } else { 1 }, polls);
        if transport.holds(peer, self.burst.0, last) { Urgency::Soon } else { Urgency::Now }
    }

    /// The length of the packets that a message of `len` bytes is cut into.
    #[inline]
    pub fn piece(&self, len: usize) -> usize {
        let most = self.limits.packet.max(64) & !63;
        if self.limits.pipelined { (len / 2).next_multiple_of(64).max(LEAST_PIECE).min(most) } else { most }
    }
}

/// The half of the wire that needs no transport.
pub struct Lanes {
    /// By rank in the job, and then those of the guests.
    pub(super) all: Table<Lane>,
    /// The job's size, and so the number of the first guest.
    pub(super) ranks: usize,
    /// Packets that go before any other.
    pub(super) backlog: Lines<(Header, SmallVec<[u8; 40]>)>,
    /// Peers for which a transport may hold bytes.
    holding: Vec<usize>,
    /// Sends that complete when it holds none.
    flushing: Lines<Request>,
    /// Peers that the protocols have yet to give up, and whether their transport has done so.
    pub(super) losses: Vec<(usize, bool)>,
    /// Every lost peer.
    pub(super) lost: Vec<usize>,
}

impl Lanes {
    /// Sends a packet as soon as there is room. It must be within the peer's limit.
    pub fn post(&mut self, peer: usize, header: Header, payload: &[u8]) {
        if self.all[peer].lost.is_none() {
            self.backlog.push(peer, (header, SmallVec::from_slice(payload)));
        }
    }

    /// Why nothing more will come from `peer` or reach it.
    pub fn loss(&self, peer: usize) -> Option<&Error> {
        self.all[peer].lost.as_ref()
    }

    /// The length of the packets that `len` bytes for `peer` are best cut into: a multiple of 64.
    #[inline]
    pub fn piece(&self, peer: usize, len: usize) -> usize {
        self.all[peer].piece(len)
    }

    /// The limits of the transport that carries `peer`.
    pub fn limits(&self, peer: usize) -> &Limits {
        &self.all[peer].limits
    }

    /// Gives up on a peer that breaks the protocol.
    #[cold]
    pub fn distrust(&mut self, peer: usize) {
        let text = "that makes no sense; do all ranks run the same version of shrimpi?";
        self.lose(peer, error!(Intern, "a packet came from rank {peer} {text}"), false);
    }

    #[cold]
    pub(super) fn lose(&mut self, peer: usize, error: Error, has_stopped: bool) {
        let lane = &mut self.all[peer];
        if lane.lost.is_none() {
            lane.close(error);
            self.lost.push(peer);
        }
        self.backlog.remove(peer);
        self.losses.push((peer, has_stopped));
    }

    /// Keeps nothing of a guest that has been given up.
    pub(super) fn forget(&mut self, guest: usize) {
        self.lost.retain(|&other| other != guest);
        self.flushing.remove(guest);
        self.all.clear(guest);
    }

    /// Whether transport `link` is the one that carries `peer`. No other may say anything of it.
    pub(super) fn is_route(&self, link: u16, peer: usize) -> bool {
        self.all.has(peer) && self.all[peer].link == link
    }

    /// Counts a packet from `peer`, unless that is lost, or not on transport `link`.
    #[inline(always)]
    pub(super) fn admit(&mut self, link: u16, peer: usize) -> bool {
        let lane = self.all.get_mut(peer).filter(|lane| lane.speaker == link);
        lane.map(|lane| lane.traffic.packets_received += 1).is_some()
    }

    /// Takes back the first packet that waits for `peer`, if it `is_it`.
    pub(super) fn retract(&mut self, peer: usize, is_it: impl Fn(Header, &[u8]) -> bool) -> bool {
        let mut was_there = false;
        self.backlog.serve(peer, |(header, payload), _| {
            is_it(*header, payload) && !std::mem::replace(&mut was_there, true)
        });
        was_there
    }

    /// Not 0 if something has yet to leave.
    #[inline(always)]
    pub(super) fn debts(&self) -> usize {
        self.backlog.busy() | self.holding.len()
    }
}

/// The transports, fastest first.
pub(super) struct Links {
    pub remote: Vec<Box<dyn Transport>>,
    pub local: Loopback,
}

impl Links {
    #[inline(always)]
    pub fn get(&mut self, link: u16) -> &mut dyn Transport {
        match self.remote.get_mut(usize::from(link)) {
            Some(transport) => &mut **transport,
            None => &mut self.local,
        }
    }
}

/// The transports, and the lanes through them.
#[derive(Deref, DerefMut)]
pub struct Wire {
    pub(super) links: Links,
    #[deref]
    #[deref_mut]
    pub(super) lanes: Lanes,
    pub(super) polls: u32,
}

impl Wire {
    /// Rank `rank` of a job whose ranks are each reached by the transport that `routes` numbers.
    pub(super) fn new(
        rank: usize,
        remote: Vec<Box<dyn Transport>>,
        (ranks, routes): (usize, &[usize]),
        credit: Account,
    ) -> Self {
        let local = Loopback { rank, packets: Default::default() };
        // Transport `n` has blank `n`. The loopback's follows, and last that of guests that have gone.
        let mut gone = Lane::new(LOCAL, local.limits(), credit);
        gone.close(error!(ProcAborted, "a process of another job has been disconnected"));
        let links = (0..).zip(remote.iter().map(|it| it.limits())).chain([(LOCAL, local.limits())]);
        let blanks = links.map(|(link, limits)| Lane::new(link, limits, credit)).chain([gone]).collect();
        assert!(routes.iter().enumerate().all(|(peer, &route)| route < remote.len() || peer == rank));
        let mut all = Table::new(blanks, routes.iter().map(|&route| route as u32).collect(), ranks);
        all.set_place(rank, remote.len());
        let (backlog, holding, flushing, losses, lost) = Default::default();
        let lanes = Lanes { all, ranks, backlog, holding, flushing, losses, lost };
        Self { links: Links { remote, local }, lanes, polls: 0 }
    }

    #[inline(always)]
    pub(super) fn transport(&mut self, peer: usize) -> &mut dyn Transport {
        self.links.get(self.lanes.all[peer].link)
    }

    /// The one-sided part of the transport that carries `peer`, if it has one.
    pub fn remote(&mut self, peer: usize) -> Option<&mut dyn Remote> {
        self.transport(peer).remote()
    }

    /// Has `peer` poll soon, even if it is outside MPI. A knock may be lost.
    pub fn knock(&mut self, peer: usize) {
        self.transport(peer).knock(peer);
    }

    /// For a packet whose sender will poll before it relies on it: `Soon` if its transport holds it.
    #[inline(always)]
    pub fn urgency(&mut self, peer: usize) -> Urgency {
        let lane = &mut self.lanes.all[peer];
        lane.urgency(self.links.get(lane.link), peer, self.polls)
    }

    /// Sends a packet, unless there is no room for it, or for what was posted before it.
    #[inline(always)]
    pub fn try_send(&mut self, peer: usize, header: Header, payload: &Payload<'_>, urgency: Urgency) -> bool {
        if self.backlog.is_busy(peer) {
            return false;
        }
        let lane = &mut self.lanes.all[peer];
        let taken = self.links.get(lane.link).try_send(peer, header, payload, urgency);
        lane.traffic.packets_sent += u64::from(taken);
        taken
    }

    /// Sends a packet now if it can, and else [posts](Lanes::post) it.
    #[inline]
    pub fn tell(&mut self, peer: usize, header: Header, payload: &[u8], urgency: Urgency) {
        if self.try_send(peer, header, &payload.into(), urgency) {
            self.is_flushed(peer);
        } else {
            self.post(peer, header, payload);
        }
    }

    /// Whether all that was sent to `peer` has left. If not, it is seen to.
    #[inline(always)]
    pub fn is_flushed(&mut self, peer: usize) -> bool {
        let is_flushed = self.transport(peer).is_flushed(peer);
        if !is_flushed && !std::mem::replace(&mut self.lanes.all[peer].is_holding, true) {
            self.lanes.holding.push(peer);
        }
        is_flushed
    }

    /// Completes a send whose buffer is free, once its transport holds nothing back.
    #[inline(always)]
    pub(super) fn finish_send(&mut self, requests: &mut Requests, peer: usize, send: Request) {
        if self.is_flushed(peer) {
            return requests.finish(send, Status::default());
        }
        requests.at(send).move_on(State::Flushing);
        requests.events += 1;
        self.flushing.push(peer, send);
    }

    /// Sends as much of the backlog as there is room for. Returns whether that was anything.
    pub(super) fn pump(&mut self) -> bool {
        let (Lanes { all, backlog, holding, .. }, mut moved) = (&mut self.lanes, false);
        backlog.serve_all(|peer, (header, payload), more| {
            let lane = &mut all[peer];
            let transport = self.links.get(lane.link);
            let urgency = if more { Urgency::Soon } else { Urgency::Now };
            let taken = transport.try_send(peer, *header, &payload[..].into(), urgency);
            if taken && !transport.is_flushed(peer) && !std::mem::replace(&mut lane.is_holding, true) {
                holding.push(peer);
            }
            lane.traffic.packets_sent += u64::from(taken);
            moved |= taken;
            taken
        });
        moved
    }

    /// Has the transports let go of what they hold, and completes the sends that waited for that.
    pub(super) fn flush(&mut self, requests: &mut Requests) {
        let Lanes { all, holding, flushing, .. } = &mut self.lanes;
        holding.retain(|&peer| {
            let lane = &mut all[peer];
            if let Some(error) = &lane.lost {
                flushing.remove(peer).into_iter().for_each(|send| requests.fail(send, error));
                lane.is_holding = false;
                return false;
            }
            let transport = self.links.get(lane.link);
            transport.flush(peer);
            lane.is_holding = !transport.is_flushed(peer);
            if !lane.is_holding {
                flushing.serve(peer, |send, _| {
                    requests.finish(*send, Status::default());
                    true
                });
            }
            lane.is_holding
        });
    }
}
