//! What the engine asks of a transport: to move packets to a peer, reliably and in order.
//!
//! A transport knows nothing of tags or communicators, and names peers by their rank in the job.
//! It needs only [`name`](Transport::name), [`limits`](Transport::limits),
//! [`try_send`](Transport::try_send) and [`poll`](Transport::poll). The rest makes it faster: the
//! engine streams packets wherever a transport declines to move a region in bulk.

mod alarm;
mod job;
pub mod remote;
mod view;

use std::os::fd::RawFd;
use std::ptr::NonNull;

pub use alarm::Alarm;
pub use job::{Directory, Job};
pub use view::View;

use crate::Error;
pub use crate::payload::Payload;

/// Sixteen bytes that travel with every packet and mean something only to the engine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Header(pub u64, pub u64);

/// How a peer finds an offered region. It means something only to the transport that made it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Offer(pub [u64; 3]);

/// What a peer may do with an offered region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Read it, by [`Transport::view`] or [`Transport::fetch`].
    Read,
    /// Write it, by [`Transport::view`]. A transport without views declines.
    Write,
}

/// Whether a packet may wait for company.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// Send it, and all that is held before it, at once.
    Now,
    /// More follows: it may be held until an urgent packet for this peer, or the next poll.
    Soon,
}

/// Whether a poll should go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Deliver what else has arrived.
    Continue,
    /// The engine has what it waited for; the rest is best left for the next poll. Only a hint.
    Stop,
}

/// The sizes, in bytes, at which the engine changes how it uses a transport.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The longest payload of a packet: a multiple of 64.
    pub packet: usize,
    /// The longest message that is sent, in one packet or several, before its receive is posted.
    pub eager: usize,
    /// The shortest message worth a call of [`Transport::offer`].
    pub offer_from: usize,
    /// Whether the receiver can work on one packet while the sender writes the next, at so little
    /// cost per packet that a message of one long packet is worth cutting in two.
    pub pipelined: bool,
    /// Whether a packet is so dear that a burst of non-blocking sends should be [`Urgency::Soon`].
    pub coalesce: bool,
    /// Whether a [knock](Transport::knock) is so cheap that a receiver should wake a sender that is away.
    pub knocks: bool,
}

impl Limits {
    /// Limits for a transport that makes no offers. `packet` is rounded down to a multiple of 64.
    ///
    /// # Panics
    /// If `packet` is below 64.
    pub const fn new(packet: usize, eager: usize) -> Self {
        assert!(packet >= 64, "a packet must hold at least 64 bytes");
        Self {
            packet: packet / 64 * 64,
            eager,
            offer_from: usize::MAX,
            pipelined: false,
            coalesce: false,
            knocks: false,
        }
    }
}

/// A transport's answer when the rank wants to sleep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wake {
    /// There may be work already: poll again.
    Now,
    /// This descriptor turns readable when a packet arrives, a fetch ends, or a peer that was full
    /// has room. The transport is polled at least every 100 ms regardless, which can drive timers.
    Readable(RawFd),
    /// Likewise, but what happens in the first moment may be missed: the rank only naps, and arms again.
    Shortly(RawFd),
    /// Nothing happens here unless this rank causes it.
    Never,
    /// The transport cannot tell; the rank takes short naps.
    Unknown,
}

/// Where a transport puts what it finds in a poll.
pub trait Sink {
    /// The next packet from `peer`.
    fn deliver(&mut self, peer: usize, header: Header, payload: &[u8]) -> Flow;

    /// Where the `len` payload bytes of the next packet from `peer` belong, if that is known. A
    /// transport may ask, to save a copy. Given a place, it writes the bytes there, over as many
    /// polls as it takes, and calls [`landed`](Sink::landed) instead of [`deliver`](Sink::deliver).
    /// The place is valid until then, or until the peer is [`lost`](Sink::lost).
    fn landing(&mut self, peer: usize, header: Header, len: usize) -> Option<NonNull<u8>>;

    /// The payload is in the place that [`landing`](Sink::landing) gave.
    fn landed(&mut self, peer: usize, header: Header, len: usize) -> Flow;

    /// The [`Transport::fetch`] with this token has ended. If it failed, the engine has the bytes
    /// sent in packets instead.
    fn fetched(&mut self, _token: u32, _succeeded: bool) {}

    /// Nothing more will come from `peer` or reach it, and no fetch from it still writes. The error
    /// names both ends and the cause. Reported once; the transport itself prints nothing.
    fn lost(&mut self, peer: usize, error: Error);

    /// `peer` has limits of its own, in place of [`Transport::limits`]. Say so before the first
    /// packet for it is taken.
    fn set_limits(&mut self, _peer: usize, _limits: Limits) {}
}

/// Moves bytes between this rank and some of its peers. No method blocks on a peer.
pub trait Transport: Send {
    /// What carries the traffic with `peer`, such as `"tcp"`.
    fn name(&self, peer: usize) -> &'static str;

    /// Asked once, at the start.
    fn limits(&self) -> Limits;

    /// Takes a whole packet and returns true, after which the payload is not read again; or takes
    /// nothing and returns false, because the peer is full, still connecting or lost. A packet that
    /// was taken must leave without further sends, though it may need further polls.
    fn try_send(&mut self, peer: usize, header: Header, payload: &Payload<'_>, urgency: Urgency) -> bool;

    /// Sends what is held, and hands a bounded amount of what has arrived to `sink`. Returns whether
    /// anything moved.
    fn poll(&mut self, sink: &mut dyn Sink) -> bool;

    /// The packet from `peer` that the next poll would deliver first, if it can be read where it is.
    /// It stays there. With `may_spin`, the transport may wait a microsecond or two for one.
    fn peek(&mut self, _peer: usize, _may_spin: bool) -> Option<(Header, &[u8])> {
        None
    }

    /// Drops the packet that [`peek`](Transport::peek) has just given.
    fn skip(&mut self, _peer: usize) {}

    /// If it [coalesces](Limits::coalesce): whether the `nth` non-blocking packet to `peer` since the
    /// last poll is to be [`Urgency::Soon`]. `last` is that number for the packet before it.
    fn holds(&mut self, _peer: usize, nth: u32, _last: u32) -> bool {
        nth > 4
    }

    /// Whether every packet that was taken for `peer` will arrive even if this rank never polls
    /// again. The engine polls until this holds before it reports a send complete, so that a rank
    /// which sends and then computes does not starve its peer.
    fn is_flushed(&self, _peer: usize) -> bool {
        true
    }

    /// Sends what is held for `peer` now, as far as there is room, and not at the next poll.
    fn flush(&mut self, _peer: usize) {}

    /// Opens `region` to `peer`, or declines.
    ///
    /// # Safety
    /// The region stays valid for `access` until the offer is withdrawn.
    unsafe fn offer(&mut self, _peer: usize, _region: NonNull<[u8]>, _access: Access) -> Option<Offer> {
        None
    }

    /// Closes a region that this rank offered.
    fn withdraw(&mut self, _offer: Offer) {}

    /// The address in this process of the first `len` bytes that `peer` offered, if they can be
    /// reached with plain loads and stores. It is valid until the peer withdraws the offer.
    fn view(&mut self, _peer: usize, _offer: Offer, _len: usize) -> Option<View> {
        None
    }

    /// Starts to fill `into` from the start of what `peer` offered and returns true, or declines.
    /// A later poll reports the end to [`Sink::fetched`], with `token`.
    ///
    /// # Safety
    /// `into` stays valid for writes until then, or until the peer is lost.
    unsafe fn fetch(&mut self, _peer: usize, _offer: Offer, _into: NonNull<[u8]>, _token: u32) -> bool {
        false
    }

    /// Its one-sided part, if it has one.
    #[doc(hidden)]
    fn remote(&mut self) -> Option<&mut dyn remote::Remote> {
        None
    }

    /// Memory, aligned to 64 bytes, that this transport moves faster than any other.
    fn allocate(&mut self, _len: usize) -> Option<View> {
        None
    }

    /// Takes back what [`allocate`](Transport::allocate) gave, or returns false if it is not that.
    ///
    /// # Safety
    /// Nothing uses the memory any more.
    unsafe fn deallocate(&mut self, _start: NonNull<u8>) -> bool {
        false
    }

    /// Prepares for the rank to sleep. [`disarm`](Transport::disarm) follows, whatever the answer.
    /// Other threads may send and poll in between.
    fn arm(&mut self) -> Wake {
        Wake::Unknown
    }

    /// The rank is awake again.
    fn disarm(&mut self) {}

    /// Has `peer` poll soon, even if it is outside MPI with nothing under way. The engine knocks
    /// only for an answer that is overdue, and does not rely on one knock, so a knock may be lost.
    fn knock(&mut self, _peer: usize) {}

    /// Forgets the knocks so far, and gives the descriptor that the next one makes readable. It is
    /// always the same one, and packets leave it alone.
    fn door(&mut self) -> Option<RawFd> {
        None
    }

    /// The transport's own counters, for `SHRIMPI_STATS`.
    fn counters(&self) -> Vec<(&'static str, u64)> {
        Vec::new()
    }
}
