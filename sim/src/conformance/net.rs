//! Endpoints driven by one thread, with every packet checked on arrival.

use std::collections::VecDeque;
use std::ptr::NonNull;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::Coverage;
use shrimpi_core::datatype::{Basic, Datatype, Recipe, Unit};
use shrimpi_core::transport::{Flow, Header, Limits, Sink, Transport, Urgency};
use shrimpi_core::{Buffer, Error};

/// How long anything may take.
const PATIENCE: Duration = Duration::from_secs(60);
/// Bytes on each side of a landing place, which must stay as they are.
const FENCE: [u8; 33] = [0xa5; 33];
/// A payload starts at one of this many places in the random bytes.
const STARTS: usize = 4096;

/// A job's endpoints, with a record of what is on its way. It panics at any packet that is wrong,
/// out of order or unsent, which also makes it a base for a transport's own tests.
pub struct Net<T> {
    endpoints: Vec<T>,
    pub(super) inboxes: Vec<Inbox>,
    pub(super) coverage: Coverage,
    random: fastrand::Rng,
    scratch: Vec<u8>,
}

/// One rank's sink.
#[derive(Default)]
pub(super) struct Inbox {
    /// Starts each message.
    name: String,
    bytes: Rc<[u8]>,
    /// By sender.
    expected: Vec<VecDeque<(Header, usize)>>,
    places: Vec<Option<Vec<u8>>>,
    losses: VecDeque<(usize, Error)>,
    /// In the present poll.
    landings: usize,
    limits: Vec<Option<Limits>>,
    pub gives_places: bool,
    pub stops_polls: bool,
    pub fetched: Vec<(u32, bool)>,
}

impl<T: Transport> Net<T> {
    /// Takes the endpoints, by rank. `name` starts every message of failure.
    pub fn new(name: &str, endpoints: Vec<T>) -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        let mut bytes = vec![0; STARTS + endpoints[0].limits().packet];
        random.fill(&mut bytes);
        let bytes: Rc<[u8]> = bytes.into();
        let inbox = |rank| Inbox {
            name: format!("{name}: rank {rank}"),
            bytes: bytes.clone(),
            expected: vec![VecDeque::new(); endpoints.len()],
            places: vec![None; endpoints.len()],
            limits: vec![None; endpoints.len()],
            gives_places: true,
            ..Inbox::default()
        };
        let inboxes = (0..endpoints.len()).map(inbox).collect();
        Self { endpoints, inboxes, coverage: Coverage::default(), random, scratch: Vec::new() }
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.endpoints.len()
    }

    /// The transport of `rank`.
    pub fn endpoint(&mut self, rank: usize) -> &mut T {
        &mut self.endpoints[rank]
    }

    /// The longest payload.
    pub fn longest(&self) -> usize {
        self.endpoints[0].limits().packet
    }

    /// The limits that the transport of `rank` has given `peer` of its own.
    pub fn own_limits(&self, rank: usize, peer: usize) -> Option<Limits> {
        self.inboxes[rank].limits[peer]
    }

    /// Tries once to send a packet of `len` random bytes.
    pub fn try_send(&mut self, from: usize, to: usize, len: usize, urgency: Urgency) -> bool {
        let header = Header(self.random.u64(..), self.random.u64(..));
        self.scratch.clear();
        self.scratch.extend_from_slice(self.inboxes[to].payload(header, len));
        // Some payloads are scattered: their second half lies before their first.
        let cut = if self.random.u8(..4) == 0 { len / 2 } else { 0 };
        self.scratch.rotate_left(cut);
        let recipe = Recipe::Indexed {
            lengths: vec![cut, len - cut],
            displacements: vec![(len - cut) as isize, 0],
            unit: Unit::Bytes,
        };
        // SAFETY: the datatype covers just `scratch`, which is left alone during the call.
        let buffer = Datatype::new(recipe, vec![Basic::Byte.into()])
            .and_then(|it| unsafe { Buffer::new(self.scratch.as_ptr(), 1, &it) });
        let buffer = buffer.expect("two blocks of bytes make a datatype");
        let taken = self.endpoints[from].try_send(to, header, &buffer.payload(0, len), urgency);
        // Spoils the packet of a transport that reads the payload later.
        self.scratch.fill(0);
        self.inboxes[to].expected[from].extend(taken.then_some((header, len)));
        taken
    }

    /// Sends a packet, polling every rank for as long as it is refused.
    pub fn send(&mut self, from: usize, to: usize, len: usize, urgency: Urgency) {
        self.poll_until("a packet is taken", |net| net.try_send(from, to, len, urgency));
    }

    /// Sends without polling the receiver until the transport refuses, or has taken 64 MiB or 50,000
    /// packets. Returns whether it refused.
    pub fn fill(&mut self, from: usize, to: usize, len: usize) -> bool {
        (0..50_000.min((64 << 20) / len.max(1))).any(|_| {
            !self.try_send(from, to, len, Urgency::Now) && {
                self.poll(from);
                !self.try_send(from, to, len, Urgency::Now)
            }
        })
    }

    /// Polls `rank` once.
    pub fn poll(&mut self, rank: usize) -> bool {
        let moved = self.endpoints[rank].poll(&mut self.inboxes[rank]);
        self.coverage.landings += std::mem::take(&mut self.inboxes[rank].landings);
        moved
    }

    /// Has `rank` look at the next packet from `peer`, and take it if `takes`.
    pub(super) fn peek(&mut self, rank: usize, peer: usize, takes: bool) {
        let Some((header, payload)) = self.endpoints[rank].peek(peer, false) else { return };
        self.inboxes[rank].check_next(peer, header, payload.len());
        if takes {
            self.inboxes[rank].deliver(peer, header, payload);
            self.endpoints[rank].skip(peer);
            self.coverage.peeks += 1;
        }
    }

    /// How many packets were taken for `rank` and have yet to arrive.
    pub fn awaited(&self, rank: usize) -> usize {
        self.inboxes[rank].expected.iter().map(VecDeque::len).sum()
    }

    /// Takes the first report that `rank` has had of a lost peer. One that is left fails the next wait.
    pub fn take_loss(&mut self, rank: usize) -> Option<(usize, Error)> {
        self.inboxes[rank].losses.pop_front()
    }

    /// Calls `step` until it returns true, for a minute at most. `goal` says what that would mean.
    pub fn repeat_until(&mut self, goal: &str, mut step: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        while !step(self) {
            for Inbox { name, losses, .. } in &self.inboxes {
                assert!(losses.is_empty(), "{name} lost a peer: {losses:?}");
            }
            assert!(start.elapsed() < PATIENCE, "{} waited in vain until {goal}", self.inboxes[0].name);
            if start.elapsed() > Duration::from_millis(20) {
                std::thread::sleep(Duration::from_micros(100));
            }
        }
    }

    /// Polls every rank until `done`.
    pub fn poll_until(&mut self, goal: &str, mut done: impl FnMut(&mut Self) -> bool) {
        self.repeat_until(goal, |net| {
            done(net) || {
                (0..net.size()).for_each(|rank| _ = net.poll(rank));
                false
            }
        });
    }

    /// Polls every rank until all that was taken has arrived.
    pub fn settle(&mut self) {
        self.poll_until("every packet arrives", |net| (0..net.size()).all(|rank| net.awaited(rank) == 0));
    }

    pub(super) fn name(&self, rank: usize) -> &str {
        &self.inboxes[rank].name
    }
}

impl Inbox {
    fn payload(&self, header: Header, len: usize) -> &[u8] {
        &self.bytes[header.0 as usize % STARTS..][..len]
    }

    fn check_next(&self, peer: usize, header: Header, len: usize) {
        let (name, expected) = (&self.name, self.expected[peer].front());
        assert_eq!(Some(&(header, len)), expected, "{name} got the wrong packet from {peer}");
        assert!(self.places[peer].is_none(), "{name} got a packet from {peer} while one was landing");
    }
}

impl Sink for Inbox {
    fn deliver(&mut self, peer: usize, header: Header, payload: &[u8]) -> Flow {
        let len = payload.len();
        self.check_next(peer, header, len);
        assert!(payload == self.payload(header, len), "{} got {len} damaged bytes from {peer}", self.name);
        self.expected[peer].pop_front();
        if self.stops_polls { Flow::Stop } else { Flow::Continue }
    }

    fn landing(&mut self, peer: usize, header: Header, len: usize) -> Option<NonNull<u8>> {
        self.check_next(peer, header, len);
        self.places[peer] = self.gives_places.then(|| [&FENCE[..], &vec![0; len], &FENCE].concat());
        NonNull::new(self.places[peer].as_mut()?[FENCE.len()..].as_mut_ptr())
    }

    fn landed(&mut self, peer: usize, header: Header, len: usize) -> Flow {
        let name = &self.name;
        let place = self.places[peer].take().unwrap_or_else(|| panic!("{name} gave {peer} no place to land"));
        let payload = place.strip_prefix(&FENCE).and_then(|rest| rest.strip_suffix(&FENCE));
        let payload = payload.unwrap_or_else(|| panic!("{name} had bytes written beside a landing place"));
        assert_eq!(payload.len(), len, "{name} was told of a different length on landing");
        self.landings += 1;
        self.deliver(peer, header, payload)
    }

    fn fetched(&mut self, token: u32, succeeded: bool) {
        self.fetched.push((token, succeeded));
    }

    fn lost(&mut self, peer: usize, error: Error) {
        self.losses.push_back((peer, error));
    }

    fn set_limits(&mut self, peer: usize, limits: Limits) {
        self.limits[peer] = Some(limits);
    }
}
