//! The [`Transport`] over the rings, mailboxes and heaps.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::ptr::NonNull;

use rustix::io::Errno;
use shrimpi_core::transport::{
    Access, Flow, Header, Job, Limits, Offer, Payload, Sink, Transport, Urgency, View, Wake,
};

use crate::cells::{self, Cells, consume, push_long};
use crate::heap::{Heap, Window};
use crate::layout::Layout;
use crate::mailbox::{A_PACKET, ROOM};
use crate::neighbours::Neighbours;
use crate::ring::{Consumer, Packet, Producer};
use crate::roll::{Cause, Roll};
use crate::segment::{Mapping, Segment};
use crate::socket::{Door, Socket};
use crate::{Config, NAME};

/// A shorter message from the shared heap is quicker through the ring.
const OFFER_FROM: usize = 4097;
/// How often a patient look at a ring is repeated.
const SPINS: usize = 100;
/// The most rings that a rank watches.
const WATCHED: usize = 32;
/// On a host with more ranks than that, a ring is watched after its producer has rung so often.
const REGULAR: u32 = 16;
/// The most packets taken from one ring in one poll.
const TURN: usize = 64;
/// Up to so many ranks, a ring's pages are all faulted in when it is first used.
const POPULATE_UP_TO: usize = 8;

struct Outbox {
    ring: Producer,
    /// The consumer's place among the host's ranks.
    place: usize,
    is_watched: bool,
    /// The length of the last packet, if it found no room.
    refused: Option<usize>,
    window: Window,
    _mapping: Mapping,
}

struct Inbox {
    ring: Consumer,
    peer: usize,
    place: usize,
    is_watched: bool,
    rings: u32,
    _mapping: Mapping,
}

/// One rank's end of the shared-memory transport.
pub struct Shm {
    /// By rank in the job.
    outboxes: Vec<Option<Box<Outbox>>>,
    /// The watched rings, and others until they are found empty.
    polled: Vec<Inbox>,
    /// Where in `polled` the next poll begins, so that no producer is starved.
    turn: usize,
    /// Where in `polled` the last peek was.
    peeked: usize,
    /// The other rings, by place.
    resting: Vec<Option<Box<Inbox>>>,
    /// By place: whether its ring was ever mapped.
    has_inbox: Vec<bool>,
    watching: usize,
    /// By place.
    cells: Vec<Option<Cells>>,
    neighbours: Neighbours,
    /// This rank's place in `locals`.
    place: usize,
    locals: Vec<usize>,
    roll: Roll,
    /// Polls that may find nothing before the clock is read.
    patience: u32,
    heap: Option<Heap>,
    segment: Segment,
    layout: Layout,
    job: Job,
}

impl Shm {
    pub(crate) fn new(
        job: &Job,
        config: &Config,
        socket: Socket,
        segment: Segment,
        layout: Layout,
        locals: &[usize],
    ) -> io::Result<Self> {
        let place = locals.binary_search(&job.rank).expect("a rank is on its own host");
        let mailboxes = segment.map(0, layout.mailboxes_len(), false)?;
        let neighbours = Neighbours::join(place, mailboxes, socket, Door::new()?);
        Ok(Self {
            outboxes: (0..job.size).map(|_| None).collect(),
            polled: Vec::new(),
            turn: 0,
            peeked: 0,
            resting: locals.iter().map(|_| None).collect(),
            has_inbox: vec![false; locals.len()],
            watching: 0,
            cells: locals.iter().map(|_| None).collect(),
            neighbours,
            place,
            locals: locals.to_vec(),
            roll: Roll::new(locals.len()),
            patience: 0,
            heap: (config.heap && segment.has_heaps).then(|| Heap::new(layout.heap(place))),
            segment,
            layout,
            job: job.clone(),
        })
    }

    fn map_ring(&mut self, to: usize, from: usize) -> Option<Mapping> {
        let (other, layout) = (if to == self.place { from } else { to }, self.layout);
        if self.roll.is_lost(other) {
            return None;
        }
        let mut map = || {
            if layout.cells > 0 && self.cells[other].is_none() {
                let mapping = self.segment.map(layout.cells(to, from), layout.cells_len(), false)?;
                // SAFETY: each of the two ranks does this once.
                let cells =
                    unsafe { Cells::new(mapping, layout.cells, layout.ring.packet(), self.place < other) };
                self.cells[other] = Some(cells);
            }
            self.segment.map(layout.ring(to, from), layout.ring_len(), layout.ranks <= POPULATE_UP_TO)
        };
        map().map_err(|errno| self.forsake(other, errno)).ok()
    }

    #[cold]
    fn connect(&mut self, peer: usize) -> Option<&mut Outbox> {
        let place = self.locals.binary_search(&peer).expect("only neighbours are routed here");
        let mapping = self.map_ring(place, self.place)?;
        // SAFETY: this rank is that ring's one producer, and keeps the mapping beside it.
        let ring = unsafe { Producer::new(mapping.start(), self.layout.ring) };
        let outbox = Outbox {
            ring,
            place,
            is_watched: false,
            refused: None,
            window: Window::default(),
            _mapping: mapping,
        };
        Some(self.outboxes[peer].insert(Box::new(outbox)))
    }

    #[inline(never)]
    fn answer_doorbell(&mut self) {
        for place in self.neighbours.mailbox(self.place).answer().collect::<Vec<_>>() {
            if self.polled.iter().any(|inbox| inbox.place == place) {
                continue;
            }
            let Some(mut inbox) =
                self.resting[place].take().map(|inbox| *inbox).or_else(|| self.open_inbox(place))
            else {
                continue;
            };
            inbox.rings = inbox.rings.saturating_add(1);
            if self.watching < WATCHED && (self.locals.len() <= WATCHED || inbox.rings >= REGULAR) {
                self.watching += 1;
                inbox.is_watched = true;
                self.neighbours.mailbox(self.place).watch(place);
            }
            self.polled.push(inbox);
        }
    }

    fn open_inbox(&mut self, place: usize) -> Option<Inbox> {
        let mapping = self.map_ring(self.place, place)?;
        self.has_inbox[place] = true;
        // SAFETY: this rank is that ring's one consumer, and keeps the mapping beside it.
        let ring = unsafe { Consumer::new(mapping.start(), self.layout.ring) };
        Some(Inbox { ring, peer: self.locals[place], place, is_watched: false, rings: 0, _mapping: mapping })
    }

    /// Stops polling the rings that are neither watched nor known to hold anything.
    #[inline(never)]
    fn rest_inboxes(&mut self) {
        for inbox in self.polled.extract_if(.., |inbox| !inbox.is_watched && inbox.ring.front().is_none()) {
            let place = inbox.place;
            self.resting[place] = Some(Box::new(inbox));
        }
    }

    fn has_packets(&self) -> bool {
        self.neighbours.mailbox(self.place).has_rung()
            || self.polled.iter().any(|inbox| inbox.ring.front().is_some())
    }

    /// Gives up on a neighbour, and tells it so.
    fn forsake(&mut self, place: usize, errno: Errno) {
        self.roll.lose(place, Cause::Unmapped(self.job.rank, errno));
        self.patience = 0;
        self.neighbours.mailbox(self.place).set_failure(errno.raw_os_error());
        self.neighbours.mailbox(place).forsake(self.place);
        // Another thread of this rank may be asleep too.
        [place, self.place].into_iter().for_each(|place| self.neighbours.notify(place, A_PACKET));
    }

    /// Reports losses, and now and then looks for neighbours that have died.
    #[cold]
    fn call_roll(&mut self, sink: &mut dyn Sink) -> bool {
        let neighbours = &self.neighbours;
        let ended = self.roll.due().filter(|&place| neighbours.has_ended(place));
        let left = neighbours.mailbox(self.place).forsaken_by().map(|place| {
            let errno = Errno::from_raw_os_error(neighbours.mailbox(place).failure());
            (place, Cause::Unmapped(self.locals[place], errno))
        });
        for (place, cause) in left.chain(ended.map(|place| (place, Cause::Ended))).collect::<Vec<_>>() {
            // Its last packets come first, and may be in a ring that is not polled yet.
            self.answer_doorbell();
            self.roll.lose(place, cause);
        }
        let mut has_reported = false;
        for (place, cause) in std::mem::take(&mut self.roll.news) {
            if self.polled.iter().any(|inbox| inbox.place == place && inbox.ring.front().is_some()) {
                self.roll.news.push((place, cause));
                continue;
            }
            let peer = self.locals[place];
            let inboxes = self.polled.extract_if(.., |inbox| inbox.place == place);
            self.watching -= inboxes.filter(|inbox| inbox.is_watched).count();
            (self.outboxes[peer], self.resting[place], self.cells[place]) = (None, None, None);
            sink.lost(peer, cause.error(&self.job, peer));
            has_reported = true;
        }
        self.patience = if self.roll.news.is_empty() { 1 << 12 } else { 0 };
        has_reported
    }
}

impl Transport for Shm {
    fn name(&self, _: usize) -> &'static str {
        NAME
    }

    fn limits(&self) -> Limits {
        let mut limits = Limits::new(self.layout.ring.packet(), self.layout.eager());
        (limits.offer_from, limits.pipelined, limits.knocks) = (OFFER_FROM, true, true);
        limits
    }

    #[inline]
    fn try_send(&mut self, peer: usize, header: Header, payload: &Payload<'_>, _: Urgency) -> bool {
        let Some(outbox) = &mut self.outboxes[peer] else {
            return self.connect(peer).is_some() && self.try_send(peer, header, payload, Urgency::Now);
        };
        let taken = match payload.len() {
            ..cells::SHORTEST => outbox.ring.push(header, payload, false),
            _ => push_long(&mut outbox.ring, &mut self.cells[outbox.place], header, payload),
        };
        if !taken {
            outbox.refused = Some(payload.len());
            self.neighbours.await_room(self.place);
            return false;
        }
        outbox.refused = None;
        if !outbox.is_watched {
            let mailbox = self.neighbours.mailbox(outbox.place);
            outbox.is_watched = mailbox.watches(self.place);
            mailbox.ring(self.place);
        }
        self.neighbours.notify(outbox.place, A_PACKET);
        true
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        if self.neighbours.mailbox(self.place).has_rung() {
            self.answer_doorbell();
        }
        let mut moved = false;
        'rings: for _ in 0..self.polled.len() {
            self.turn = if self.turn + 1 < self.polled.len() { self.turn + 1 } else { 0 };
            let Inbox { ring, peer, place, .. } = &mut self.polled[self.turn];
            for _ in 0..TURN {
                let deliver = |header, payload: &[u8]| sink.deliver(*peer, header, payload);
                let Some(flow) = ring.pop(|packet| consume(packet, &mut self.cells[*place], deliver)) else {
                    break;
                };
                moved = true;
                if ring.report() {
                    self.neighbours.notify(*place, ROOM);
                }
                if flow == Flow::Stop {
                    break 'rings;
                }
            }
        }
        if self.polled.len() > self.watching {
            self.rest_inboxes();
        }
        if self.patience == 0 {
            return self.call_roll(sink) || moved;
        }
        self.patience -= u32::from(!moved);
        moved
    }

    fn peek(&mut self, peer: usize, may_spin: bool) -> Option<(Header, &[u8])> {
        self.peeked = self.polled.iter().position(|inbox| inbox.peer == peer)?;
        let Inbox { ring, place, .. } = &self.polled[self.peeked];
        let mut spins = if may_spin { SPINS } else { 0 };
        let Packet { header, payload, is_indirect } = loop {
            match ring.front() {
                Some(packet) => break packet,
                None => spins = spins.checked_sub(1)?,
            }
            std::hint::spin_loop();
        };
        Some((header, if is_indirect { self.cells[*place].as_ref()?.read(payload) } else { payload }))
    }

    fn skip(&mut self, _: usize) {
        let Inbox { ring, place, .. } = &mut self.polled[self.peeked];
        if ring.pop(|packet| consume(packet, &mut self.cells[*place], |_, _| ())).is_some() && ring.report() {
            self.neighbours.notify(*place, ROOM);
        }
    }

    unsafe fn offer(&mut self, peer: usize, region: NonNull<[u8]>, _: Access) -> Option<Offer> {
        let offset = self.heap.as_ref()?.find(region)?;
        // If the answer's ring failed to map later, the send would end while the peer still copies.
        let place = self.locals.binary_search(&peer).ok()?;
        if !self.has_inbox[place] {
            self.resting[place] = Some(Box::new(self.open_inbox(place)?));
        }
        Some(Offer([offset, region.len() as u64, 0]))
    }

    fn view(&mut self, peer: usize, Offer([offset, offered, _]): Offer, len: usize) -> Option<View> {
        if len as u64 > offered || !self.segment.has_heaps {
            return None;
        }
        if self.outboxes[peer].is_none() {
            self.connect(peer)?;
        }
        let outbox = self.outboxes[peer].as_mut()?;
        let start = outbox.window.reach(&self.segment, || self.layout.heap(outbox.place), offset, len)?;
        // SAFETY: the window stays mapped until the peer is lost, which ends its offers.
        Some(unsafe { View::new(start) })
    }

    fn allocate(&mut self, len: usize) -> Option<View> {
        // SAFETY: the block stays mapped until it is deallocated.
        self.heap.as_mut()?.allocate(&self.segment, len).map(|start| unsafe { View::new(start) })
    }

    unsafe fn deallocate(&mut self, start: NonNull<u8>) -> bool {
        self.heap.as_mut().is_some_and(|heap| heap.deallocate(&self.segment, start))
    }

    fn arm(&mut self) -> Wake {
        let is_full = self.outboxes.iter().flatten().any(|outbox| outbox.refused.is_some());
        let will_hear =
            self.neighbours.mailbox(self.place).doze(if is_full { A_PACKET | ROOM } else { A_PACKET });
        let mut has_room = false;
        for Outbox { ring, refused, .. } in self.outboxes.iter_mut().flatten().map(|outbox| &mut **outbox) {
            has_room |= refused.take_if(|len| ring.has_room(*len)).is_some();
        }
        let has_losses = self.neighbours.mailbox(self.place).is_forsaken() || !self.roll.news.is_empty();
        if has_room || has_losses || self.has_packets() {
            Wake::Now
        } else if will_hear {
            Wake::Readable(self.neighbours.socket.fd().as_raw_fd())
        } else {
            Wake::Unknown
        }
    }

    fn disarm(&mut self) {
        self.neighbours.mailbox(self.place).rise();
        self.neighbours.socket.drain();
        self.patience = 0;
    }

    fn knock(&mut self, peer: usize) {
        if let Ok(place) = self.locals.binary_search(&peer) {
            self.neighbours.knock(place);
        }
    }

    fn door(&mut self) -> Option<RawFd> {
        let socket = &self.neighbours.door.socket;
        // In the other order, a knock between the two steps would be the last that is ever sent.
        socket.drain();
        self.neighbours.mailbox(self.place).forget_knock();
        Some(socket.fd().as_raw_fd())
    }
}
