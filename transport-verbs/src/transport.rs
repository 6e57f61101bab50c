//! The transport that the engine sees: RDMA where it works, and the side channel elsewhere.

use std::collections::HashMap;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, Timespec, clock_gettime};
use shrimpi_core::transport::{
    Access, Flow, Header, Job, Limits, Offer, Payload, Sink, Transport, Urgency, Wake,
};
use shrimpi_core::{Error, Result, error};

use crate::adapter::PACKET;
use crate::alarm::Alarm;
use crate::fabric::{Fabric, Peer};
use crate::host::Host;
use crate::link::Fetch;
use crate::ports::{Ports, Problem};
use crate::sys::Region;
use crate::{Config, NAME, Notice};

/// Longer messages are read straight from the sender's memory.
const EAGER: usize = 2 * PACKET;
/// How long a rank that is leaving waits for its last packets to be acknowledged.
const LINGER: Duration = Duration::from_secs(10);

/// Looks for RDMA hardware. Finding none is an error only if it is [`Config::required`]; otherwise
/// the rank uses its side channel bare, and publishes an empty card.
pub fn find(job: &Job, config: &Config) -> Result<Option<Ports>> {
    match Ports::scan(config) {
        Ok(ports) => Ok(Some(ports)),
        Err(Problem { text, remedy }) if config.required => {
            let who = job.describe(job.rank);
            let remedy = if remedy.is_empty() { String::new() } else { format!("{remedy}, or ") };
            Err(error!(Other, "{who} cannot use verbs: {text}; {remedy}add tcp to SHRIMPI_TRANSPORTS"))
        }
        Err(_) => Ok(None),
    }
}

/// Opens the transport around `side`, which must reach every peer, and returns it with the card
/// that its peers must find in the job's directory under [`NAME`].
pub fn open(
    job: &Job,
    config: &Config,
    ports: Ports,
    side: Box<dyn Transport>,
    notify: impl Fn(Notice) + Send + 'static,
) -> Result<(Verbs, Vec<u8>)> {
    let alarm = Alarm::new().map_err(|cause| {
        error!(
            Other,
            "{} cannot make an epoll descriptor: {cause}; check `ulimit -n`",
            job.describe(job.rank)
        )
    })?;
    let host = Host::new(job, config, ports, Box::new(notify));
    let card = host.card.encode();
    let fabric = Fabric::new(host);
    Ok((
        Verbs {
            offers: HashMap::new(),
            last_offer: 0,
            unregistered: None,
            fabric,
            side,
            side_polled: None,
            alarm,
        },
        card,
    ))
}

/// One rank's end of the transport.
pub struct Verbs {
    /// The regions that peers may be reading, by the number in their offers.
    offers: HashMap<u32, Arc<Region>>,
    last_offer: u32,
    /// The bytes that last found no room. The engine asks again for as long as their peer is full.
    unregistered: Option<Range<usize>>,
    fabric: Fabric,
    side: Box<dyn Transport>,
    /// When the side channel was last found idle.
    side_polled: Option<Timespec>,
    alarm: Alarm,
}

/// What an [`Offer`] holds.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Ticket {
    address: u64,
    key: u32,
    number: u32,
    /// The length, and in the top byte the device that the key is good for.
    len_and_adapter: u64,
}

impl Verbs {
    /// Hands control messages to the side channel, in order for each peer.
    fn flush_outbox(&mut self) {
        let mut full = Vec::new();
        self.fabric.host.outbox.retain(|(peer, bytes)| {
            let taken = !full.contains(peer)
                && self.side.try_send(*peer, Header::default(), &bytes.as_slice().into(), Urgency::Now);
            full.extend((!taken).then_some(*peer));
            !taken
        });
    }

    /// Polling the side channel is a system call. While it has nothing to do, once for each tick of
    /// the coarse clock is enough to notice a new peer or a dead one.
    fn poll_side(&mut self, sink: &mut dyn Sink) -> bool {
        let now = Some(clock_gettime(ClockId::MonotonicCoarse));
        if now == self.side_polled && !self.fabric.side_has_traffic && self.fabric.meeting.is_empty() {
            return false;
        }
        self.fabric.host.cache.catch_up();
        let moved = self.side.poll(&mut Tap { fabric: &mut self.fabric, sink });
        self.flush_outbox();
        self.side_polled = now.filter(|_| !moved);
        moved
    }

    #[cold]
    fn send_otherwise(
        &mut self,
        peer: usize,
        header: Header,
        payload: &Payload<'_>,
        urgency: Urgency,
    ) -> bool {
        let is_on_side = matches!(self.fabric.meet(peer), Peer::Side);
        self.flush_outbox();
        is_on_side
            && self.fabric.host.outbox.iter().all(|(other, _)| *other != peer)
            && self.side.try_send(peer, header, payload, urgency)
    }
}

fn addresses(region: NonNull<[u8]>) -> Range<usize> {
    let start = region.as_ptr().expose_provenance();
    start..start + region.len()
}

impl Transport for Verbs {
    fn name(&self, peer: usize) -> &'static str {
        match self.fabric.peers[peer] {
            Peer::Side => self.side.name(peer),
            Peer::Stranger if self.fabric.host.card.endpoints.is_empty() => self.side.name(peer),
            _ => NAME,
        }
    }

    fn limits(&self) -> Limits {
        if self.fabric.host.card.endpoints.is_empty() {
            return self.side.limits();
        }
        let mut limits = Limits::new(PACKET.min(self.side.limits().packet), EAGER);
        limits.offer_from = EAGER + 1;
        limits
    }

    fn try_send(&mut self, peer: usize, header: Header, payload: &Payload<'_>, urgency: Urgency) -> bool {
        let Peer::Linked(link) = &mut self.fabric.peers[peer] else {
            return self.send_otherwise(peer, header, payload, urgency);
        };
        let taken = link.try_send(self.fabric.host.adapter(link), header, payload);
        self.fabric.examine(peer);
        self.unregistered.take_if(|_| taken);
        taken
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        self.fabric.poll(sink) | self.poll_side(sink)
    }

    fn is_flushed(&self, peer: usize) -> bool {
        !matches!(self.fabric.peers[peer], Peer::Side) || self.side.is_flushed(peer)
    }

    unsafe fn offer(&mut self, peer: usize, region: NonNull<[u8]>, access: Access) -> Option<Offer> {
        if access != Access::Read || region.is_empty() {
            return None;
        }
        self.fabric.meet(peer);
        let adapter = match &self.fabric.peers[peer] {
            Peer::Linked(link) => link.adapter(),
            // A guess, so that a first message need not be copied. The peer declines a wrong one.
            Peer::Meeting(handshake) => handshake.likely_adapter(&self.fabric.host)?,
            _ => return None,
        };
        let bytes = addresses(region);
        if self.unregistered.as_ref() == Some(&bytes) {
            return None;
        }
        // SAFETY: the peer is given the key for these bytes, which the caller lends until `withdraw`.
        let Some(source) = (unsafe { self.fabric.host.register(adapter, bytes.clone(), true) }) else {
            self.unregistered = Some(bytes);
            return None;
        };
        let number =
            (1..).map(|step| self.last_offer.wrapping_add(step)).find(|it| !self.offers.contains_key(it))?;
        let len_and_adapter = bytes.len() as u64 | (adapter as u64) << 56;
        let ticket = Ticket { address: bytes.start as u64, key: source.remote_key, number, len_and_adapter };
        self.offers.insert(number, source);
        self.last_offer = number;
        Some(Offer(bytemuck::cast(ticket)))
    }

    fn withdraw(&mut self, offer: Offer) {
        self.offers.remove(&bytemuck::cast::<_, Ticket>(offer.0).number);
    }

    unsafe fn fetch(&mut self, peer: usize, offer: Offer, into: NonNull<[u8]>, token: u32) -> bool {
        let Peer::Linked(link) = &mut self.fabric.peers[peer] else { return false };
        let Ticket { address, key, len_and_adapter, .. } = bytemuck::cast(offer.0);
        let (len, adapter) = (len_and_adapter << 8 >> 8, (len_and_adapter >> 56) as u8);
        if into.is_empty() || into.len() as u64 > len || adapter != link.ends[1].adapter {
            return false;
        }
        // SAFETY: only this fetch writes through the region, to bytes that the caller lends until it ends.
        let Some(target) = (unsafe { self.fabric.host.register(link.adapter(), addresses(into), false) })
        else {
            return false;
        };
        link.fetch(Fetch { into: addresses(into), target, address, key, token });
        self.fabric.examine(peer);
        true
    }

    fn arm(&mut self) -> Wake {
        self.flush_outbox();
        let side = self.side.arm();
        let wake = self.alarm.arm(side, &mut self.fabric.host.adapters);
        let needs_polling =
            |&peer: &usize| matches!(&self.fabric.peers[peer], Peer::Meeting(it) if it.needs_polling());
        match wake {
            _ if !self.fabric.doomed.is_empty() => Wake::Now,
            Wake::Readable(_) if self.fabric.meeting.iter().any(needs_polling) => Wake::Unknown,
            wake => wake,
        }
    }

    fn disarm(&mut self) {
        self.side.disarm();
        self.side_polled = None;
        self.fabric.host.adapters.iter().flatten().for_each(|adapter| adapter.queues.disarm());
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        [self.fabric.host.cache.counters(), self.side.counters()].concat()
    }
}

impl Drop for Verbs {
    /// Destroying a queue pair discards what it has yet to send, so wait for a last read, which
    /// completes after everything before it. A peer that has left closes the side channel instead.
    fn drop(&mut self) {
        let deadline = Instant::now() + LINGER;
        let mut waiting: Vec<_> = (0..self.fabric.peers.len()).map(|peer| (peer, false)).collect();
        while Instant::now() < deadline {
            waiting.retain_mut(|(peer, asked)| {
                let Peer::Linked(link) = &mut self.fabric.peers[*peer] else { return false };
                *asked = *asked || link.probe(self.fabric.host.adapter(link), 1);
                !*asked || link.probes > 0
            });
            if waiting.is_empty() {
                break;
            }
            if !self.poll(&mut Discard) {
                std::thread::sleep(Duration::from_micros(100));
            }
        }
    }
}

/// Takes control messages out of what the side channel delivers.
struct Tap<'a> {
    fabric: &'a mut Fabric,
    sink: &'a mut dyn Sink,
}

impl Sink for Tap<'_> {
    fn deliver(&mut self, peer: usize, header: Header, payload: &[u8]) -> Flow {
        if matches!(self.fabric.meet(peer), Peer::Side) {
            return self.sink.deliver(peer, header, payload);
        }
        self.fabric.hear(peer, payload);
        Flow::Continue
    }

    fn landing(&mut self, peer: usize, header: Header, len: usize) -> Option<NonNull<u8>> {
        matches!(self.fabric.peers[peer], Peer::Side).then(|| self.sink.landing(peer, header, len))?
    }

    fn landed(&mut self, peer: usize, header: Header, len: usize) -> Flow {
        self.sink.landed(peer, header, len)
    }

    fn fetched(&mut self, token: u32, succeeded: bool) {
        self.sink.fetched(token, succeeded);
    }

    fn lost(&mut self, peer: usize, error: Error) {
        self.fabric.host.outbox.retain(|(other, _)| *other != peer);
        let error = match &self.fabric.peers[peer] {
            Peer::Linked(link) => {
                let [near, far] = &link.ends;
                Error::new(error.class(), format!("{error} (their RDMA link ran from {near} to {far})"))
            }
            Peer::Meeting(_) => {
                Error::new(error.class(), format!("{error} (RDMA is set up over this connection)"))
            }
            _ => error,
        };
        self.fabric.doom(peer, error);
    }
}

/// The sink of a rank that is leaving.
struct Discard;

impl Sink for Discard {
    fn deliver(&mut self, _: usize, _: Header, _: &[u8]) -> Flow {
        Flow::Continue
    }

    fn landing(&mut self, _: usize, _: Header, _: usize) -> Option<NonNull<u8>> {
        None
    }

    fn landed(&mut self, _: usize, _: Header, _: usize) -> Flow {
        Flow::Continue
    }

    fn fetched(&mut self, _: u32, _: bool) {}

    fn lost(&mut self, _: usize, _: Error) {}
}
