//! The one transport that the engine sees for the processes of all other jobs. It numbers the seats
//! of each [`Bridge`] as the engine does, and moves packets only: it makes no offers.

use std::collections::BTreeMap;
use std::net::TcpStream;
use std::os::fd::RawFd;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use shrimpi_core::engine::readdress;
use shrimpi_core::transport::{Alarm, Flow, Header, Limits, Payload, Sink, Transport, Urgency, Wake};
use shrimpi_core::{Error, error, lock};

use super::Stamp;

/// The leaders' streams are looked at once in so many polls, and after each sleep.
const POLLS_PER_LOOK: u32 = 4096;

/// The transports between two groups that have met. They take the members for the ranks of one job.
pub struct Bridge {
    pub transports: Vec<Box<dyn Transport>>,
    /// By seat, the engine's number.
    pub peers: Vec<usize>,
    /// The guests that it carries, each with its transport and its seat.
    pub carried: BTreeMap<usize, (usize, usize)>,
    /// At a leader. Its end shows that the other job is over, even to ranks that never connected.
    pub stream: Option<TcpStream>,
}

pub struct Bridges {
    pub all: BTreeMap<Stamp, Bridge>,
    /// For what the transports wake a sleeper by, and for their doors. Bridges close, so no member is remembered.
    alarm: Alarm,
    doors: Alarm,
    polls: u32,
}

/// Clones are the same transport. Lock the engine first.
#[derive(Clone)]
pub struct Guests(Arc<Mutex<Bridges>>);

impl Guests {
    pub fn new() -> shrimpi_core::Result<Self> {
        let (alarm, doors) = (Alarm::new()?, Alarm::new()?);
        Ok(Self(Arc::new(Bridges { all: BTreeMap::new(), alarm, doors, polls: 0 }.into())))
    }

    pub fn bridges(&self) -> MutexGuard<'_, Bridges> {
        lock(&self.0)
    }

    fn at<T>(&self, guest: usize, act: impl FnOnce(&mut dyn Transport, usize) -> T) -> Option<T> {
        let mut bridges = self.bridges();
        let bridge = bridges.all.values_mut().find(|bridge| bridge.carried.contains_key(&guest))?;
        let (transport, seat) = bridge.carried[&guest];
        Some(act(&mut **bridge.transports.get_mut(transport)?, seat))
    }
}

impl Bridge {
    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        let sink = &mut Renumbered { peers: &self.peers, carried: &self.carried, sink };
        self.transports.iter_mut().fold(false, |moved, transport| transport.poll(sink) | moved)
    }

    /// Gives its guests up if the other job is over.
    fn look(&mut self, sink: &mut dyn Sink) -> bool {
        let now = Some(&Timespec::default());
        if self.stream.take_if(|it| poll(&mut [PollFd::new(it, PollFlags::RDHUP)], now) == Ok(1)).is_none() {
            return false;
        }
        while self.poll(sink) {}
        self.transports.clear();
        let error = error!(ProcAborted, "the other job has ended, or its host is cut off; see its output");
        self.carried.keys().for_each(|&guest| sink.lost(guest, error.clone()));
        true
    }
}

impl Transport for Guests {
    fn name(&self, guest: usize) -> &'static str {
        self.at(guest, |transport, seat| transport.name(seat)).unwrap_or("none")
    }

    /// Each guest is admitted with limits of its own.
    fn limits(&self) -> Limits {
        Limits::new(64, 0)
    }

    fn try_send(&mut self, guest: usize, header: Header, payload: &Payload<'_>, urgency: Urgency) -> bool {
        self.at(guest, |transport, seat| transport.try_send(seat, header, payload, urgency)) == Some(true)
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        let Bridges { all, polls, .. } = &mut *self.bridges();
        let looks = std::mem::replace(polls, (*polls + 1) % POLLS_PER_LOOK) == 0;
        all.values_mut().fold(false, |moved, bridge| bridge.poll(sink) | (looks && bridge.look(sink)) | moved)
    }

    fn holds(&mut self, guest: usize, nth: u32, last: u32) -> bool {
        self.at(guest, |transport, seat| transport.holds(seat, nth, last)) == Some(true)
    }

    fn is_flushed(&self, guest: usize) -> bool {
        self.at(guest, |transport, seat| transport.is_flushed(seat)) != Some(false)
    }

    fn flush(&mut self, guest: usize) {
        self.at(guest, |transport, seat| transport.flush(seat));
    }

    fn arm(&mut self) -> Wake {
        let Bridges { all, alarm, .. } = &mut *self.bridges();
        let transports = all.values_mut().flat_map(|bridge| &mut bridge.transports);
        alarm.members.clear();
        alarm.join(&Vec::from_iter(transports.map(|transport| transport.arm())))
    }

    fn disarm(&mut self) {
        let Bridges { all, polls, .. } = &mut *self.bridges();
        all.values_mut().flat_map(|bridge| &mut bridge.transports).for_each(|transport| transport.disarm());
        *polls = 0;
    }

    fn knock(&mut self, guest: usize) {
        self.at(guest, |transport, seat| transport.knock(seat));
    }

    fn door(&mut self) -> Option<RawFd> {
        let Bridges { all, doors, .. } = &mut *self.bridges();
        let transports = all.values_mut().flat_map(|bridge| &mut bridge.transports);
        doors.members.clear();
        transports.filter_map(|transport| transport.door()).for_each(|door| _ = doors.watch(door));
        Some(doors.fd())
    }
}

/// A guest may speak by any bridge: two threads that met it at once may have chosen otherwise than it has.
struct Renumbered<'a> {
    peers: &'a [usize],
    carried: &'a BTreeMap<usize, (usize, usize)>,
    sink: &'a mut dyn Sink,
}

impl Sink for Renumbered<'_> {
    fn deliver(&mut self, seat: usize, header: Header, payload: &[u8]) -> Flow {
        self.sink.deliver(self.peers[seat], readdress(header, self.peers[seat]), payload)
    }

    fn landing(&mut self, seat: usize, header: Header, len: usize) -> Option<NonNull<u8>> {
        let guest = Some(self.peers[seat]).filter(|guest| self.carried.contains_key(guest))?;
        self.sink.landing(guest, readdress(header, guest), len)
    }

    fn landed(&mut self, seat: usize, header: Header, len: usize) -> Flow {
        self.sink.landed(self.peers[seat], header, len)
    }

    fn lost(&mut self, seat: usize, error: Error) {
        if self.carried.contains_key(&self.peers[seat]) {
            let text = "a process of another job is lost; counting the ranks of both groups as one job,";
            self.sink.lost(self.peers[seat], Error::new(error.class(), format_args!("{text} {error}")));
        }
    }
}
