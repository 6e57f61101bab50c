//! The [`Transport`]: which sockets to look at in a poll, and when a peer is lost.
//!
//! Asking epoll and then reading takes two system calls, and a socket that is in an epoll set costs
//! its sender a wake-up call for every segment. So the peers that spoke last are *hot*: their
//! sockets are read directly, and leave the set if they go on speaking.

use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

use rustc_hash::FxHashMap;
use rustix::event::epoll::{self, EventFlags};
use shrimpi_core::error;
use shrimpi_core::transport::{Flow, Header, Limits, Payload, Sink, Transport, Urgency, Wake};

use crate::connector::{Connector, LISTENER, Outcome};
use crate::frame::LONGEST_PAYLOAD;
use crate::link::{Counters, Link};
use crate::pace::Pace;
use crate::{Loss, NAME, Shortage, socket};

/// A round trip before the data pays only for messages longer than this.
const EAGER: usize = 256 << 10;
/// The most bytes read before it is known where they belong.
const STAGING: usize = 16 << 10;
/// How many peers are hot: enough for both neighbours in a ring.
const HOT: usize = 2;
/// After this many direct reads with no sleep between, a hot socket leaves the epoll set.
const STREAK: u32 = 16;
/// Epoll is asked at least once in this many polls.
const POLLS_PER_EPOLL: u32 = 64;
/// How often links are checked for silence.
const INSPECTION: Duration = Duration::from_secs(1);

struct Hot {
    peer: usize,
    streak: u32,
}

/// One rank's end of the TCP transport. Made by [`open`](crate::open).
pub struct Tcp {
    connector: Connector,
    /// By peer.
    links: FxHashMap<usize, Box<Link>>,
    /// The latest speaker first.
    hot: Vec<Hot>,
    /// The peers whose links hold bytes or wait for room.
    busy: Vec<usize>,
    staging: Box<[u8]>,
    polls_since_epoll: u32,
    /// How many threads sleep on the epoll set. While any does, it must show all that other threads cause.
    sleepers: u32,
    pace: Pace,
    next_inspection: Duration,
    counters: Counters,
}

impl Tcp {
    pub(crate) fn new(connector: Connector) -> Self {
        Self {
            connector,
            links: FxHashMap::default(),
            hot: Vec::new(),
            busy: Vec::new(),
            staging: vec![0; STAGING].into(),
            polls_since_epoll: POLLS_PER_EPOLL,
            sleepers: 0,
            pace: Pace::default(),
            next_inspection: Duration::ZERO,
            counters: Counters::default(),
        }
    }

    /// Starts to connect to `peer`, as the first packet for it would.
    pub fn connect(&mut self, peer: usize) {
        self.connector.dial(peer);
    }

    /// Whether a connection is being made, so that polls should not be rationed.
    #[inline]
    pub fn is_connecting(&self) -> bool {
        self.connector.is_busy()
    }

    /// Sends what was held for company, and has epoll watch the sockets that are full.
    fn flush_all(&mut self, sink: &mut dyn Sink) -> bool {
        let mut moved = false;
        for index in (0..self.busy.len()).rev() {
            let peer = self.busy[index];
            let Some(link) = self.links.get_mut(&peer) else { continue };
            if link.is_starved {
                self.lose(peer, Loss::Short(Shortage::Memory), sink);
                moved = true;
                continue;
            }
            if !link.is_full {
                link.flush(&mut self.counters);
                moved = true;
            }
            if !link.is_busy() {
                self.busy.swap_remove(index);
            }
            self.watch(peer, sink);
        }
        moved
    }

    /// Reads from `peer`. Returns `None` if nothing had come.
    #[inline]
    fn receive(&mut self, peer: usize, sink: &mut dyn Sink) -> Option<Flow> {
        self.links.get_mut(&peer)?.receive(&mut self.staging, sink).unwrap_or_else(|loss| {
            self.lose(peer, loss, sink);
            Some(Flow::Continue)
        })
    }

    #[inline]
    fn read_hot(&mut self, sink: &mut dyn Sink) -> bool {
        let mut moved = false;
        for index in 0..HOT {
            let Some(&Hot { peer, .. }) = self.hot.get(index) else { break };
            let Some(flow) = self.receive(peer, sink) else { continue };
            moved = true;
            if let Some(hot) = self.hot.get_mut(index).filter(|hot| hot.peer == peer) {
                hot.streak = hot.streak.saturating_add(u32::from(self.sleepers == 0));
                self.hot.swap(0, index);
                self.watch(peer, sink);
            }
            // The other socket may be passed over, but not for ever.
            if flow == Flow::Stop && self.polls_since_epoll < POLLS_PER_EPOLL {
                break;
            }
        }
        moved
    }

    fn read_ready(&mut self, sink: &mut dyn Sink) -> bool {
        self.polls_since_epoll = 0;
        let mut moved = false;
        let room = &mut [MaybeUninit::uninit(); 64];
        for &epoll::Event { flags, data, .. } in socket::ready(&self.connector.epoll, room) {
            if data.u64() >= LISTENER {
                self.connector.serve(data.u64());
                // A handshake has several steps: look again at the next poll.
                self.polls_since_epoll = POLLS_PER_EPOLL;
                continue;
            }
            let peer = data.u64() as usize;
            if flags.contains(EventFlags::OUT) && self.write(peer, Link::flush).is_some() {
                self.watch(peer, sink);
                moved = true;
            }
            if flags != EventFlags::OUT && self.receive(peer, sink).is_some() {
                self.heat(peer, sink);
                moved = true;
            }
        }
        moved
    }

    fn heat(&mut self, peer: usize, sink: &mut dyn Sink) {
        if self.links.contains_key(&peer) && self.hot.iter().all(|hot| hot.peer != peer) {
            let cooled = if self.hot.len() == HOT { self.hot.pop() } else { None };
            self.hot.insert(0, Hot { peer, streak: 0 });
            if let Some(cooled) = cooled {
                self.watch(cooled.peer, sink);
            }
        }
    }

    /// Brings what epoll watches for `peer` up to date.
    #[inline]
    fn watch(&mut self, peer: usize, sink: &mut dyn Sink) {
        let read_directly = self.hot.iter().any(|hot| hot.peer == peer && hot.streak >= STREAK);
        let Some(link) = self.links.get_mut(&peer) else { return };
        if let Err(errno) = link.watch(&self.connector.epoll, !read_directly) {
            self.lose(peer, errno.into(), sink);
        }
    }

    #[cold]
    fn adopt_outcomes(&mut self, sink: &mut dyn Sink) {
        while let Some((peer, outcome)) = self.connector.outcomes.pop_front() {
            match outcome {
                Outcome::Connected(socket) => {
                    self.links.insert(peer, Box::new(Link::new(peer, socket, self.connector.clock.now)));
                    self.watch(peer, sink);
                    self.heat(peer, sink);
                }
                Outcome::Failed(loss) => self.report(peer, "cannot connect by TCP to", loss, sink),
                Outcome::Withdrawn(shortage) => self.lose(peer, Loss::PeerShort(shortage), sink),
            }
        }
    }

    #[cold]
    fn tick(&mut self, sink: &mut dyn Sink) {
        let (now, patience) = (self.connector.clock.now, self.connector.patience);
        self.connector.tick();
        if now >= self.next_inspection {
            self.next_inspection = now + INSPECTION;
            for peer in Vec::from_iter(self.links.keys().copied()) {
                if self.links.get_mut(&peer).is_some_and(|link| link.inspect(now) >= patience) {
                    self.lose(peer, Loss::Silent(patience.as_secs()), sink);
                }
            }
        }
    }

    #[cold]
    fn lose(&mut self, peer: usize, loss: Loss, sink: &mut dyn Sink) {
        // Everything but the socket is freed first, for memory may be what is short.
        let Some(socket) = self.links.remove(&peer).map(|link| link.socket) else { return };
        let _ = epoll::delete(&self.connector.epoll, &socket);
        self.connector.hang_up(peer, Some(socket), &loss);
        self.hot.retain(|hot| hot.peer != peer);
        self.busy.retain(|&other| other != peer);
        self.report(peer, "lost its TCP connection to", loss, sink);
    }

    /// Has `write` use the link to `peer`, if there is one, and keeps track of whether that is busy.
    #[inline]
    fn write<T>(&mut self, peer: usize, write: impl FnOnce(&mut Link, &mut Counters) -> T) -> Option<T> {
        let link = self.links.get_mut(&peer)?;
        let was_busy = link.is_busy();
        let result = write(link, &mut self.counters);
        if link.is_full && self.sleepers > 0 {
            // No poll may come before there is room. The next one repeats this, and reports a failure.
            let _ = link.watch(&self.connector.epoll, true);
        }
        match (was_busy, link.is_busy()) {
            (false, true) => self.busy.push(peer),
            (true, false) => self.busy.retain(|&other| other != peer),
            _ => {}
        }
        Some(result)
    }

    fn report(&self, peer: usize, what: &str, loss: Loss, sink: &mut dyn Sink) {
        let job = &self.connector.job;
        let (near, far) = (job.describe(job.rank), job.describe(peer));
        sink.lost(peer, error!(ProcAborted, "{near} {what} {far}: {loss}"));
    }
}

impl Transport for Tcp {
    fn name(&self, _peer: usize) -> &'static str {
        NAME
    }

    fn limits(&self) -> Limits {
        let mut limits = Limits::new(LONGEST_PAYLOAD, EAGER);
        limits.coalesce = true;
        limits
    }

    fn try_send(&mut self, peer: usize, header: Header, payload: &Payload<'_>, urgency: Urgency) -> bool {
        assert!(payload.len() <= LONGEST_PAYLOAD, "a packet is over the transport's limit");
        let taken = self.write(peer, |link, counters| link.send(header, payload, urgency, counters));
        if taken.is_none() {
            self.connect(peer);
        }
        taken == Some(true)
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        self.pace.poll();
        let flushed = !self.busy.is_empty() && self.flush_all(sink);
        let ticked = self.connector.clock.advance();
        self.polls_since_epoll = if ticked { POLLS_PER_EPOLL } else { self.polls_since_epoll + 1 };
        let heard = self.read_hot(sink);
        let mut moved = flushed || heard;
        let expects_events = self.links.len() > self.hot.len() || self.connector.is_busy();
        if self.polls_since_epoll >= POLLS_PER_EPOLL || !self.busy.is_empty() || (expects_events && !heard) {
            moved |= self.read_ready(sink);
        }
        // Time-outs come after the reads, so that an answer which has arrived is never overdue.
        if ticked {
            self.tick(sink);
        }

        if !self.connector.outcomes.is_empty() {
            self.adopt_outcomes(sink);
            moved = true;
        }
        moved
    }

    fn holds(&mut self, _peer: usize, nth: u32, last: u32) -> bool {
        self.pace.holds(nth, last)
    }

    fn is_flushed(&self, peer: usize) -> bool {
        self.links.get(&peer).is_none_or(|link| !link.holds_bytes() && !link.is_starved)
    }

    fn flush(&mut self, peer: usize) {
        self.write(peer, |link, counters| (!link.is_full).then(|| link.flush(counters)));
    }

    fn arm(&mut self) -> Wake {
        self.sleepers += 1;
        self.polls_since_epoll = POLLS_PER_EPOLL;
        self.hot.iter_mut().for_each(|hot| hot.streak = 0);
        let mut wake = Wake::Readable(self.connector.epoll.as_raw_fd());
        for peer in self.hot.iter().map(|hot| hot.peer).chain(self.busy.iter().copied()) {
            let Some(link) = self.links.get_mut(&peer) else { continue };
            if link.is_starved || link.holds_bytes() && !link.is_full {
                return Wake::Now;
            }
            if link.watch(&self.connector.epoll, true).is_err() {
                wake = Wake::Unknown;
            }
        }

        if self.connector.outcomes.is_empty() { wake } else { Wake::Now }
    }

    fn disarm(&mut self) {
        self.sleepers = self.sleepers.saturating_sub(1);
        self.polls_since_epoll = POLLS_PER_EPOLL;
    }

    fn knock(&mut self, peer: usize) {
        self.connector.knock(peer, self.links.get(&peer).map(|link| &link.socket));
    }

    fn door(&mut self) -> Option<RawFd> {
        self.polls_since_epoll = POLLS_PER_EPOLL;
        Some(self.connector.door().as_raw_fd())
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        vec![
            ("tcp_connections", self.links.len() as u64),
            ("tcp_writes", self.counters.writes),
            ("tcp_tail_bytes", self.counters.tail_bytes),
            ("tcp_strangers", self.connector.strangers),
        ]
    }
}
