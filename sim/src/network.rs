//! What all the ranks share: their clocks, the packets on their way, and whose turn is next.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fastrand::Rng;

use super::Simulator;
use super::model::{Link, Odds, Quirks, Time};
use shrimpi_core::transport::remote::Deed;
use shrimpi_core::transport::{Access, Header};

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
    Arrival {
        peer: usize,
        transfer: Time,
    },
    Fetch {
        peer: usize,
        offer: u64,
        into: NonNull<[u8]>,
        token: u32,
    },
    Deed {
        peer: usize,
        number: u64,
        key: u64,
        offset: usize,
        deed: Deed,
    },
    Loss {
        peer: usize,
    },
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
    pub received_until: Time,
    /// It is cut off: nothing leaves it or reaches it.
    pub cut: bool,
    /// Its next turn is the end of a computation.
    pub computes: bool,
    /// It goes on at its next event.
    waits: bool,
    /// Its place in the queue of turns.
    turn: Option<(Time, u32)>,
}

pub(super) struct Network {
    pub quirks: Quirks,
    pub nodes: Vec<Node>,
    /// By sender and receiver. An empty one is removed.
    pub channels: HashMap<(usize, usize), Channel>,
    /// What is on offer.
    pub regions: HashMap<u64, Region>,
    /// The windows that adapters reach.
    pub exposed: HashMap<u64, NonNull<[u8]>>,
    /// How many ranks have yet to return.
    pub unfinished: usize,
    /// Failed tests, by any rank, since anything else happened.
    pub futile_tests: u64,
    simulator: Simulator,
    random: Rng,
    /// When each rank's way to its own host is free, and then each host's way to the others.
    sending_until: Vec<Time>,
    /// For each host, from when to when bytes come in from others. No two spans touch.
    inbound: Vec<BTreeMap<Time, Time>>,
    /// The time of the latest turn. Nothing is sent before it.
    now: Time,
    /// By time, then by lot.
    turns: BTreeSet<((Time, u32), usize)>,
    serial: u64,
}

// SAFETY: the pointers are to engines' buffers, which any thread that drives an engine may use.
unsafe impl Send for Network {}

/// A handle to the network. The lock is never contended; it is there because transports are `Send`.
#[derive(Clone)]
pub(super) struct Shared(pub Arc<Mutex<Network>>);

impl Shared {
    pub fn new(simulator: &Simulator) -> Self {
        let size = simulator.hosts.len();
        let mut random = Rng::with_seed(simulator.seed);
        let mut quirks = if simulator.chaos { Quirks::awkward(&mut random) } else { Quirks::plain() };
        quirks.limits.eager = simulator.eager_limit.unwrap_or(quirks.limits.eager);
        quirks.delay = simulator.delays.unwrap_or(quirks.delay);
        quirks.early_bytes = simulator.early_bytes.unwrap_or(quirks.early_bytes);
        Self(Arc::new(Mutex::new(Network {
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
            inbound: vec![BTreeMap::new(); size],
            now: 0,
            turns: BTreeSet::new(),
            serial: 0,
        })))
    }

    pub fn lock(&self) -> MutexGuard<'_, Network> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Network {
    pub fn happens(&mut self, odds: Odds) -> bool {
        odds != 0 && Odds::from(self.random.u8(..)) < odds
    }

    /// A random delay: mostly short, now and then long.
    pub fn delay(&mut self) -> Time {
        if self.quirks.delay == 0 {
            0
        } else {
            self.random.u64(..=self.quirks.delay) >> self.random.u32(..12)
        }
    }

    /// A number that was not given before.
    pub fn serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn link(&self, from: usize, to: usize) -> Link {
        let Simulator { hosts, network, memory, .. } = &self.simulator;
        if hosts[from] == hosts[to] { *memory } else { *network }
    }

    /// Keeps `rank` busy for `time`.
    pub fn spend(&mut self, rank: usize, time: Time) {
        self.nodes[rank].clock = self.nodes[rank].clock.saturating_add(time);
    }

    /// Puts a packet on its way.
    pub fn transmit(&mut self, from: usize, to: usize, packet: Packet) {
        let (link, hosts) = (self.link(from, to), &self.simulator.hosts);
        let (host, transfer) =
            (Some(hosts[to]).filter(|&host| host != hosts[from]), link.transfer(packet.payload.len()));
        let port = if host.is_none() { from } else { hosts.len() + hosts[from] as usize };
        self.spend(from, link.overhead);
        let start = self.sending_until[port].max(self.nodes[from].clock);
        self.sending_until[port] = start.saturating_add(transfer);
        let jitter = self.random.u64(..=link.jitter).saturating_add(self.delay());
        let arrival = self.sending_until[port].saturating_add(link.latency).saturating_add(jitter);
        let arrival =
            host.filter(|_| transfer > 0).map_or(arrival, |host| self.admit(host, arrival, transfer));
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
        while busy.first_key_value().is_some_and(|(_, &end)| end < self.now) {
            busy.pop_first();
        }
        let mut start = arrival - transfer;
        let mut joined =
            busy.range(..=start).next_back().filter(|&(_, &end)| end >= start).map(|(&from, _)| from);
        for (&from, &end) in busy.range(joined.unwrap_or(start)..) {
            if from >= start.saturating_add(transfer) {
                break;
            }
            (start, joined) = (end, Some(from));
        }
        let end = start.saturating_add(transfer);
        let joined_end = busy.remove(&end).unwrap_or(end);
        busy.insert(joined.unwrap_or(start), joined_end);
        end
    }

    /// Posts the event for whatever is now first in a channel, or removes the channel.
    pub fn announce(&mut self, from: usize, to: usize) {
        if let Some((arrival, packet)) = self.channels[&(from, to)].packets.front() {
            let transfer = self.link(from, to).transfer(packet.payload.len());
            self.post(to, *arrival, Event::Arrival { peer: from, transfer });
        } else if self.channels.remove(&(from, to)).is_some_and(|channel| channel.closed) {
            self.post(to, self.nodes[to].clock, Event::Loss { peer: from });
        }
    }

    pub fn post(&mut self, rank: usize, time: Time, event: Event) {
        self.futile_tests = 0;
        let serial = self.serial();
        self.nodes[rank].events.insert((time, serial), event);
        if self.nodes[rank].waits {
            self.wait(rank);
        }
    }

    /// Posts an event for `rank` a random while after its present.
    pub fn post_soon(&mut self, rank: usize, event: Event) {
        let time = self.nodes[rank].clock.saturating_add(self.delay()).saturating_add(1);
        self.post(rank, time, event);
    }

    /// When the first event of `rank` can happen.
    pub fn next_event_time(&self, rank: usize) -> Option<Time> {
        let node = &self.nodes[rank];
        Some(match node.events.first_key_value()? {
            (&(time, _), Event::Arrival { transfer, .. }) => {
                time.max(node.received_until.saturating_add(*transfer))
            }
            (&(time, _), _) => time,
        })
    }

    /// Gives `rank` its next turn at its next event, whenever it has one.
    pub fn wait(&mut self, rank: usize) {
        if let Some(time) = self.next_event_time(rank) {
            self.queue(rank, time.max(self.nodes[rank].clock));
        }
        self.nodes[rank].waits = true;
    }

    /// Gives `rank` its next turn after `time`, whatever happens meanwhile.
    pub fn pause(&mut self, rank: usize, time: Time) {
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
        let ((time, _), rank) = self.turns.pop_first()?;
        self.now = time;
        let node = &mut self.nodes[rank];
        (node.clock, node.turn, node.waits, node.computes) = (time, None, false, false);
        Some(rank)
    }

    /// Cuts `rank` off. It loses every peer at once, and they lose it after its last packets.
    pub fn cut(&mut self, rank: usize) {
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
