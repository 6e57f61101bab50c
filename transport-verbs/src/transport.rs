//! The [`Transport`] with its [`Remote`] part, and what its owner does for it.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use bytemuck::cast;
use shrimpi_core::transport::remote::{Deed, Exposure, Key, Remote};
use shrimpi_core::transport::{
    Access, Alarm, Header, Job, Limits, Offer, Payload, Sink, Transport, Urgency, Wake,
};
use shrimpi_core::{Error, Result};
use slab::Slab;

use crate::adapter::{Adapter, PACKET};
use crate::cache::Wish;
use crate::deeds::Order;
use crate::exposures::{Exposures, Pass};
use crate::fabric::{Fabric, Peer};
use crate::host::Host;
use crate::sys::{self, Region, Verb};
use crate::ticket::Ticket;
use crate::{Config, Event, NAME, Ports};

/// Longer messages are read straight from the sender's memory, and longer deeds use the caller's.
const EAGER: usize = 2 * PACKET;

/// Returns the transport with the card that its peers must find in the job's directory under
/// [`NAME`]. A rank without RDMA publishes an empty one.
pub fn open(job: &Job, config: &Config, ports: Ports) -> Result<(Verbs, Vec<u8>)> {
    let alarm = Alarm::new()?;
    let host = Host::new(job, config, ports);
    let card = host.card.encode();
    let (offers, exposures, fabric) = (Slab::new(), Exposures::default(), Fabric::new(host));
    Ok((Verbs { offers, exposures, unregistered: None, fabric, alarm, sleepers: 0, deeds: [0; 3] }, card))
}

/// One rank's end of the transport. Its owner takes its [events](Self::next_event) after each poll,
/// and gives it the [letters](Self::hear) of its peers.
pub struct Verbs {
    /// The regions that peers may be reading, by the number in their tickets.
    offers: Slab<Arc<Region>>,
    exposures: Exposures,
    /// The bytes that last found no room. The engine asks again for as long as their peer is full.
    unregistered: Option<Range<usize>>,
    fabric: Fabric,
    /// One descriptor to sleep on, for all the devices.
    alarm: Alarm,
    /// How many threads have armed it.
    sleepers: usize,
    /// How many writes, reads and atomics have been started.
    deeds: [u64; 3],
}

impl Verbs {
    /// Whether some port is ready for traffic. If none is, every peer will be declined.
    pub fn has_ports(&self) -> bool {
        !self.fabric.host.card.endpoints.is_empty()
    }

    /// Whether there is an event, or a peer's letter is awaited.
    #[inline]
    pub fn needs_owner(&self) -> bool {
        !self.fabric.host.events.is_empty() || !self.fabric.meeting.is_empty()
    }

    /// The peers with which a link is being set up. That needs them to poll too.
    pub fn meeting(&self) -> &[usize] {
        &self.fabric.meeting
    }

    /// The oldest event, with its peer.
    pub fn next_event(&mut self) -> Option<(usize, Event)> {
        self.fabric.host.events.pop_front()
    }

    /// Starts to set up a link to `peer`, unless that has been done. It may be declined at once.
    /// Until the directory has the peer's card, this only sends for that.
    pub fn meet(&mut self, peer: usize) {
        if self.is_stranger(peer) {
            self.fabric.introduce(peer);
        }
    }

    /// Whether `peer` has yet to be [met](Self::meet).
    pub fn is_stranger(&self, peer: usize) -> bool {
        !self.fabric.peers.contains_key(&peer)
    }

    /// Acts on a letter from `peer`, who has been [met](Self::meet) and not declined.
    pub fn hear(&mut self, peer: usize, letter: &[u8]) {
        self.fabric.hear(peer, letter);
    }

    /// Letters no longer reach `peer`, for this cause. A poll will report it lost.
    pub fn lose(&mut self, peer: usize, error: Error) {
        let remark = match self.fabric.peers.get(&peer) {
            Some(Peer::Linked(link)) => {
                format!("their RDMA link ran from {} to {}", link.ends[0], link.ends[1])
            }
            Some(Peer::Meeting(_)) => "RDMA is set up over this connection".into(),
            _ => return self.fabric.doom(peer, error),
        };
        self.fabric.doom(peer, Error::new(error.class(), format!("{error} ({remark})")));
    }

    /// Unpins the cached memory that the program has unmapped. Call it now and then.
    pub fn tidy(&mut self) {
        self.fabric.host.cache.catch_up();
    }

    /// Whether every packet has reached its peer's device. Dropping the transport discards those
    /// that have not, so a rank that leaves sends no more, and polls until this holds.
    pub fn take_leave(&mut self) -> bool {
        let mut is_done = true;
        for peer in self.fabric.peers.values_mut() {
            if let Peer::Linked(link) = peer {
                is_done &= link.take_leave(self.fabric.host.adapter(link));
            }
        }
        is_done
    }
}

fn addresses(region: NonNull<[u8]>) -> Range<usize> {
    let start = region.as_ptr().expose_provenance();
    start..start + region.len()
}

impl Transport for Verbs {
    fn name(&self, _peer: usize) -> &'static str {
        NAME
    }

    fn limits(&self) -> Limits {
        let mut limits = Limits::new(PACKET, EAGER);
        limits.offer_from = EAGER + 1;
        limits
    }

    #[inline]
    fn try_send(&mut self, peer: usize, header: Header, payload: &Payload<'_>, _: Urgency) -> bool {
        let Some(Peer::Linked(link)) = self.fabric.peers.get_mut(&peer) else {
            self.meet(peer);
            return false;
        };
        let taken = link.try_send(self.fabric.host.adapter(link), header, payload);
        self.fabric.examine(peer);
        self.unregistered.take_if(|_| taken);
        taken
    }

    #[inline]
    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        self.fabric.poll(sink)
    }

    unsafe fn offer(&mut self, peer: usize, region: NonNull<[u8]>, access: Access) -> Option<Offer> {
        if access != Access::Read || region.is_empty() {
            return None;
        }
        self.meet(peer);
        let adapter = match self.fabric.peers.get(&peer) {
            Some(Peer::Linked(link)) => link.adapter(),
            // A guess, so that a first message need not be copied. The peer declines a wrong one.
            Some(Peer::Meeting(handshake)) => handshake.likely_adapter()?,
            None => self.fabric.host.card.endpoints.first()?.adapter.into(),
            Some(Peer::Gone(_)) => return None,
        };
        let bytes = addresses(region);
        if self.unregistered.as_ref() == Some(&bytes) {
            return None;
        }
        let wish = Wish { adapter, bytes: bytes.clone(), access: sys::Access::REMOTE_READ };
        // SAFETY: the peer is given the key for these bytes, which the caller lends until `withdraw`.
        let Some(source) = (unsafe { self.fabric.host.register(wish) }) else {
            self.unregistered = Some(bytes);
            return None;
        };
        let key = source.remote_key;
        Some(Ticket::offer(self.offers.insert(source), bytes, adapter, key))
    }

    fn withdraw(&mut self, offer: Offer) {
        self.offers.try_remove(cast::<_, Ticket>(offer.0).number as usize);
    }

    unsafe fn fetch(&mut self, peer: usize, offer: Offer, into: NonNull<[u8]>, token: u32) -> bool {
        let Some(Peer::Linked(link)) = self.fabric.peers.get_mut(&peer) else { return false };
        let place = cast::<_, Ticket>(offer.0).place(into.len(), link.ends[1].adapter);
        let Some(place) = place.filter(|_| !into.is_empty()) else { return false };
        let access = sys::Access::for_reading_into(&self.fabric.host.devices[link.adapter()]);
        let wish = Wish { adapter: link.adapter(), bytes: addresses(into), access };
        // SAFETY: only this fetch writes through the region, to bytes that the caller lends until it ends.
        let region @ Some(_) = (unsafe { self.fabric.host.register(wish) }) else { return false };
        link.fetch(Order { verb: Verb::Read, bytes: addresses(into), place, region }, Some(token));
        self.fabric.examine(peer);
        true
    }

    fn remote(&mut self) -> Option<&mut dyn Remote> {
        Some(self)
    }

    fn arm(&mut self) -> Wake {
        self.sleepers += 1;
        self.fabric.press_on();
        let Fabric { peers, host, meeting, doomed, .. } = &mut self.fabric;
        let mut wakes = Vec::from_iter(host.adapters.iter_mut().flatten().map(Adapter::arm));
        let needs_polling = |peer| matches!(peers.get(peer), Some(Peer::Meeting(it)) if it.needs_polling());
        wakes.extend(meeting.iter().any(needs_polling).then_some(Wake::Unknown));
        if doomed.is_empty() && host.events.is_empty() { self.alarm.join(&wakes) } else { Wake::Now }
    }

    fn disarm(&mut self) {
        self.sleepers = self.sleepers.saturating_sub(1);
        self.fabric.host.adapters.iter().flatten().for_each(|adapter| adapter.queues.disarm());
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        let deeds = ["rdma_writes", "rdma_reads", "rdma_atomics"].into_iter().zip(self.deeds);
        self.fabric.host.cache.counters().into_iter().chain(deeds).collect()
    }
}

impl Remote for Verbs {
    unsafe fn expose(&mut self, region: NonNull<[u8]>) -> Option<Exposure> {
        // SAFETY: the caller opens these bytes to its peers.
        unsafe { self.exposures.expose(&mut self.fabric.host, addresses(region)) }
    }

    fn conceal(&mut self, key: Key) {
        self.exposures.0.remove(&key.0);
    }

    unsafe fn start(&mut self, peer: usize, key: Key, offset: usize, deed: Deed) -> Option<u64> {
        let Peer::Linked(link) = self.fabric.peers.get(&peer)? else { return None };
        let (host, adapter) = (&mut self.fabric.host, link.adapter());
        let pass: Pass = cast(key.0);
        let place = pass.place(link.ends[1].adapter, offset)?;
        let device = &host.devices[adapter];
        let (counter, verb, bytes) = match deed {
            Deed::Write(bytes) => (0, Verb::Write, addresses(bytes)),
            Deed::Read(bytes) => (1, Verb::Read, addresses(bytes)),
            _ if pass.has_atomics == 0 || !place.address.is_multiple_of(8) || !device.has_atomics() => {
                return None;
            }
            Deed::Add { operand, old } => (2, Verb::Add(operand), addresses(old)),
            Deed::Swap { expected, new, old } => (2, Verb::Swap { expected, new }, addresses(old)),
        };
        let is_write = verb == Verb::Write;
        let region = if bytes.len() > EAGER {
            let access = if is_write { sys::Access::empty() } else { sys::Access::for_reading_into(device) };
            // SAFETY: only this deed uses the region, on bytes that the caller lends until it ends.
            Some(unsafe { host.register(Wish { adapter, bytes: bytes.clone(), access }) }?)
        } else if is_write && bytes.len() <= link.pair.max_inline || host.has_bounces(adapter) {
            None
        } else {
            return None;
        };
        let number = self.fabric.start(peer, Order { verb, bytes, place, region })?;
        self.deeds[counter] += 1;
        // A thread that is asleep already makes no poll until something completes.
        if self.sleepers > 0 {
            self.fabric.press_on();
        }
        Some(number)
    }

    fn ended(&mut self, peer: usize) -> u64 {
        self.fabric.ended(peer)
    }
}
