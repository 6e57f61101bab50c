//! An established connection: frames out, frames in.

use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendAncillaryBuffer, SendFlags};
use shrimpi_core::transport::{Flow, Header, Payload, Sink, Urgency};
use socket2::{MaybeUninitSlice, SockRef};

use crate::frame::{self, Decoder, HEAD};
use crate::{Loss, socket};

/// Up to this size, copying a payload behind its head is cheaper than a gathering write.
const COPIED: usize = 4 << 10;
/// Up to this size, copying a payload that may wait is cheaper than a system call of its own.
const COPIED_TO_WAIT: usize = 16 << 10;
/// Held frames leave when they come to about one full segment of the loopback interface.
const HELD: usize = 60 << 10;
/// The most reads from one peer in one poll.
const READS: usize = 16;

/// What the links of a rank have done.
#[derive(Default)]
pub(crate) struct Counters {
    pub writes: u64,
    /// Bytes of direct writes that the socket refused, and that were copied.
    pub tail_bytes: u64,
}

pub(crate) struct Link {
    pub socket: OwnedFd,
    decoder: Decoder,
    /// Frames that were taken; from `sent` on, the socket has yet to take them.
    outbox: Vec<u8>,
    sent: usize,
    /// The socket refused bytes. Nothing is written until epoll reports room, which it does only
    /// when there is plenty: so few packets are cut short and copied.
    pub is_full: bool,
    /// There was no memory for bytes that had to be held. The link stays full until it is given up.
    pub is_starved: bool,
    /// A write failed. What the peer sent before is still read, and then the link is broken.
    write_error: Option<Errno>,
    /// What epoll watches for; empty when the socket is not in the set.
    watched: EventFlags,
    /// The kernel's count of segments received, and when it last changed.
    heard: (Option<u32>, Duration),
}

impl Link {
    pub fn new(peer: usize, socket: OwnedFd, now: Duration) -> Self {
        Self {
            socket,
            decoder: Decoder::new(peer),
            outbox: Vec::new(),
            sent: 0,
            is_full: false,
            is_starved: false,
            write_error: None,
            watched: EventFlags::empty(),
            heard: (None, now),
        }
    }

    /// Whether the link holds bytes, or waits for room.
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.is_full || self.holds_bytes()
    }

    #[inline]
    pub fn holds_bytes(&self) -> bool {
        !self.outbox.is_empty()
    }

    /// Takes the whole packet, or none of it.
    #[inline]
    pub fn send(
        &mut self,
        header: Header,
        payload: &Payload<'_>,
        urgency: Urgency,
        counters: &mut Counters,
    ) -> bool {
        if self.is_full || self.write_error.is_some() {
            return false;
        }
        let head = frame::head(header, payload.len());
        let copied = if urgency == Urgency::Soon { COPIED_TO_WAIT } else { COPIED };
        if let Some(bytes) = payload.as_slice().filter(|bytes| bytes.len() > copied) {
            return self.send_directly(&head, bytes, counters);
        }
        if !self.reserve(HEAD + payload.len()) {
            return false;
        }
        self.outbox.extend_from_slice(&head);
        payload.append_to(&mut self.outbox);
        if urgency == Urgency::Now || self.outbox.len() >= HELD {
            self.flush(counters);
        }
        true
    }

    #[inline]
    fn reserve(&mut self, len: usize) -> bool {
        let fits = self.outbox.try_reserve(len).is_ok();
        if !fits {
            (self.is_starved, self.is_full) = (true, true);
        }
        fits
    }

    /// Writes what is held and one more frame, straight from the caller's memory.
    fn send_directly(&mut self, head: &[u8], payload: &[u8], counters: &mut Counters) -> bool {
        let held = &self.outbox[self.sent..];
        let parts = [held, head, payload].map(IoSlice::new);
        let result =
            net::sendmsg(&self.socket, &parts, &mut SendAncillaryBuffer::default(), SendFlags::NOSIGNAL);
        let of_frame = self.wrote(result, counters);
        self.is_full = self.write_error.is_none() && of_frame < head.len() + payload.len();
        if of_frame > 0 && self.is_full && self.reserve(HEAD + payload.len() - of_frame) {
            self.outbox.extend_from_slice(&head[of_frame.min(HEAD)..]);
            self.outbox.extend_from_slice(&payload[of_frame.saturating_sub(HEAD)..]);
            counters.tail_bytes += self.outbox.len() as u64;
        }
        of_frame > 0
    }

    /// Writes what is held, as far as the socket takes it.
    #[inline]
    pub fn flush(&mut self, counters: &mut Counters) {
        if self.holds_bytes() {
            let result = socket::send(&self.socket, &self.outbox[self.sent..]);
            self.wrote(result, counters);
        }
        self.is_full = self.holds_bytes();
    }

    /// Drops from the outbox what a write took, and returns how much it took beyond that.
    #[inline]
    fn wrote(&mut self, result: Result<usize, Errno>, counters: &mut Counters) -> usize {
        counters.writes += 1;
        match result {
            Ok(count) => self.sent += count,
            Err(Errno::AGAIN | Errno::INTR | Errno::NOBUFS | Errno::NOMEM) => {}
            Err(errno) => {
                self.write_error = Some(errno);
                self.sent = self.outbox.len();
                // The error may be ours alone, such as a bad buffer: make the reads end too.
                let _ = net::shutdown(&self.socket, net::Shutdown::Both);
            }
        }
        let Some(beyond) = self.sent.checked_sub(self.outbox.len()) else { return 0 };
        self.outbox.clear();
        self.sent = 0;
        beyond
    }

    /// Reads what has come and hands it to `sink`. Returns `None` if nothing had.
    #[inline]
    pub fn receive(&mut self, staging: &mut [u8], sink: &mut dyn Sink) -> Result<Option<Flow>, Loss> {
        for reads in 0..READS {
            // Inside a long payload, read the rest into its place, and of the next frame only the head,
            // so that its payload can go to its own place too. Short frames would take a read each.
            let (result, direct, staged) = match self.decoder.room().filter(|room| room.len() > COPIED) {
                Some(room) => (read_both(&self.socket, room, &mut staging[..HEAD]), room.len(), HEAD),
                None => {
                    let result = net::recv(&self.socket, &mut *staging, RecvFlags::empty());
                    (result.map(|(count, _)| count), 0, staging.len())
                }
            };
            let count = match result {
                Ok(0) => return Err(self.write_error.map_or(Loss::Closed, Loss::Failed)),
                Ok(count) => count,
                Err(Errno::AGAIN | Errno::INTR) => return Ok((reads > 0).then_some(Flow::Continue)),
                Err(errno) => return Err(errno.into()),
            };
            // SAFETY: the kernel filled the room before it went on to `staging`.
            let first = unsafe { self.decoder.filled(count.min(direct), sink) };
            let rest = self.decoder.feed(&staging[..count.saturating_sub(direct)], sink)?;
            if first == Flow::Stop || rest == Flow::Stop {
                return Ok(Some(Flow::Stop));
            }
            if count < direct + staged {
                break;
            }
        }
        Ok(Some(Flow::Continue))
    }

    /// Has `epoll` watch for room if the socket is full, and for input if `input`.
    #[inline]
    pub fn watch(&mut self, epoll: &OwnedFd, input: bool) -> Result<(), Errno> {
        let mut wanted = EventFlags::empty();
        wanted.set(EventFlags::IN, input);
        wanted.set(EventFlags::OUT, self.is_full);
        let token = EventData::new_u64(self.decoder.peer as u64);
        match self.watched {
            before if before == wanted => {}
            before if before.is_empty() => epoll::add(epoll, &self.socket, token, wanted)?,
            _ if wanted.is_empty() => epoll::delete(epoll, &self.socket)?,
            _ => epoll::modify(epoll, &self.socket, token, wanted)?,
        }
        self.watched = wanted;
        Ok(())
    }

    /// For how long the peer's kernel has sent nothing. Also gives back memory that is not in use.
    pub fn inspect(&mut self, now: Duration) -> Duration {
        self.decoder.trim();
        if !self.holds_bytes() {
            self.outbox.shrink_to(COPIED);
        }
        let segments = socket::segments_in(&self.socket);
        if segments.is_none() || segments != self.heard.0 {
            self.heard = (segments, now);
        }
        now - self.heard.1
    }
}

/// Reads into `first`, which may be uninitialised, and then into `second`.
fn read_both(socket: &OwnedFd, first: &mut [MaybeUninit<u8>], second: &mut [u8]) -> Result<usize, Errno> {
    // SAFETY: the kernel only writes bytes there.
    let second = unsafe { &mut *(second as *mut [u8] as *mut [MaybeUninit<u8>]) };
    let read = SockRef::from(socket).recv_vectored(&mut [first, second].map(MaybeUninitSlice::new));
    read.map(|(count, _)| count).map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))
}
