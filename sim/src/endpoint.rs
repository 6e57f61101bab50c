//! The in-memory transport: one rank's end of the [`Network`].

use std::collections::{BTreeSet, VecDeque};
use std::ptr::NonNull;

use super::adapter::{Deeds, perform};
use super::network::{Event, Network, Packet, Region, Shared};
use shrimpi_core::error;
use shrimpi_core::transport::remote::Remote;
use shrimpi_core::transport::{Access, Flow, Header, Limits, Offer, Payload, Sink, Transport, Urgency, View};

pub(super) struct Endpoint {
    pub network: Shared,
    pub port: Port,
}

/// What an endpoint keeps to itself.
#[derive(Default)]
pub(super) struct Port {
    pub rank: usize,
    pub deeds: Deeds,
    /// Packets that were taken and have not left, with their receivers.
    held: VecDeque<(usize, Packet)>,
    lost: BTreeSet<usize>,
    /// The payload of the last peek.
    peeked: Vec<u8>,
    refusals: u64,
    landings: u64,
    open_offers: u64,
    views: u64,
    fetches: u64,
}

impl Endpoint {
    pub fn new(network: &Shared, rank: usize) -> Self {
        Self { network: network.clone(), port: Port { rank, ..Port::default() } }
    }
}

impl Port {
    fn reaches(&self, network: &Network, peer: usize) -> bool {
        !network.nodes[self.rank].cut && !network.nodes[peer].cut
    }

    /// Whether a packet for `peer` finds no room. If so, an event follows when it may find some.
    fn is_full(&self, network: &mut Network, peer: usize) -> bool {
        let depth = network.quirks.depth;
        if let Some(channel) = network.channels.get_mut(&(self.rank, peer))
            && channel.packets.len() >= depth
        {
            channel.refused = true;
            return true;
        }
        // Only where there is room, or a rank with many full peers would breed nudges without end.
        let refuses = network.happens(network.quirks.refusal);
        if refuses {
            network.post_soon(self.rank, Event::Nudge);
        }
        refuses
    }

    /// Lets go of the packets that are held for `only` that peer, or for all.
    fn release(&mut self, network: &mut Network, only: Option<usize>) {
        for _ in 0..self.held.len() {
            let Some((peer, packet)) = self.held.pop_front() else { break };
            if only.is_some_and(|only| only != peer) {
                self.held.push_back((peer, packet));
            } else if self.reaches(network, peer) {
                network.transmit(self.rank, peer, packet);
            }
        }
    }

    fn handle(&mut self, network: &mut Network, event: Event, sink: &mut dyn Sink) -> Flow {
        match event {
            Event::Arrival { peer, .. } => return self.receive(network, peer, sink),
            Event::Fetch { peer, .. } if self.lost.contains(&peer) => {}
            Event::Fetch { peer, offer, into, token } => {
                let source = self.region(network, peer, offer, into.len()).map(|region| region.bytes);
                let source = source.filter(|_| !network.happens(network.quirks.failed_fetch));
                // SAFETY: `into` is valid until this is reported, and an offer while it is listed.
                unsafe {
                    match source {
                        Some(source) => source.cast::<u8>().copy_to(into.cast(), into.len()),
                        None => into.cast::<u8>().write_bytes(0xee, into.len()),
                    }
                }
                self.fetches += u64::from(source.is_some());
                sink.fetched(token, source.is_some());
            }
            Event::Deed { peer, number, key, offset, deed } if self.reaches(network, peer) => {
                perform(network, key, offset, deed);
                self.deeds.entry(peer).or_default().remove(&number);
            }
            Event::Loss { peer } if self.lost.insert(peer) => {
                let rank = self.rank;
                sink.lost(
                    peer,
                    error!(ProcAborted, "rank {rank} lost its simulated connection to rank {peer}"),
                );
            }
            Event::Deed { .. } | Event::Loss { .. } | Event::Nudge => {}
        }
        Flow::Continue
    }

    /// Hands over the first packet from `peer`, or only lands it, to be reported in a later poll.
    fn receive(&mut self, network: &mut Network, peer: usize, sink: &mut dyn Sink) -> Flow {
        let (rank, lands) = (self.rank, network.happens(network.quirks.landing));
        let channel = network.channels.get_mut(&(peer, rank)).expect("an arrival has a channel");
        let packet = &mut channel.packets.front_mut().expect("an arrival has a packet").1;
        let (header, len) = (packet.header, packet.payload.len());
        if lands
            && len > 0
            && !packet.landing
            && let Some(place) = sink.landing(peer, header, len)
        {
            // SAFETY: the sink has given this place for `len` bytes.
            unsafe { place.as_ptr().copy_from(packet.payload.as_ptr(), len) };
            packet.landing = true;
            network.post_soon(rank, Event::Arrival { peer, transfer: 0 });
            self.landings += 1;
            return Flow::Continue;
        }
        let packet = self.take(network, peer);
        if packet.landing {
            sink.landed(peer, header, len)
        } else {
            sink.deliver(peer, header, &packet.payload)
        }
    }

    /// Takes the packet that has arrived from `peer` out of its channel.
    fn take(&self, network: &mut Network, peer: usize) -> Packet {
        let rank = self.rank;
        let channel = network.channels.get_mut(&(peer, rank)).expect("an arrival has a channel");
        let (_, packet) = channel.packets.pop_front().expect("an arrival has a packet");
        let refused = std::mem::take(&mut channel.refused);
        network.announce(peer, rank);
        network.spend(rank, network.link(peer, rank).overhead);
        network.nodes[rank].round = network.nodes[rank].round.max(packet.round);
        if refused {
            network.post(peer, network.nodes[rank].clock, Event::Nudge);
        }
        packet
    }

    /// What `peer` has offered to this rank, unless either is cut off.
    fn region<'a>(&self, network: &'a Network, peer: usize, offer: u64, len: usize) -> Option<&'a Region> {
        self.reaches(network, peer).then(|| {
            let region = network.regions.get(&offer).expect("an offer is used after it was withdrawn");
            assert_eq!((region.owner, region.peer), (peer, self.rank), "an offer is used by the wrong ranks");
            assert!(len <= region.bytes.len(), "an offer is used past its end");
            region
        })
    }
}

impl Transport for Endpoint {
    fn name(&self, _peer: usize) -> &'static str {
        "sim"
    }

    fn limits(&self) -> Limits {
        self.network.lock().quirks.limits
    }

    fn try_send(&mut self, peer: usize, header: Header, payload: &Payload<'_>, urgency: Urgency) -> bool {
        let (network, port) = (&mut *self.network.lock(), &mut self.port);
        assert!(payload.len() <= network.quirks.limits.packet, "a packet is over the transport's limit");
        if !port.reaches(network, peer) || port.is_full(network, peer) {
            port.refusals += 1;
            return false;
        }
        let round = network.nodes[port.rank].round + 1;
        let mut packet = Packet { header, payload: Vec::new(), round, landing: false };
        payload.append_to(&mut packet.payload);
        let may_wait = urgency == Urgency::Soon && network.quirks.limits.coalesce;
        if may_wait || network.happens(network.quirks.hold) {
            port.held.push_back((peer, packet));
            network.post_soon(port.rank, Event::Nudge);
        } else {
            port.release(network, Some(peer));
            network.transmit(port.rank, peer, packet);
        }
        true
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        let (network, port) = (&mut *self.network.lock(), &mut self.port);
        let (rank, mut moved) = (port.rank, !port.held.is_empty());
        if moved && network.happens(network.quirks.hold) {
            network.post_soon(rank, Event::Nudge);
            moved = false;
        } else {
            port.release(network, None);
        }
        while let Some(time) = network.next_event_time(rank).filter(|&time| time <= network.nodes[rank].clock)
        {
            let node = &mut network.nodes[rank];
            let Some((_, event)) = node.events.pop_first() else { break };
            if let Event::Arrival { .. } = event {
                node.received_until = time;
            }
            moved |= !matches!(event, Event::Nudge);
            if port.handle(network, event, sink) == Flow::Stop || network.happens(network.quirks.early_end) {
                break;
            }
        }
        moved
    }

    fn peek(&mut self, peer: usize, _: bool) -> Option<(Header, &[u8])> {
        let (network, port) = (&mut *self.network.lock(), &mut self.port);
        let time = network.next_event_time(port.rank)?;
        let node = &network.nodes[port.rank];
        let is_next =
            matches!(node.events.values().next()?, Event::Arrival { peer: from, .. } if *from == peer);
        let packet = &network.channels.get(&(peer, port.rank))?.packets.front()?.1;
        (is_next && time <= node.clock && !packet.landing).then(|| {
            port.peeked.clone_from(&packet.payload);
            (packet.header, &port.peeked[..])
        })
    }

    fn skip(&mut self, peer: usize) {
        let (network, port) = (&mut *self.network.lock(), &mut self.port);
        let time = network.next_event_time(port.rank).expect("a packet was peeked at");
        network.nodes[port.rank].events.pop_first();
        network.nodes[port.rank].received_until = time;
        port.take(network, peer);
    }

    fn is_flushed(&self, peer: usize) -> bool {
        self.port.held.iter().all(|held| held.0 != peer)
    }

    unsafe fn offer(&mut self, peer: usize, bytes: NonNull<[u8]>, access: Access) -> Option<Offer> {
        let (network, port) = (&mut *self.network.lock(), &mut self.port);
        (port.reaches(network, peer) && network.happens(network.quirks.offer)).then(|| {
            let number = network.serial();
            network.regions.insert(number, Region { owner: port.rank, peer, bytes, access });
            port.open_offers += 1;
            Offer([number, 0, 0])
        })
    }

    fn withdraw(&mut self, Offer([number, ..]): Offer) {
        let mut network = self.network.lock();
        let was_open = network.regions.remove(&number).is_some();
        assert!(was_open || network.nodes[self.port.rank].cut, "an offer is withdrawn twice");
        self.port.open_offers -= 1;
    }

    fn view(&mut self, peer: usize, Offer([number, ..]): Offer, len: usize) -> Option<View> {
        let network = &mut *self.network.lock();
        let start = self.port.region(network, peer, number, len)?.bytes.cast();
        network.happens(network.quirks.view).then(|| {
            self.port.views += 1;
            // SAFETY: the ranks share an address space, and the offer is still listed.
            unsafe { View::new(start) }
        })
    }

    unsafe fn fetch(
        &mut self,
        peer: usize,
        Offer([offer, ..]): Offer,
        into: NonNull<[u8]>,
        token: u32,
    ) -> bool {
        let network = &mut *self.network.lock();
        let Some(region) = self.port.region(network, peer, offer, into.len()) else { return false };
        assert_eq!(region.access, Access::Read, "an offer to write is fetched");
        let starts = network.happens(network.quirks.fetch);
        if starts {
            network.post_soon(self.port.rank, Event::Fetch { peer, offer, into, token });
        }
        starts
    }

    fn remote(&mut self) -> Option<&mut dyn Remote> {
        Some(self)
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        let Port { refusals, landings, open_offers, views, fetches, .. } = self.port;
        vec![
            ("refusals", refusals),
            ("landings", landings),
            ("open offers", open_offers),
            ("views", views),
            ("fetches", fetches),
        ]
    }
}
