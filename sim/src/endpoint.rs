//! The in-memory transport: one rank's end of the [`Network`].

use std::collections::{BTreeMap, BTreeSet};
use std::ptr::NonNull;

use super::adapter::perform;
use super::network::{Event, Network, Packet, Region, Shared};
use shrimpi_core::transport::remote::Remote;
use shrimpi_core::transport::{Access, Flow, Header, Limits, Offer, Payload, Sink, Transport, Urgency, View};
use shrimpi_core::{error, lock};

pub(super) struct Endpoint {
    pub network: Shared,
    pub port: Port,
}

/// What an endpoint keeps to itself.
#[derive(Default)]
pub(super) struct Port {
    pub rank: usize,
    /// The deeds that have not ended, by peer and number.
    pub deeds: BTreeSet<(usize, u64)>,
    /// Packets that were taken and have not left, with their receivers.
    held: Vec<(usize, Packet)>,
    lost: BTreeSet<usize>,
    /// The payload of the last peek.
    peeked: Vec<u8>,
    /// How often each thing has happened, and how many offers are open.
    counts: BTreeMap<&'static str, u64>,
}

impl Endpoint {
    pub fn new(network: &Shared, rank: usize) -> Self {
        Self { network: network.clone(), port: Port { rank, ..Port::default() } }
    }
}

impl Port {
    /// Whether a packet for `peer` finds no room. If so, an event follows when it may find some.
    fn is_full(&self, network: &mut Network, peer: usize) -> bool {
        if let Some(channel) = network.channels.get_mut(&(self.rank, peer))
            && channel.packets.len() >= network.quirks.depth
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
        for (peer, packet) in self.held.extract_if(.., |held| only.is_none_or(|only| only == held.0)) {
            if network.joins(self.rank, peer) {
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
                *self.counts.entry("fetches").or_default() += u64::from(source.is_some());
                sink.fetched(token, source.is_some());
            }
            Event::Deed { peer, number, key, offset, deed } if network.joins(self.rank, peer) => {
                perform(network, key, offset, deed);
                self.deeds.remove(&(peer, number));
            }
            Event::Loss { peer } if self.lost.insert(peer) => {
                let rank = self.rank;
                let error = error!(ProcAborted, "rank {rank} lost its simulated connection to rank {peer}");
                sink.lost(peer, error);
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
            *self.counts.entry("landings").or_default() += 1;
            return Flow::Continue;
        }
        let Packet { payload, landing, .. } = network.take_packet(peer, rank);
        if landing { sink.landed(peer, header, len) } else { sink.deliver(peer, header, &payload) }
    }

    /// What `peer` has offered to this rank, unless either is cut off.
    fn region<'a>(&self, network: &'a Network, peer: usize, offer: u64, len: usize) -> Option<&'a Region> {
        network.joins(self.rank, peer).then(|| {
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
        lock(&self.network).limits
    }

    fn try_send(&mut self, peer: usize, header: Header, payload: &Payload<'_>, urgency: Urgency) -> bool {
        let (network, port) = (&mut *lock(&self.network), &mut self.port);
        assert!(payload.len() <= network.limits.packet, "a packet is over the transport's limit");
        if !network.joins(port.rank, peer) || port.is_full(network, peer) {
            *port.counts.entry("refusals").or_default() += 1;
            return false;
        }
        let round = network.nodes[port.rank].round + 1;
        let mut packet = Packet { header, payload: Vec::new(), round, landing: false };
        payload.append_to(&mut packet.payload);
        let may_wait = urgency == Urgency::Soon && network.limits.coalesce;
        if may_wait || network.happens(network.quirks.hold) {
            port.held.push((peer, packet));
            network.post_soon(port.rank, Event::Nudge);
        } else {
            port.release(network, Some(peer));
            network.transmit(port.rank, peer, packet);
        }
        true
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        let (network, port) = (&mut *lock(&self.network), &mut self.port);
        let (rank, mut moved) = (port.rank, !port.held.is_empty());
        if moved && network.happens(network.quirks.hold) {
            network.post_soon(rank, Event::Nudge);
            moved = false;
        } else {
            port.release(network, None);
        }
        while let Some(event) = network.nodes[rank].take_event() {
            moved |= !matches!(event, Event::Nudge);
            if port.handle(network, event, sink) == Flow::Stop || network.happens(network.quirks.early_end) {
                break;
            }
        }
        moved
    }

    fn peek(&mut self, peer: usize, _: bool) -> Option<(Header, &[u8])> {
        let (network, port) = (&mut *lock(&self.network), &mut self.port);
        let node = &network.nodes[port.rank];
        let (time, Event::Arrival { peer: from, .. }) = node.next_event()? else { return None };
        let packet = &network.channels.get(&(peer, port.rank))?.packets.front()?.1;
        (from == peer && time <= node.clock && !packet.landing).then(|| {
            port.peeked.clone_from(&packet.payload);
            (packet.header, &port.peeked[..])
        })
    }

    fn skip(&mut self, peer: usize) {
        let mut network = lock(&self.network);
        network.nodes[self.port.rank].take_event().expect("a packet was peeked at");
        network.take_packet(peer, self.port.rank);
    }

    fn is_flushed(&self, peer: usize) -> bool {
        self.port.held.iter().all(|held| held.0 != peer)
    }

    unsafe fn offer(&mut self, peer: usize, bytes: NonNull<[u8]>, access: Access) -> Option<Offer> {
        let (network, port) = (&mut *lock(&self.network), &mut self.port);
        (network.joins(port.rank, peer) && network.happens(network.quirks.offer)).then(|| {
            let number = network.serial();
            network.regions.insert(number, Region { owner: port.rank, peer, bytes, access });
            *port.counts.entry("open offers").or_default() += 1;
            Offer([number, 0, 0])
        })
    }

    fn withdraw(&mut self, Offer([number, ..]): Offer) {
        let mut network = lock(&self.network);
        let was_open = network.regions.remove(&number).is_some();
        assert!(was_open || network.nodes[self.port.rank].cut, "an offer is withdrawn twice");
        *self.port.counts.entry("open offers").or_default() -= 1;
    }

    fn view(&mut self, peer: usize, Offer([number, ..]): Offer, len: usize) -> Option<View> {
        let network = &mut *lock(&self.network);
        let start = self.port.region(network, peer, number, len)?.bytes.cast();
        network.happens(network.quirks.view).then(|| {
            *self.port.counts.entry("views").or_default() += 1;
            // SAFETY: the ranks share an address space, and the offer is still listed.
            unsafe { View::new(start) }
        })
    }

    unsafe fn fetch(&mut self, peer: usize, offer: Offer, into: NonNull<[u8]>, token: u32) -> bool {
        let Offer([offer, ..]) = offer;
        let network = &mut *lock(&self.network);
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
        Vec::from_iter(self.port.counts.clone())
    }
}
