//! The [`Transport`] over the rings, mailboxes and heaps.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use shrimpi_core::error;
use shrimpi_core::transport::remote::{Deed, Exposure, Key, Plot, Remote};
use shrimpi_core::transport::{
    Access, Flow, Header, Job, Limits, Offer, Payload, Sink, Transport, Urgency, View, Wake,
};

use crate::cells::{Cells, consume};
use crate::commons::Commons;
use crate::ends::{Inbox, Outbox};
use crate::heap::Heap;
use crate::layout::Layout;
use crate::mailbox::{A_PACKET, ROOM};
use crate::neighbours::Neighbours;
use crate::pull::Puller;
use crate::reach::Reach;
use crate::ring::{Consumer, Packet, Producer, Ring};
use crate::roll::{Roll, unmapped};
use crate::segment::{self, Mapping, Segment};
use crate::socket::Socket;
use crate::{Config, NAME, machine};

/// A shorter message from the shared heap is quicker through the ring.
const OFFER_FROM: usize = 4097;
/// The last word of an offer, whose first is an offset in a heap or an address.
const BY_VIEW: u64 = 0;
const BY_PULL: u64 = 1;
/// How often a patient look at a ring is repeated.
const SPINS: usize = 400;
/// The most packets taken from one ring in one poll.
const TURN: usize = 64;
/// Up to so many ranks, a ring's pages are all faulted in when it is first used.
const POPULATE_UP_TO: usize = 8;
/// Far longer than any store takes to leave its CPU.
const SETTLED: Duration = Duration::from_micros(200);

/// One rank's end of the shared-memory transport. The host's ranks go by their places among them.
pub struct Shm {
    /// By place.
    outboxes: Vec<Option<Outbox>>,
    /// The rings that are in use.
    inboxes: Vec<Inbox>,
    /// Where in `inboxes` the next poll begins, so that no producer is starved.
    turn: usize,
    /// Where in `inboxes` the last peek was.
    peeked: usize,
    /// By place.
    cells: Vec<Option<Cells>>,
    neighbours: Neighbours,
    /// This rank's place.
    place: usize,
    /// By place, the rank in the job.
    locals: Vec<usize>,
    /// The first of those, and the place of each rank from there to the last.
    places: (usize, Vec<u16>),
    roll: Roll,
    /// Polls that may find nothing before the clock is read.
    patience: u32,
    /// When this rank last told others something new about its sleep.
    dozed: Instant,
    heap: Option<Heap>,
    pub(crate) puller: Puller,
    /// Whether other ranks may reach this one's private memory.
    is_open: bool,
    /// By place.
    reaches: Vec<Option<Box<Reach>>>,
    deeds: u64,
    pub(crate) segment: Arc<Segment>,
    job: Job,
}

/// See [`open`](crate::open).
pub fn join(job: &Job, config: &Config, socket: Socket, locals: &[usize], first: u64) -> io::Result<Shm> {
    // The first rank chooses for all, whose CPUs may differ.
    let (file, body) = if job.rank == locals[0] {
        let body = machine::body();
        let file = segment::create(&Layout::new(locals.len(), body))?;
        (1..locals.len()).try_for_each(|_| socket.give(&job.secret, &file, body))?;
        (file, body)
    } else {
        socket.ask(&job.secret, first)?
    };
    let segment = Segment::new(file, Layout::new(locals.len(), body))?;
    let layout = &segment.layout;
    let place = locals.binary_search(&job.rank).expect("a rank is on its own host");
    let mut places = vec![u16::MAX; locals[locals.len() - 1] - locals[0] + 1];
    locals.iter().zip(0..).for_each(|(rank, place)| places[rank - locals[0]] = place);
    let rings = segment.map(layout.ring(place, 0), layout.rings_len, false);
    rings.iter().for_each(machine::attract);
    let shared = (!layout.is_paired()).then_some(rings).transpose()?;
    // SAFETY: unless ranks are paired, that is the one ring to this rank, which is its one consumer.
    let shared = shared.map(|mapping| Consumer::new(unsafe { Ring::new(mapping, layout.ring) }));
    let mailboxes = segment.map(0, layout.mailboxes_len, false)?;
    Ok(Shm {
        outboxes: locals.iter().map(|_| None).collect(),
        inboxes: shared.into_iter().map(|ring| Inbox { ring, from: None }).collect(),
        turn: 0,
        peeked: 0,
        cells: locals.iter().map(|_| None).collect(),
        neighbours: Neighbours::join(place, mailboxes, socket)?,
        place,
        locals: locals.to_vec(),
        places: (locals[0], places),
        roll: Roll::new(locals.len()),
        patience: 0,
        dozed: Instant::now(),
        heap: (config.heap && segment.has_heaps).then(|| Heap::new(layout.heap(place))),
        puller: Puller::new(config.pull),
        is_open: config.pull,
        reaches: locals.iter().map(|_| None).collect(),
        deeds: 0,
        segment: Arc::new(segment),
        job: job.clone(),
    })
}

impl Shm {
    /// Memory for what several of the host's ranks share, unless a limit on file sizes forbids it.
    pub fn commons(&self) -> Option<Commons> {
        self.segment.has_heaps.then(|| Commons(self.segment.clone()))
    }

    #[inline(always)]
    fn place_of(&self, peer: usize) -> usize {
        self.places.1[peer - self.places.0].into()
    }

    fn map_ring(&mut self, to: usize, from: usize, populate: bool) -> Option<Mapping> {
        let (other, layout) = (if to == self.place { from } else { to }, &self.segment.layout);
        if self.roll.is_lost(other) {
            return None;
        }
        let mut map = || {
            if layout.cells > 0 && self.cells[other].is_none() {
                let mapping = self.segment.map(layout.cells(to, from), layout.cells_len, false)?;
                // SAFETY: each of the two ranks does this once.
                let cells =
                    unsafe { Cells::new(mapping, layout.cells, layout.ring.packet(), self.place < other) };
                self.cells[other] = Some(cells);
            }
            self.segment.map(layout.ring(to, from), layout.ring_len, populate)
        };
        map().map_err(|errno| self.forsake(other, errno)).ok()
    }

    #[cold]
    fn connect(&mut self, place: usize) -> Option<&mut Outbox> {
        // Until its reader has joined, a ring's pages would come from this rank's node.
        let is_populated =
            self.locals.len() <= POPULATE_UP_TO && self.neighbours.mailbox(place).address().is_some();
        let mapping = self.map_ring(place, self.place, is_populated)?;
        let layout = &self.segment.layout;
        if layout.is_paired() {
            self.neighbours.mailbox(place).rung.add(self.place);
        }
        // SAFETY: this rank is the one producer, or shares the ring as all do. It has no outbox, and one is
        // removed only with a lost rank, which gets no mapping.
        let ring = Producer::new(unsafe { Ring::new(mapping, layout.ring) }, self.place as u16);
        Some(self.outboxes[place].insert(Outbox::new(ring, !layout.is_paired(), is_populated)))
    }

    #[inline(never)]
    fn answer_doorbell(&mut self) {
        for place in self.neighbours.mailbox(self.place).rung.take().collect::<Vec<_>>() {
            self.open_inbox(place);
        }
    }

    /// Sees to it that the ring from `place` is polled, unless that rank is lost.
    fn open_inbox(&mut self, place: usize) -> Option<()> {
        if self.inbox_of(place).is_none() {
            let mapping = self.map_ring(self.place, place, self.locals.len() <= POPULATE_UP_TO)?;
            // SAFETY: it has no inbox, and one is removed only with a lost rank, which gets no mapping.
            let ring = Consumer::new(unsafe { Ring::new(mapping, self.segment.layout.ring) });
            self.inboxes.push(Inbox { ring, from: Some(place) });
        }
        Some(())
    }

    #[inline(always)]
    fn inbox_of(&self, place: usize) -> Option<usize> {
        self.inboxes.iter().position(|inbox| inbox.from.is_none_or(|from| from == place))
    }

    /// Gives up on a neighbour, and tells it so.
    fn forsake(&mut self, place: usize, errno: Errno) {
        self.roll.lose(place, unmapped(self.job.rank, errno));
        self.patience = 0;
        self.neighbours.mailbox(self.place).failure.store(errno.raw_os_error(), Relaxed);
        self.neighbours.mailbox(place).forsaken.add(self.place);
        // Another thread of this rank may be asleep too.
        [place, self.place].into_iter().for_each(|place| self.neighbours.notify(place, A_PACKET));
    }

    /// Reports pulls and losses, and now and then looks for neighbours that have died.
    #[cold]
    fn call_roll(&mut self, sink: &mut dyn Sink) -> bool {
        let neighbours = &self.neighbours;
        let ended = self.roll.due().filter(|&place| neighbours.has_ended(place));
        let left = neighbours.mailbox(self.place).forsaken.take().map(|place| {
            let errno = Errno::from_raw_os_error(neighbours.mailbox(place).failure.load(Relaxed));
            (place, unmapped(self.locals[place], errno))
        });
        let ended = ended.map(|place| (place, "it has ended".into()));
        for (place, cause) in left.chain(ended).collect::<Vec<_>>() {
            // Its last packets come first, and may be in a ring that is not polled yet.
            self.answer_doorbell();
            self.roll.lose(place, cause);
        }
        let mut moved = !self.puller.ended.is_empty();
        self.puller.ended.drain(..).for_each(|(token, succeeded)| sink.fetched(token, succeeded));
        for inbox in &mut self.inboxes {
            while inbox.ring.pass_over(|place| self.roll.is_lost(place) && self.neighbours.has_ended(place)) {
                inbox.make_room(&self.neighbours, self.place);
                moved = true;
            }
        }
        for (place, cause, mut last) in std::mem::take(&mut self.roll.news) {
            if let Some(ring) = self.inbox_of(place).map(|inbox| &self.inboxes[inbox].ring)
                && ring.taken() < *last.get_or_insert(ring.taken() + self.segment.layout.ring.slots as u64)
                && ring.front().is_some()
            {
                self.roll.news.push((place, cause, last));
                continue;
            }
            self.inboxes.retain(|inbox| inbox.from != Some(place));
            (self.outboxes[place], self.cells[place]) = (None, None);
            let (own, peer) = (self.job.describe(self.job.rank), self.locals[place]);
            sink.lost(peer, error!(ProcAborted, "{own} has lost rank {peer} on the same host: {cause}"));
            moved = true;
        }
        self.patience = if self.roll.news.is_empty() { 1 << 12 } else { 0 };
        moved
    }
}

impl Transport for Shm {
    fn name(&self, _: usize) -> &'static str {
        NAME
    }

    fn limits(&self) -> Limits {
        let mut limits = Limits::new(self.segment.layout.ring.packet(), self.segment.layout.eager());
        (limits.offer_from, limits.pipelined, limits.knocks) = (OFFER_FROM, true, true);
        limits
    }

    #[inline]
    fn try_send(&mut self, peer: usize, header: Header, payload: &Payload<'_>, _: Urgency) -> bool {
        let (place, len) = (self.place_of(peer), payload.len());
        let Some(outbox) = &mut self.outboxes[place] else {
            return self.connect(place).is_some() && self.try_send(peer, header, payload, Urgency::Now);
        };
        if !outbox.push(&mut self.cells[place], header, payload) {
            let is_first = outbox.refused.replace(len).is_none();
            self.neighbours.await_room(self.place, is_first && outbox.is_shared);
            return false;
        }
        outbox.refused = None;
        self.neighbours.notify(place, A_PACKET);
        true
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        if self.neighbours.mailbox(self.place).rung.has_any() {
            self.answer_doorbell();
        }
        let mut moved = false;
        'rings: for _ in 0..self.inboxes.len() {
            self.turn = if self.turn + 1 < self.inboxes.len() { self.turn + 1 } else { 0 };
            let inbox = &mut self.inboxes[self.turn];
            for _ in 0..TURN {
                let deliver = |packet: Packet<'_>| {
                    let (peer, cells) = (self.locals[packet.sender], &mut self.cells[packet.sender]);
                    consume(packet, cells, |header, payload| sink.deliver(peer, header, payload))
                };
                let Some(flow) = inbox.ring.pop(deliver) else { break };
                moved = true;
                inbox.make_room(&self.neighbours, self.place);
                if flow == Flow::Stop {
                    break 'rings;
                }
            }
        }
        if self.patience == 0 {
            return self.call_roll(sink) || moved;
        }
        self.patience -= u32::from(!moved);
        moved
    }

    fn peek(&mut self, peer: usize, may_spin: bool) -> Option<(Header, &[u8])> {
        let place = self.place_of(peer);
        self.peeked = self.inbox_of(place)?;
        let (ring, mut spins) = (&self.inboxes[self.peeked].ring, if may_spin { SPINS } else { 0 });
        let Packet { sender, header, payload, is_indirect } = loop {
            match ring.front() {
                Some(packet) => break packet,
                None => spins = spins.checked_sub(1)?,
            }
            machine::relax();
        };
        (sender == place).then_some(())?;
        Some((header, if is_indirect { self.cells[place].as_ref()?.read(payload) } else { payload }))
    }

    fn skip(&mut self, _: usize) {
        let inbox = &mut self.inboxes[self.peeked];
        inbox.ring.pop(|packet| {
            let cells = &mut self.cells[packet.sender];
            consume(packet, cells, |_, _| ());
        });
        inbox.make_room(&self.neighbours, self.place);
    }

    unsafe fn offer(&mut self, peer: usize, region: NonNull<[u8]>, access: Access) -> Option<Offer> {
        let (place, way) = match self.heap.as_ref().and_then(|heap| heap.find(region)) {
            Some(offset) => (offset, BY_VIEW),
            None if access == Access::Read && self.puller.is_worth(region) => {
                (region.addr().get() as u64, BY_PULL)
            }
            None => return None,
        };
        // If the answer's ring failed to map later, the send would end while the peer still copies.
        self.open_inbox(self.place_of(peer))?;
        self.puller.offers += usize::from(way == BY_PULL);
        Some(Offer([place, region.len() as u64, way]))
    }

    fn withdraw(&mut self, Offer([.., way]): Offer) {
        self.puller.offers -= usize::from(way == BY_PULL);
    }

    unsafe fn fetch(&mut self, peer: usize, offer: Offer, into: NonNull<[u8]>, token: u32) -> bool {
        let Offer([from, offered, way]) = offer;
        let is_wanted = way == BY_PULL && into.len() as u64 <= offered && self.puller.is_due();
        let Some(owner) = self.neighbours.identity(self.place_of(peer)).filter(|_| is_wanted) else {
            return false;
        };
        // SAFETY: passed on.
        unsafe { self.puller.pull(owner, from as usize, into, token) };
        self.patience = 0;
        true
    }

    fn view(&mut self, peer: usize, Offer([offset, offered, way]): Offer, len: usize) -> Option<View> {
        if way != BY_VIEW || len as u64 > offered {
            return None;
        }
        let place = self.place_of(peer);
        if self.outboxes[place].is_none() {
            self.connect(place)?;
        }
        Remote::view(self, peer, Key([0, offset, way, 0]), len)
    }

    fn remote(&mut self) -> Option<&mut dyn Remote> {
        Some(self)
    }

    fn allocate(&mut self, len: usize) -> Option<View> {
        // SAFETY: the block stays mapped until it is deallocated.
        self.heap.as_mut()?.allocate(&self.segment, len).map(|start| unsafe { View::new(start) })
    }

    unsafe fn deallocate(&mut self, start: NonNull<u8>) -> bool {
        self.heap.as_mut().is_some_and(|heap| heap.deallocate(start))
    }

    fn arm(&mut self) -> Wake {
        let is_full = |outbox: &Option<Outbox>| outbox.as_ref().is_some_and(|it| it.refused.is_some());
        let full = Vec::from_iter((0..self.locals.len()).filter(|&place| is_full(&self.outboxes[place])));
        let (own, is_shared) = (self.neighbours.mailbox(self.place), !self.segment.layout.is_paired());
        // Read before the looks that it vouches for.
        let (was_settled, mut has_room) = (self.dozed.elapsed() > SETTLED, false);
        let awaits = if full.is_empty() { A_PACKET } else { A_PACKET | ROOM };
        let mut is_news = own.doze(awaits);
        for place in full {
            is_news |= is_shared && self.neighbours.mailbox(place).queue_up(self.place);
            has_room |= self.outboxes[place].as_mut().is_some_and(Outbox::has_got_room);
        }
        if is_news {
            self.dozed = Instant::now();
        }
        let (is_settled, fd) = (was_settled && !is_news, self.neighbours.socket.fd.as_raw_fd());
        let has_losses = own.forsaken.has_any() || !self.roll.news.is_empty();
        let has_packets = own.rung.has_any() || self.inboxes.iter().any(|inbox| inbox.ring.front().is_some());
        match (has_room || has_losses || !self.puller.ended.is_empty() || has_packets, is_settled) {
            (true, _) => Wake::Now,
            (false, true) => Wake::Readable(fd),
            (false, false) => Wake::Shortly(fd),
        }
    }

    fn disarm(&mut self) {
        // After a whole nap the word stays up for the sleep that follows. The next producer takes it down.
        if self.dozed.elapsed() <= SETTLED {
            self.neighbours.mailbox(self.place).rise();
        }
        self.neighbours.socket.drain();
        self.patience = 0;
    }

    fn knock(&mut self, peer: usize) {
        self.neighbours.knock(self.place_of(peer));
    }

    fn door(&mut self) -> Option<RawFd> {
        // In the other order, a knock between the two steps would be the last that is ever sent.
        self.neighbours.door.drain();
        self.neighbours.mailbox(self.place).forget_knock();
        Some(self.neighbours.door.fd.as_raw_fd())
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        let all = [("shm_pulls", self.puller.pulls), ("shm_window_copies", self.deeds)];
        all.into_iter().filter(|&(_, count)| count > 0).collect()
    }
}

/// A key is a region's address, and its place in the heap with the way to it.
impl Remote for Shm {
    unsafe fn expose(&mut self, region: NonNull<[u8]>) -> Option<Exposure> {
        let (offset, way) = match self.heap.as_ref().and_then(|heap| heap.find(region)) {
            Some(offset) => (offset, BY_VIEW),
            None => self.is_open.then_some((0, BY_PULL))?,
        };
        Some(Exposure { key: Key([region.addr().get() as u64, offset, way, 0]), has_atomics: false })
    }

    fn reserve(&mut self, len: usize) -> Option<u64> {
        self.commons()?.reserve(len)
    }

    fn map(&mut self, number: u64, len: usize) -> Option<Box<dyn Plot>> {
        Some(Box::new(self.commons()?.map(number, len)?))
    }

    fn view(&mut self, peer: usize, Key([_, offset, way, _]): Key, len: usize) -> Option<View> {
        let place = (way == BY_VIEW && self.segment.has_heaps).then(|| self.place_of(peer))?;
        let start =
            self.reaches[place].get_or_insert_default().heap.reach(&self.segment, place, offset, len)?;
        // SAFETY: a reach keeps what it has mapped, and is never dropped before the transport.
        Some(unsafe { View::new(start) })
    }

    fn is_last_resort(&self) -> bool {
        true
    }

    unsafe fn start(&mut self, peer: usize, key: Key, offset: usize, deed: Deed) -> Option<u64> {
        let Key([address, ..]) = key;
        let place = self.place_of(peer);
        let owner = self.neighbours.identity(place).filter(|_| self.is_open)?;
        // SAFETY: passed on.
        let is_done = unsafe {
            self.reaches[place].get_or_insert_default().act(owner, address as usize + offset, deed)
        };
        self.deeds += u64::from(is_done);
        is_done.then_some(0)
    }
}
