//! What all the ranks share: their clocks, the packets on their way, and whose turn is next.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use rangemap::RangeSet;

use super::Simulator;
use super::model::{Link, Odds, Quirks, Time};
use shrimpi_core::transport::remote::Deed;
use shrimpi_core::transport::{Access, Header, Limits};

/// So many failed tests, with nothing else going on, are a deadlock.
const FUTILE_TESTS: u64 = 1_000_000;

pub(super) struct Packet {
    pub header: Header,
    pub payload: Vec<u8>,
    /// The length of the longest chain of packets that ends with this one.
    pub round: u64,
    /// The payload has been written to the sink's place, which has yet to be told.
    pub landing: bool,
}

/// The packets from one rank to another. Only the first has an [`Event::Arrival`], so none overtakes.
#[derive(Default)]
pub(super) struct Channel {
    /// Each with the time of its arrival.
    pub packets: VecDeque<(Time, Packet)>,
    /// The sender has found it full.
    pub refused: bool,
    /// The sender is cut off, which the receiver learns after the last packet.
    pub closed: bool,
}

/// What a rank's poll finds once the time has come.
#[derive(Clone, Copy)]
pub(super) enum Event {
    /// The first packet from a peer, whose bytes take `transfer` to come in.
    Arrival { peer: usize, transfer: Time },
    /// The end of a fetch from a peer.
    Fetch { peer: usize, offer: u64, into: NonNull<[u8]>, token: u32 },
    /// A deed takes effect in a peer's window.
    Deed { peer: usize, number: u64, key: u64, offset: usize, deed: Deed },
    /// Nothing more comes from a peer.
    Loss { peer: usize },
    /// Nothing, but it is worth trying to send again.
    Nudge,
}

pub(super) struct Region {
    pub owner: usize,
    pub peer: usize,
    pub bytes: NonNull<[u8]>,
    pub access: Access,
}

#[derive(Default)]
pub(super) struct Node {
    pub clock: Time,
    pub round: u64,
    /// By time, and then in the order of posting.
    pub events: BTreeMap<(Time, u64), Event>,
    /// When the bytes of its last packet had come in.
    received_until: Time,
    /// It is cut off: nothing leaves it or reaches it.
    pub cut: bool,
    /// Its next turn is the end of a computation.
    pub computes: bool,
    /// It goes on at its next event.
    waits: bool,
    /// Its place in the queue of turns.
    turn: Option<(Time, u32)>,
}

impl Node {
    /// Its first event, and when that can happen.
    pub fn next_event(&self) -> Option<(Time, Event)> {
        let (&(mut time, _), &event) = self.events.first_key_value()?;
        if let Event::Arrival { transfer, .. } = event {
            time = time.max(self.received_until.saturating_add(transfer));
        }
        Some((time, event))
    }

    /// Takes that event, if its time has come.
    pub fn take_event(&mut self) -> Option<Event> {
        let (time, event) = self.next_event().filter(|&(time, _)| time <= self.clock)?;
        self.events.pop_first();
        if let Event::Arrival { .. } = event {
            self.received_until = time;
        }
        Some(event)
    }
}

/// The model of a job's network.
pub struct Network {
    pub(super) limits: Limits,
    pub(super) quirks: Quirks,
    pub(super) nodes: Vec<Node>,
    /// By sender and receiver. An empty one is removed.
    pub(super) channels: HashMap<(usize, usize), Channel>,
    /// What is on offer.
    pub(super) regions: HashMap<u64, Region>,
    /// The windows that adapters reach.
    pub(super) exposed: HashMap<u64, NonNull<[u8]>>,
    /// How many ranks have yet to return.
    pub(super) unfinished: usize,
    /// Failed tests, by any rank, since anything else happened.
    pub(super) futile_tests: u64,
    simulator: Simulator,
    random: Rng,
    /// When each rank's way to its own host is free, and then each host's way to the others.
    sending_until: Vec<Time>,
    /// For each host, from when to when bytes come in from others.
    inbound: Vec<RangeSet<Time>>,
    /// The time of the latest turn. Nothing is sent before it.
    now: Time,
    /// By time, then by lot.
    turns: BTreeSet<((Time, u32), usize)>,
    serial: u64,
}

// SAFETY: the pointers are to engines' buffers, which any thread that drives an engine may use.
unsafe impl Send for Network {}

/// A handle to the network. The lock is never contended; it is there because transports are `Send`.
pub(super) type Shared = Arc<Mutex<Network>>;

impl Network {
    /// No rank has a turn yet.
    pub fn new(simulator: &Simulator) -> Self {
        let size = simulator.hosts.len();
        let mut random = Rng::with_seed(simulator.seed);
        let (mut limits, mut quirks) =
            if simulator.chaos { Quirks::awkward(&mut random) } else { Quirks::plain() };
        limits.eager = simulator.eager_limit.unwrap_or(limits.eager);
        quirks.delay = simulator.delays.unwrap_or(quirks.delay);
        quirks.early_bytes = simulator.early_bytes.unwrap_or(quirks.early_bytes);
        Self {
            limits,
            quirks,
            nodes: (0..size).map(|_| Node::default()).collect(),
            channels: HashMap::new(),
            regions: HashMap::new(),
            exposed: HashMap::new(),
            unfinished: size,
            futile_tests: 0,
            simulator: simulator.clone(),
            random,
            sending_until: vec![0; 2 * size],
            inbound: vec![RangeSet::new(); size],
            now: 0,
            turns: BTreeSet::new(),
            serial: 0,
        }
    }

    pub(super) fn happens(&mut self, odds: Odds) -> bool {
        odds != 0 && Odds::from(self.random.u8(..)) < odds
    }

    /// A random delay: mostly short, now and then long.
    pub(super) fn delay(&mut self) -> Time {
        let most = self.quirks.delay;
        if most == 0 { 0 } else { self.random.u64(..=most) >> self.random.u32(..12) }
    }

    /// A number that was not given before.
    pub(super) fn serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// Whether neither rank is cut off.
    pub(super) fn joins(&self, one: usize, other: usize) -> bool {
        !self.nodes[one].cut && !self.nodes[other].cut
    }

    fn link(&self, from: usize, to: usize) -> Link {
        let Simulator { hosts, network, memory, .. } = &self.simulator;
        if hosts[from] == hosts[to] { *memory } else { *network }
    }

    /// Keeps `rank` busy for `time`.
    pub(super) fn spend(&mut self, rank: usize, time: Time) {
        self.nodes[rank].clock = self.nodes[rank].clock.saturating_add(time);
    }

    /// Puts a packet on its way.
    pub(super) fn transmit(&mut self, from: usize, to: usize, packet: Packet) {
        let (link, hosts) = (self.link(from, to), &self.simulator.hosts);
        let (host, transfer) = (hosts[to], link.transfer(packet.payload.len()));
        let is_remote = host != hosts[from];
        let port = if is_remote { hosts.len() + hosts[from] as usize } else { from };
        self.spend(from, link.overhead);
        let start = self.sending_until[port].max(self.nodes[from].clock);
        self.sending_until[port] = start.saturating_add(transfer);
        let jitter = self.random.u64(..=link.jitter).saturating_add(self.delay());
        let arrival = self.sending_until[port].saturating_add(link.latency).saturating_add(jitter);
        let arrival = if is_remote && transfer > 0 { self.admit(host, arrival, transfer) } else { arrival };
        let packets = &mut self.channels.entry((from, to)).or_default().packets;
        packets.push_back((arrival, packet));
        if packets.len() == 1 {
            self.announce(from, to);
        }
    }

    /// When bytes that take `transfer` have come in to `host`, if they could have by `arrival`. They take the
    /// first gap, since packets are not sent in the order of their arrivals.
    fn admit(&mut self, host: u32, arrival: Time, transfer: Time) -> Time {
        let busy = &mut self.inbound[host as usize];
        while let Some(past) = busy.first().filter(|span| span.end < self.now) {
            busy.remove(past.clone());
        }
        let ahead = arrival - transfer..Time::MAX;
        let gap = busy.gaps(&ahead).find(|gap| gap.start.saturating_add(transfer) <= gap.end);
        let Some(gap) = gap else { return Time::MAX };
        let end = gap.start.saturating_add(transfer);
        busy.insert(gap.start..end);
        end
    }

    /// Takes the packet that has arrived out of its channel.
    pub(super) fn take_packet(&mut self, from: usize, to: usize) -> Packet {
        let channel = self.channels.get_mut(&(from, to)).expect("an arrival has a channel");
        let (_, packet) = channel.packets.pop_front().expect("an arrival has a packet");
        let refused = std::mem::take(&mut channel.refused);
        self.announce(from, to);
        self.spend(to, self.link(from, to).overhead);
        self.nodes[to].round = self.nodes[to].round.max(packet.round);
        if refused {
            self.post(from, self.nodes[to].clock, Event::Nudge);
        }
        packet
    }

    /// Posts the event for whatever is now first in a channel, or removes the channel.
    fn announce(&mut self, from: usize, to: usize) {
        if let Some((arrival, packet)) = self.channels[&(from, to)].packets.front() {
            let transfer = self.link(from, to).transfer(packet.payload.len());
            self.post(to, *arrival, Event::Arrival { peer: from, transfer });
        } else if self.channels.remove(&(from, to)).is_some_and(|channel| channel.closed) {
            self.post(to, self.nodes[to].clock, Event::Loss { peer: from });
        }
    }

    pub(super) fn post(&mut self, rank: usize, time: Time, event: Event) {
        self.futile_tests = 0;
        let serial = self.serial();
        self.nodes[rank].events.insert((time, serial), event);
        if self.nodes[rank].waits {
            self.wait(rank);
        }
    }

    /// Posts an event for `rank` a random while after its present.
    pub(super) fn post_soon(&mut self, rank: usize, event: Event) {
        let time = self.nodes[rank].clock.saturating_add(self.delay()).saturating_add(1);
        self.post(rank, time, event);
    }

    /// Gives `rank` its next turn at its next event, whenever it has one.
    pub(super) fn wait(&mut self, rank: usize) {
        if let Some((time, _)) = self.nodes[rank].next_event() {
            self.queue(rank, time.max(self.nodes[rank].clock));
        }
        self.nodes[rank].waits = true;
    }

    /// Gives `rank` its next turn after `time`, whatever happens meanwhile.
    pub(super) fn pause(&mut self, rank: usize, time: Time) {
        let end = self.nodes[rank].clock.saturating_add(time).saturating_add(self.delay());
        self.queue(rank, end);
    }

    fn queue(&mut self, rank: usize, time: Time) {
        let turn = (time, self.random.u32(..));
        if let Some(earlier) = self.nodes[rank].turn.replace(turn) {
            self.turns.remove(&(earlier, rank));
        }
        self.turns.insert((turn, rank));
    }

    /// The rank that goes on next, with its clock moved on to then.
    pub fn next_turn(&mut self) -> Option<usize> {
        if self.futile_tests >= FUTILE_TESTS {
            if self.nodes.iter().all(|node| node.events.is_empty() && !node.computes) {
                return None;
            }
            self.futile_tests = 0;
        }
        let ((time, _), rank) = self.turns.pop_first()?;
        self.now = time;
        let node = &mut self.nodes[rank];
        (node.clock, node.turn, node.waits, node.computes) = (time, None, false, false);
        Some(rank)
    }

    /// Cuts `rank` off. It loses every peer at once, and they lose it after its last packets.
    pub(super) fn cut(&mut self, rank: usize) {
        if std::mem::replace(&mut self.nodes[rank].cut, true) {
            return;
        }
        self.regions.retain(|_, region| region.owner != rank);
        self.nodes[rank].events.clear();
        for peer in (0..self.nodes.len()).filter(|&peer| peer != rank) {
            self.channels.remove(&(peer, rank));
            self.post(rank, 0, Event::Loss { peer });
            if let Some(channel) = self.channels.get_mut(&(rank, peer)) {
                channel.closed = true;
            } else if !self.nodes[peer].cut {
                let time = self.nodes[rank].clock.saturating_add(self.link(rank, peer).latency);
                self.post(peer, time, Event::Loss { peer: rank });
            }
        }
    }
}
