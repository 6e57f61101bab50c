//! Chooses for each peer between RDMA and TCP.
//!
//! Every peer starts with verbs, whose letters TCP carries. If verbs declines the peer, the same
//! connection goes on to carry the engine's packets. Both ends decline at the same place in the
//! stream, so no packet needs a mark. The connection also tells when a peer has ended, and knocks.
//!
//! ```text
//!   engine ── Router ─┬─ Verbs ──────────────────── packets of linked peers
//!                     │    │ letters
//!                     └─ Tcp ────────────────────── letters, then packets of declined peers
//! ```

mod herald;
mod post;

use std::os::fd::RawFd;
use std::ptr::NonNull;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, Timespec, clock_gettime};
use shrimpi_core::transport::remote::Remote;
use shrimpi_core::transport::{
    Access, Alarm, Flow, Header, Limits, Offer, Payload, Sink, Transport, Urgency, Wake,
};
use shrimpi_core::{Error, Result};
use shrimpi_tcp::Tcp;
use shrimpi_verbs::Verbs;

pub use self::herald::{FIRST_FAULT, Herald};
use self::post::{Carrier, Post, Tap};

/// How long a rank that is leaving waits for its last packets to be acknowledged.
const LINGER: Duration = Duration::from_secs(10);
/// How often the peers are knocked for while links are being set up.
const REMINDER: Duration = Duration::from_millis(100);

/// The transport that the engine sees: RDMA where it works, and TCP elsewhere.
pub struct Router {
    post: Post,
    tcp: Tcp,
    /// When TCP was last found idle.
    tcp_polled: Option<Timespec>,
    next_reminder: Option<Instant>,
    alarm: Alarm,
}

impl Router {
    /// Unless it `falls_back`, a peer that RDMA cannot reach is lost.
    pub fn new(verbs: Verbs, tcp: Tcp, falls_back: bool, herald: Herald) -> Result<Self> {
        let (fallback, (carriers, outbox)) = (falls_back.then(|| tcp.limits()), Default::default());
        let post = Post { verbs, herald, fallback, carriers, has_fallen_back: false, outbox };
        Ok(Self { post, tcp, tcp_polled: None, next_reminder: None, alarm: Alarm::new()? })
    }

    /// Polling TCP is a system call. While it has nothing to do, once for each tick of the coarse
    /// clock is enough to notice a new peer or a dead one.
    #[inline]
    fn poll_tcp(&mut self, sink: &mut dyn Sink) -> bool {
        let now = Some(clock_gettime(ClockId::MonotonicCoarse));
        let is_needed =
            self.post.has_fallen_back || self.post.verbs.needs_owner() || self.tcp.is_connecting();
        if now == self.tcp_polled && !is_needed {
            return false;
        }
        self.post.verbs.tidy();
        let moved = self.post.collect(sink)
            | self.tcp.poll(&mut Tap { post: &mut self.post, sink })
            | self.post.send(&mut self.tcp);
        self.tcp_polled = now.filter(|_| !moved);
        self.remind();
        moved
    }

    /// Letters leave a peer's door alone, and its helper thread may have gone back to sleep on that.
    fn remind(&mut self) {
        if self.post.verbs.meeting().is_empty() {
            self.next_reminder = None;
            return;
        }
        let now = Instant::now();
        if now >= *self.next_reminder.get_or_insert(now + REMINDER) {
            self.next_reminder = None;
            self.post.verbs.meeting().iter().for_each(|&peer| self.tcp.knock(peer));
        }
    }
}

impl Transport for Router {
    fn name(&self, peer: usize) -> &'static str {
        let is_tcp = self.post.carrier(peer) == Carrier::Tcp || !self.post.verbs.has_ports();
        if is_tcp { self.tcp.name(peer) } else { self.post.verbs.name(peer) }
    }

    fn limits(&self) -> Limits {
        if self.post.verbs.has_ports() { self.post.verbs.limits() } else { self.tcp.limits() }
    }

    fn try_send(&mut self, peer: usize, header: Header, payload: &Payload<'_>, urgency: Urgency) -> bool {
        if self.post.verbs.try_send(peer, header, payload, urgency) {
            return true;
        }
        let carrier = self.post.carrier(peer);
        if carrier == Carrier::Verbs && (self.post.verbs.needs_owner() || self.post.verbs.is_stranger(peer)) {
            // The connection wakes a thread that is asleep already, whose poll posts the letter.
            // It is also TCP that takes in the peer's card.
            self.tcp.connect(peer);
        }
        let is_free = carrier == Carrier::Tcp && !self.post.holds_letter_for(peer);
        is_free && self.tcp.try_send(peer, header, payload, urgency)
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        self.post.verbs.poll(sink) | self.poll_tcp(sink)
    }

    fn holds(&mut self, peer: usize, nth: u32, last: u32) -> bool {
        self.post.carrier(peer) == Carrier::Tcp && self.tcp.holds(peer, nth, last)
    }

    fn is_flushed(&self, peer: usize) -> bool {
        self.post.carrier(peer) != Carrier::Tcp || self.tcp.is_flushed(peer)
    }

    fn flush(&mut self, peer: usize) {
        if self.post.carrier(peer) == Carrier::Tcp {
            self.tcp.flush(peer);
        }
    }

    unsafe fn offer(&mut self, peer: usize, region: NonNull<[u8]>, access: Access) -> Option<Offer> {
        // SAFETY: the caller's promise.
        unsafe { self.post.verbs.offer(peer, region, access) }
    }

    fn withdraw(&mut self, offer: Offer) {
        self.post.verbs.withdraw(offer);
    }

    unsafe fn fetch(&mut self, peer: usize, offer: Offer, into: NonNull<[u8]>, token: u32) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.post.verbs.fetch(peer, offer, into, token) }
    }

    /// Verbs itself declines the peers that it has not linked, and so those that have fallen back.
    fn remote(&mut self) -> Option<&mut dyn Remote> {
        self.post.verbs.has_ports().then(|| self.post.verbs.remote())?
    }

    fn arm(&mut self) -> Wake {
        self.tcp_polled = None;
        self.alarm.join(&[self.tcp.arm(), self.post.verbs.arm()])
    }

    fn disarm(&mut self) {
        self.tcp.disarm();
        self.post.verbs.disarm();
        self.tcp_polled = None;
    }

    fn knock(&mut self, peer: usize) {
        self.tcp.knock(peer);
    }

    fn door(&mut self) -> Option<RawFd> {
        self.tcp_polled = None;
        self.tcp.door()
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        [self.post.verbs.counters(), self.tcp.counters()].concat()
    }
}

impl Drop for Router {
    /// A peer that has left acknowledges nothing, but TCP tells that it has gone.
    fn drop(&mut self) {
        let deadline = Instant::now() + LINGER;
        while !self.post.verbs.take_leave() && Instant::now() < deadline {
            if !self.poll(&mut Discard) {
                std::thread::sleep(Duration::from_micros(100));
            }
        }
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

    fn lost(&mut self, _: usize, _: Error) {}
}
