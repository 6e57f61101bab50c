//! One connection: its credits, its sends, its reads, and what it leaves to one-sided deeds.
//!
//! A packet costs a credit, which comes back with a later packet, or in an empty frame once half a
//! window is owed. Requests complete in order, so one completion retires all that came before it.

use std::collections::VecDeque;

use std::io;
use std::net::SocketAddr;

use shrimpi_core::transport::{Flow, Header, Payload};

use crate::adapter::{Adapter, Inbox};
use crate::deeds::{Deeds, Order, Piece, Share};
use crate::sys::{Completion, Connector, Operation, QueuePair, Span, Verb};
use crate::wire::{Endpoint, Place, Prefix, Terms};

const DEPTH: usize = 128;
/// At least one request in this many is signalled.
const SIGNAL_EVERY: usize = 16;

/// A request that has not been seen to complete, with what it holds.
#[derive(derive_more::Display)]
enum Work {
    #[display("a SEND of {len} bytes")]
    Send {
        len: usize,
        buffer: Option<Span>,
    },
    Fetch(Piece),
    Deed(Piece),
}

pub struct Link {
    // Dropped first, so that the device is done with the memory that the fields below hold.
    pub pair: QueuePair,
    inbox: Option<Inbox>,
    pub connector: Option<Connector>,
    /// This rank's endpoint, then the peer's.
    pub ends: [Endpoint; 2],
    /// The most bytes in a packet on the wire.
    pub mtu: u16,
    pub ours: Terms,
    theirs: Terms,
    credits: u32,
    owed: u32,
    posted: VecDeque<Work>,
    /// The id of the first of `posted`.
    retired: u64,
    unsignalled: usize,
    fetches: Deeds,
    /// Those of the fetches that have not ended, in order. A probe is a fetch that has none.
    pub tokens: VecDeque<Option<u32>>,
    pub deeds: Deeds,
    /// Whether the probe of [`take_leave`](Self::take_leave) has been started.
    is_leaving: bool,
    /// Why the link is of no more use.
    pub failure: Option<String>,
}

impl Link {
    /// One end of a connection to `peer`, not yet connected.
    pub fn new(adapter: &mut Adapter, peer: usize, ends: &[Endpoint; 2], mtu: u16) -> io::Result<Self> {
        let (pair, inbox) = adapter.new_pair(DEPTH)?;
        let (probe, region) = adapter.probe();
        let ours = Terms {
            nonce: shrimpi_core::random(),
            probe: Place { address: probe.address as u64, key: region.remote_key },
            probe_len: probe.len,
            queue_pair: pair.number,
            max_read: adapter.queues.device.port(ends[0].port)?.max_msg_sz.clamp(probe.len, 1 << 30),
            window: adapter.window(inbox.as_ref()),
            read_depth: adapter.queues.device.read_depth().into(),
            listen_port: 0,
        };
        adapter.peers.insert(pair.number, peer);
        Ok(Self {
            pair,
            inbox,
            connector: None,
            ends: ends.clone(),
            mtu,
            ours,
            theirs: Terms::default(),
            credits: 0,
            owed: 0,
            posted: VecDeque::with_capacity(DEPTH),
            // Its own range of ids, in case the device hands a closed link's number out again.
            retired: ours.nonce >> 2,
            unsignalled: 0,
            fetches: Deeds::default(),
            tokens: VecDeque::new(),
            deeds: Deeds::default(),
            is_leaving: false,
            failure: None,
        })
    }

    /// The place of the link's device in the host's list.
    pub fn adapter(&self) -> usize {
        self.ends[0].adapter.into()
    }

    /// Takes the peer's terms, and starts to connect. The follower holds back half of the leader's
    /// credits, for [`greet`](Self::greet).
    pub fn connect(&mut self, theirs: Terms, leads: bool) -> io::Result<()> {
        self.credits = if leads { theirs.window / 2 } else { theirs.window };
        self.theirs = theirs;
        let read_depth = self.ours.read_depth.min(theirs.read_depth);
        self.deeds.share = Share {
            requests: self.pair.depth.div_ceil(2),
            // Fetches and deeds each have half of the reads that may be under way, so neither starves the other.
            answers: (read_depth / 2).max(1).into(),
            max_inline: self.pair.max_inline,
            max_len: self.ours.max_read.min(theirs.max_read) as usize,
        };
        self.fetches.share = self.deeds.share;
        let [near, far] = &self.ends;
        if !near.managed {
            return self.pair.connect(&self.ends, self.mtu, &self.ours, &theirs);
        }
        let password = if leads { theirs.nonce } else { self.ours.nonce };
        let connector = self.connector.insert(Connector::new(near, password, read_depth as u8)?);
        if leads {
            return connector.call(SocketAddr::new(far.address.to_canonical(), theirs.listen_port));
        }
        self.ours.listen_port = connector.listen()?;
        Ok(())
    }

    /// Lends the link's own receive buffers to the device, once it is connected and before any frame is sent.
    pub fn stock(&mut self, adapter: &Adapter) {
        // SAFETY: a buffer is next touched in `receive`, and the pair is dropped before the inbox.
        let lend = |(id, &buffer)| unsafe { adapter.queues.post_receive(Some(&self.pair), id, buffer) };
        if let Err(error) = self.inbox.iter().flat_map(|it| (it.mark..).zip(&it.buffers)).try_for_each(lend) {
            self.failure = Some(error.to_string());
        }
    }

    /// Sends the follower's first frame, which tells the leader that the link is good.
    pub fn greet(&mut self) {
        self.owed = self.ours.window / 2;
        self.advance();
    }

    /// Stops the device's use of the link, and gives back its buffers.
    pub fn close(self, adapter: &mut Adapter) {
        adapter.peers.remove(&self.pair.number);
        drop(self.pair);
        for work in self.posted {
            match work {
                Work::Send { buffer, .. } => adapter.free.extend(buffer),
                Work::Deed(piece) => adapter.bounces.extend(piece.bounce),
                Work::Fetch(_) => {}
            }
        }
    }

    /// Reads `len` bytes of the peer's probe region, or all that both regions have room for.
    pub fn probe(&mut self, adapter: &Adapter, len: u32) {
        let (Span { address, .. }, region) = adapter.probe();
        let bytes = address..address + len.min(self.probe_len()) as usize;
        let region = Some(region.clone());
        self.fetch(Order { verb: Verb::Read, bytes, place: self.theirs.probe, region }, None);
    }

    /// Posts the deeds that wait, as far as there is room.
    pub fn post_deeds(&mut self, adapter: &mut Adapter) {
        while self.has_room()
            && let Some((operation, piece)) = self.deeds.next(&mut adapter.bounces)
        {
            let has_answer = piece.ends.is_some();
            self.post(operation, Work::Deed(piece), has_answer);
        }
    }

    /// Posts the trailing read, if it is due. A device may answer a read of no bytes without using its bus.
    pub fn trail_deeds(&mut self, adapter: &Adapter) {
        if self.has_room()
            && let Some(piece) = self.deeds.trailer()
        {
            let span = Span { len: 1, ..adapter.probe().0 };
            let remote = Some((Verb::Read, self.theirs.probe));
            self.post(Operation { span, remote, is_inline: false }, Work::Deed(piece), true);
        }
    }

    /// Whether a last read has completed, which it does after everything before it.
    pub fn take_leave(&mut self, adapter: &Adapter) -> bool {
        if !std::mem::replace(&mut self.is_leaving, true) {
            self.probe(adapter, 1);
        }
        self.tokens.is_empty()
    }

    pub fn probe_len(&self) -> u32 {
        self.ours.probe_len.min(self.theirs.probe_len)
    }

    #[inline]
    pub fn try_send(&mut self, adapter: &mut Adapter, header: Header, payload: &Payload<'_>) -> bool {
        let (Some(&buffer), true) = (adapter.free.last(), self.credits > 0 && self.has_room()) else {
            return false;
        };
        let start = std::ptr::with_exposed_provenance_mut(buffer.address);
        // SAFETY: a free buffer is the adapter's own memory, which no request holds.
        let bytes = unsafe { std::slice::from_raw_parts_mut(start, buffer.len as usize) };
        let (prefix, body) = bytes[..Prefix::LEN + payload.len()].split_at_mut(Prefix::LEN);
        let credits = std::mem::take(&mut self.owed);
        prefix.copy_from_slice(bytemuck::bytes_of(&Prefix { header: [header.0, header.1], credits }));
        payload.copy_to(body);
        self.credits -= 1;
        let span = Span { len: (Prefix::LEN + body.len()) as u32, ..buffer };
        let is_inline = span.len as usize <= self.pair.max_inline;
        let work = Work::Send { len: body.len(), buffer: adapter.free.pop_if(|_| !is_inline) };
        let wants_buffer_back = !is_inline && adapter.is_short_of_buffers();
        self.post(Operation { span, remote: None, is_inline }, work, wants_buffer_back);
        true
    }

    /// Gives `deliver` the packet that a receive has brought, if any, and lends the buffer to the device again.
    /// Returns `None` if the receive was not this link's, or has failed.
    #[inline]
    pub fn receive(
        &mut self,
        adapter: &Adapter,
        completion: Completion,
        deliver: impl FnOnce(Header, &[u8]) -> Flow,
    ) -> Option<Flow> {
        let buffer = adapter.buffer(completion.id, self.inbox.as_ref())?;
        let start = std::ptr::with_exposed_provenance(buffer.address);
        // SAFETY: the completion gave the buffer back, and its block lives as long as the link.
        let bytes = unsafe { std::slice::from_raw_parts(start, completion.len.min(buffer.len) as usize) };
        let flow = match (completion.failure(), Prefix::decode(bytes)) {
            (None, Some((Prefix { header: [first, second], credits }, payload))) => {
                self.owed += 1;
                self.earn(credits);
                Ok(deliver(Header(first, second), payload))
            }
            (None, None) if bytes.is_empty() => {
                self.earn(self.theirs.window / 2);
                Ok(Flow::Continue)
            }
            (cause, _) => Err(cause.unwrap_or_else(|| "the frame is malformed".into())),
        };
        // A queue pair that has failed would only give its own buffer straight back.
        let pair = flow.is_ok().then_some(&self.pair);
        // SAFETY: as in `stock`.
        let lent = unsafe { adapter.queues.post_receive(pair, completion.id, buffer) };
        let flow = flow.and_then(|flow| lent.map(|()| flow).map_err(|error| error.to_string()));
        match &flow {
            Ok(_) => self.advance(),
            Err(cause) => _ = self.failure.get_or_insert(format!("a receive failed: {cause}")),
        }
        flow.ok()
    }

    fn earn(&mut self, credits: u32) {
        self.credits = self.credits.saturating_add(credits).min(self.theirs.window);
    }

    /// Starts a read into registered memory.
    pub fn fetch(&mut self, order: Order, token: Option<u32>) {
        self.fetches.push(order);
        self.tokens.push_back(token);
        self.advance();
    }

    /// Retires the requests up to the one that `completion` ends. Returns the token of a fetch
    /// that it ends; there is at most one, because every read is signalled.
    pub fn complete(&mut self, adapter: &mut Adapter, completion: Completion) -> Option<u32> {
        let place = completion.id.wrapping_sub(self.retired) as usize;
        let work = self.posted.get(place).filter(|_| self.failure.is_none())?;
        if let Some(cause) = completion.failure() {
            self.failure = Some(format!("{work} failed: {cause}"));
            return None;
        }
        self.retired = completion.id + 1;
        let fetched = self.fetches.ended;
        for work in self.posted.drain(..=place) {
            match work {
                Work::Send { buffer, .. } => adapter.free.extend(buffer),
                Work::Fetch(piece) => self.fetches.retire(piece, &mut adapter.bounces),
                Work::Deed(piece) => self.deeds.retire(piece, &mut adapter.bounces),
            }
        }
        self.advance();
        if self.fetches.ended > fetched { self.tokens.pop_front()? } else { None }
    }

    /// Posts the credit frames and the reads that are due, as far as there is room.
    #[inline]
    fn advance(&mut self) {
        while self.owed >= self.ours.window / 2 && self.has_room() {
            self.owed -= self.ours.window / 2;
            self.post(Operation::default(), Work::Send { len: 0, buffer: None }, false);
        }
        // A fetch has a registration, and so needs no bounce buffers.
        while self.fetches.is_busy()
            && self.has_room()
            && let Some((operation, piece)) = self.fetches.next(&mut Vec::new())
        {
            self.post(operation, Work::Fetch(piece), true);
        }
    }

    fn has_room(&self) -> bool {
        self.posted.len() < self.pair.depth && self.failure.is_none()
    }

    #[inline]
    fn post(&mut self, operation: Operation, work: Work, wants_completion: bool) {
        self.unsignalled += 1;
        let signalled = wants_completion || self.unsignalled >= SIGNAL_EVERY.min(self.pair.depth);
        if signalled {
            self.unsignalled = 0;
        }
        // SAFETY: `work` holds the memory, and stays in `posted` until it completes or the pair is dropped.
        let result = unsafe { self.pair.post(self.retired + self.posted.len() as u64, operation, signalled) };
        if let Err(error) = result {
            self.failure = Some(format!("{work} failed: {error}"));
        }
        self.posted.push_back(work);
    }
}
