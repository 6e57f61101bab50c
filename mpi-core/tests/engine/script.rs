//! Plays any bytes as a script for rank 0 of three: its own calls, among arbitrary packets from the
//! other two. The fuzz target `engine` plays these too.
//!
//! Whatever arrives, the engine must not panic, touch a byte beside a buffer or in one that it has
//! given back, or leave a request incomplete once both peers are lost.

use std::collections::VecDeque;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use shrimpi_core::transport::{Access, Header, Limits, Offer, Payload, Sink, Transport, Urgency, View};
use shrimpi_core::{Buffer, Comm, Request, Runtime, SendMode, Setup, error};

/// What a byte of the script can stand for: ids, offsets, lengths, and those with flags.
const NUMBERS: [u64; 16] =
    [0, 1, 2, 3, 40, 64, 65, 128, 192, 256, 1024, 1 << 20, 1 << 32 | 1, 3 << 32 | 1, u64::MAX - 63, u64::MAX];
/// The kinds of packet: eager, more, data, begin, failure, announce, clear, wrote, done, cancel,
/// dropped, credit and label.
const KINDS: [u8; 13] = [0, 1, 24, 2, 3, 8, 26, 25, 27, 4, 28, 5, 6];
/// The longest buffer, and the length of the guards on either side of one.
const LONGEST: usize = 1024;
const GUARD: u8 = 0xcc;
const OUTGOING: u8 = 0x55;
const INCOMING: u8 = 0x77;

enum Event {
    /// If it `lands`, its payload comes later.
    Packet {
        peer: usize,
        header: Header,
        payload: Vec<u8>,
        lands: bool,
    },
    Landed {
        peer: usize,
    },
    Fetched {
        succeeded: bool,
    },
    Lost {
        peer: usize,
    },
}

/// What the script tells the transport.
#[derive(Default)]
struct Orders {
    events: VecDeque<Event>,
    is_full: bool,
    holds: bool,
}

#[derive(Default)]
struct Wire {
    orders: Arc<Mutex<Orders>>,
    landings: [Option<(Header, NonNull<[u8]>)>; 3],
    fetches: Vec<(usize, u32, NonNull<[u8]>)>,
    lost: [bool; 3],
    /// What views show.
    window: Vec<u8>,
}

// SAFETY: the places belong to the engine, which moves with its transports.
unsafe impl Send for Wire {}

fn fill(place: NonNull<[u8]>) {
    // SAFETY: the engine keeps it for the transport until it hears of the end, or of the peer's loss.
    unsafe { place.cast::<u8>().write_bytes(INCOMING, place.len()) }
}

impl Wire {
    fn finish_landing(&mut self, peer: usize, sink: &mut dyn Sink) {
        if let Some((header, place)) = self.landings[peer].take() {
            fill(place);
            sink.landed(peer, header, place.len());
        }
    }

    fn happen(&mut self, event: Event, sink: &mut dyn Sink) {
        match event {
            Event::Packet { peer, .. } | Event::Lost { peer } if self.lost[peer] => {}
            Event::Packet { peer, header, payload, lands } => {
                self.finish_landing(peer, sink);
                let len = payload.len();
                match (lands && len > 0).then(|| sink.landing(peer, header, len)).flatten() {
                    Some(start) => {
                        self.landings[peer] = Some((header, NonNull::slice_from_raw_parts(start, len)))
                    }
                    None => drop(sink.deliver(peer, header, &payload)),
                }
            }
            Event::Landed { peer } => self.finish_landing(peer, sink),
            Event::Fetched { succeeded } => {
                if let Some((_, token, place)) = self.fetches.pop() {
                    fill(place);
                    sink.fetched(token, succeeded);
                }
            }
            Event::Lost { peer } => {
                (self.lost[peer], self.landings[peer]) = (true, None);
                self.fetches.retain(|fetch| fetch.0 != peer);
                sink.lost(peer, error!(ProcAborted, "rank {peer} has ended"));
            }
        }
    }
}

impl Transport for Wire {
    fn name(&self, _: usize) -> &'static str {
        "script"
    }

    fn limits(&self) -> Limits {
        let mut limits = Limits::new(64, 192);
        limits.offer_from = 192;
        limits
    }

    fn try_send(&mut self, peer: usize, header: Header, payload: &Payload<'_>, _: Urgency) -> bool {
        let is_message = KINDS[..3].contains(&((header.1 >> 56) as u8));
        assert!(!is_message || payload.as_slice().unwrap().iter().all(|&byte| byte == OUTGOING));
        !self.lost[peer] && !self.orders.lock().unwrap().is_full
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        let events = std::mem::take(&mut self.orders.lock().unwrap().events);
        events.into_iter().map(|event| self.happen(event, sink)).count() > 0
    }

    fn is_flushed(&self, _: usize) -> bool {
        !self.orders.lock().unwrap().holds
    }

    unsafe fn offer(&mut self, _: usize, _: NonNull<[u8]>, _: Access) -> Option<Offer> {
        Some(Offer::default())
    }

    fn view(&mut self, _: usize, offer: Offer, len: usize) -> Option<View> {
        let start = NonNull::new(self.window.as_mut_ptr()).filter(|_| offer.0[0] == 1 && len <= LONGEST)?;
        // SAFETY: the window is that long, and lives as long as the engine.
        Some(unsafe { View::new(start) })
    }

    unsafe fn fetch(&mut self, peer: usize, offer: Offer, into: NonNull<[u8]>, token: u32) -> bool {
        let starts = offer.0[0] == 2 && !self.lost[peer];
        self.fetches.extend(starts.then_some((peer, token, into)));
        starts
    }
}

/// A buffer between two guards, and the request that has it.
struct Transfer {
    memory: Vec<u8>,
    len: usize,
    request: Option<Request>,
    /// The request was given up, so the buffer is the engine's to the end.
    is_released: bool,
}

impl Transfer {
    fn start(len: usize, byte: u8, start: impl FnOnce(Buffer) -> Option<Request>) -> Self {
        let mut memory = [&[GUARD; LONGEST][..], &vec![byte; len], &[GUARD; LONGEST]].concat();
        // SAFETY: the memory outlives the engine, and is left alone until the request is taken.
        let request = start(unsafe { Buffer::bytes(memory.as_mut_ptr().add(LONGEST), len) });
        let mut transfer = Self { memory, len, request, is_released: false };
        if request.is_none() {
            transfer.take_back();
        }
        transfer
    }

    fn take_back(&mut self) {
        self.memory[LONGEST..][..self.len].fill(GUARD);
        self.request = None;
    }

    fn test(&mut self, runtime: &Runtime) {
        if let Some(status) = self.request.and_then(|request| runtime.lock().requests.take(request)) {
            assert!(status.len <= self.len);
            self.take_back();
        }
    }
}

/// Plays `script`. A step is eight bytes: what to do, a peer and flags, and six numbers.
pub fn play(script: &[u8]) {
    let mut transfers: Vec<Transfer> = Vec::new();
    let wire = Wire { window: vec![INCOMING; LONGEST], ..Wire::default() };
    let orders = Arc::clone(&wire.orders);
    let happen = |event| orders.lock().unwrap().events.push_back(event);
    let mut setup = Setup::new(0, 3, vec![Box::new(wire)]);
    setup.early_bytes = 6 * LONGEST;
    let runtime = Runtime::new(setup);
    let world = Comm::world(&runtime);
    let context = world.address(0, 0).unwrap().1.context;

    for &[what, flags, ref numbers @ ..] in script.as_chunks::<8>().0 {
        let [a, b, c, d, e, f] = numbers.map(|byte| NUMBERS[usize::from(byte) % NUMBERS.len()]);
        let (peer, flag) = (1 + usize::from(flags & 1), |bit: u8| flags >> bit & 1 != 0);
        let (len, tag) = (a.min(LONGEST as u64) as usize, b as i32 & 1);
        let (from, wanted) = (flag(1).then_some(peer), flag(2).then_some(tag));
        match what % 32 {
            step @ 0..=12 => {
                let kind = KINDS[usize::from(step)] | if step == 5 { flags >> 3 & 7 } else { 0 };
                // The first word is a context or an id; the second ends in a tag, an offset or a length.
                let (first, source) = if flag(1) { (c, 0) } else { (context, peer as u64) };
                let header = Header(first, u64::from(kind) << 56 | source << 32 | b & 0xffff_ffff);
                let mut payload = [d, e, f, 0, 0].map(u64::to_ne_bytes).concat();
                payload.resize(len, INCOMING);
                happen(Event::Packet { peer, header, payload, lands: flag(2) });
            }
            13 => happen(Event::Landed { peer }),
            14 => happen(Event::Fetched { succeeded: flag(1) }),
            15 if flag(1) => happen(Event::Lost { peer }),
            15 => {
                let mut orders = orders.lock().unwrap();
                (orders.is_full, orders.holds) = (flag(2), flag(3));
            }
            16..=18 => transfers.push(Transfer::start(len, 0, |room| world.irecv(room, from, wanted).ok())),
            19 => transfers.push(Transfer::start(len, 0, |room| {
                let message = world.improbe(from, wanted).ok()??;
                Some(runtime.receive_message(message, room))
            })),
            mode @ 20..=22 => {
                let mode =
                    [SendMode::Standard, SendMode::Blocking, SendMode::Synchronous][mode as usize - 20];
                transfers
                    .push(Transfer::start(len, OUTGOING, |data| world.isend(&data, peer, tag, mode).ok()));
            }
            23 => {
                let mut open = transfers.iter_mut().rev().filter_map(|it| Some((it.request?, it)));
                let Some((request, transfer)) = open.nth(len) else { continue };
                if flag(1) {
                    runtime.lock().requests.release(request);
                    (transfer.request, transfer.is_released) = (None, true);
                } else {
                    runtime.lock().cancel(request);
                }
            }
            _ => {
                runtime.try_once(|_| Some(()));
                transfers.iter_mut().for_each(|transfer| transfer.test(&runtime));
            }
        }
    }
    [1, 2].into_iter().for_each(|peer| happen(Event::Lost { peer }));
    runtime.try_once(|_| Some(()));
    for transfer in &mut transfers {
        transfer.test(&runtime);
        if transfer.is_released {
            transfer.take_back();
        }
        assert!(transfer.request.is_none(), "a request has outlived its peer");
        assert!(transfer.memory == [GUARD; 3 * LONGEST][..transfer.memory.len()], "a stray write");
    }
}
