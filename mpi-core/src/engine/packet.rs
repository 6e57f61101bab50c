//! What engines say to each other.
//!
//! ```text
//! eager, short    Eager ──────────────▶
//! eager, long     Begin, More, More… ─▶
//! rendezvous      Announce ───────────▶   the receive is posted, and then one of:
//!                 ◀─ Done                 the receiver took the bytes from the offer
//!                 ◀─ Clear; Data… ────▶   the sender streams them
//!                 ◀─ Clear, Done; Wrote ▶ each copies half, through shared memory
//! ```

use super::audit::Label;
use crate::context::Context;
use crate::transport::{Header, Offer};

/// What a receive selects messages by. As a pattern, its source and tag may be wildcards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Envelope {
    /// The communicator, and whether this is its collective traffic.
    pub context: u64,
    /// The sender's rank in the communicator.
    pub source: u32,
    /// Never negative in a message.
    pub tag: i32,
}

impl Envelope {
    /// The source that matches any.
    pub const ANY_SOURCE: u32 = u32::MAX;
    /// The tag that matches any.
    pub const ANY_TAG: i32 = -1;

    /// Whether this pattern selects `message`.
    #[inline(always)]
    pub fn accepts(&self, message: &Envelope) -> bool {
        (self.context ^ message.context) & !Context::STAMP == 0
            && (self.source == message.source || self.source == Self::ANY_SOURCE)
            && (self.tag == message.tag || self.tag == Self::ANY_TAG)
    }

    #[inline(always)]
    pub(super) fn header(&self, kind: u8) -> Header {
        let Header(context, rest) = header(kind, self.context, self.tag as u32);
        Header(context, rest | u64::from(self.source) << 32)
    }

    #[inline(always)]
    pub(super) fn of(header: Header) -> Self {
        let source = (header.1 >> 32) as u32 % MAX_RANKS as u32;
        Self { context: header.0, source, tag: header.1 as i32 & i32::MAX }
    }
}

/// The most ranks in a job: a header has 24 bits for the source.
pub const MAX_RANKS: usize = 1 << 24;

// The kinds of packet that carry a message's bytes, and so are never queued or decoded.
pub(super) const EAGER: u8 = 0;
pub(super) const MORE: u8 = 1;
pub(super) const DATA: u8 = 2;

const BEGIN: u8 = 3;
const FAILURE: u8 = 4;
const ANNOUNCE: u8 = 5;
const CLEAR: u8 = 6;
const WROTE: u8 = 7;
const DONE: u8 = 8;
const CANCEL: u8 = 9;
const CANCELLED: u8 = 10;
const CREDIT: u8 = 11;
const LABEL: u8 = 12;

/// A header of `kind`. For `MORE` and `DATA`, `word` is the offset; for `DATA`, `id` is the receive.
#[inline(always)]
pub(super) fn header(kind: u8, word: u64, id: u32) -> Header {
    Header(word, u64::from(kind) << 56 | u64::from(id))
}

#[inline(always)]
pub(super) fn kind(header: Header) -> u8 {
    (header.1 >> 56) as u8
}

/// A message whose bytes are still with its sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Announcement {
    pub len: usize,
    /// The sender's operation.
    pub send: u32,
    /// It was paid for as an eager message, so the receiver may take it before its receive is posted.
    pub prepaid: bool,
    /// The sender has nothing to do but wait, and can share the copying.
    pub idle: bool,
}

/// A packet that carries none of a message's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Control {
    /// An eager message follows in `MORE` packets.
    Begin {
        envelope: Envelope,
        len: usize,
    },
    /// Stands in for a message that its sender could not make; the receive fails.
    Failure {
        envelope: Envelope,
    },
    Announce {
        envelope: Envelope,
        message: Announcement,
        offer: Option<Offer>,
    },
    /// The sender is to deliver bytes `from..to`, into `offer` if it can. Unless `from` is 0, the
    /// receiver takes the rest itself, and says `Done`.
    Clear {
        send: u32,
        receive: u32,
        from: usize,
        to: usize,
        offer: Option<Offer>,
    },
    /// The sender has put `len` bytes into the receiver's offer.
    Wrote {
        receive: u32,
        len: usize,
    },
    /// The receiver needs nothing more from the sender's buffer.
    Done {
        send: u32,
    },
    /// The sender takes an announcement back, unless it has been matched.
    Cancel {
        send: u32,
    },
    Cancelled {
        send: u32,
    },
    /// The receiver has made room for so many more eager bytes.
    Credit {
        bytes: usize,
    },
    /// In a checked or traced job, what there is to know of the next message.
    Label(Label),
}

/// Two words and an offer: small enough for one shared-memory slot.
pub(super) type Words = [u64; 5];

impl Control {
    /// The header, the payload, and how many of the payload's words are used.
    #[inline]
    pub fn encode(&self) -> (Header, Words, usize) {
        let bare = |kind, word: usize, id| (header(kind, word as u64, id), [0; 5], 0);
        let full = |header, first: usize, second: u64, offer: Option<Offer>| {
            let [a, b, c] = offer.unwrap_or_default().0;
            (header, [first as u64, second, a, b, c], if offer.is_some() { 5 } else { 2 })
        };
        match *self {
            Self::Begin { envelope, len } => full(envelope.header(BEGIN), len, 0, None),
            Self::Failure { envelope } => (envelope.header(FAILURE), [0; 5], 0),
            Self::Announce { envelope, message, offer } => {
                let flags = u64::from(message.prepaid) << 32 | u64::from(message.idle) << 33;
                full(envelope.header(ANNOUNCE), message.len, u64::from(message.send) | flags, offer)
            }
            Self::Clear { send, receive, from, to, offer } => {
                full(header(CLEAR, receive.into(), send), from, to as u64, offer)
            }
            Self::Wrote { receive, len } => bare(WROTE, len, receive),
            Self::Done { send } => bare(DONE, 0, send),
            Self::Cancel { send } => bare(CANCEL, 0, send),
            Self::Cancelled { send } => bare(CANCELLED, 0, send),
            Self::Credit { bytes } => bare(CREDIT, bytes, 0),
            Self::Label(Label(words)) => (header(LABEL, 0, 0), words, words.len()),
        }
    }

    #[inline]
    pub fn decode(header: Header, payload: &[u8]) -> Option<Self> {
        let word = |at: usize| Some(u64::from_ne_bytes(*payload.get(at * 8..)?.first_chunk()?));
        let offer = || Some(Offer([word(2)?, word(3)?, word(4)?]));
        let (envelope, id) = (Envelope::of(header), header.1 as u32);
        Some(match kind(header) {
            BEGIN => Self::Begin { envelope, len: word(0)? as usize },
            FAILURE => Self::Failure { envelope },
            ANNOUNCE => {
                let (len, rest) = (word(0)? as usize, word(1)?);
                let (prepaid, idle) = (rest >> 32 & 1 != 0, rest >> 33 & 1 != 0);
                let message = Announcement { len, send: rest as u32, prepaid, idle };
                Self::Announce { envelope, message, offer: offer() }
            }
            CLEAR => {
                let (from, to) = (word(0)? as usize, word(1)? as usize);
                Self::Clear { send: id, receive: header.0 as u32, from, to, offer: offer() }
            }
            WROTE => Self::Wrote { receive: id, len: header.0 as usize },
            DONE => Self::Done { send: id },
            CANCEL => Self::Cancel { send: id },
            CANCELLED => Self::Cancelled { send: id },
            CREDIT => Self::Credit { bytes: header.0 as usize },
            LABEL => Self::Label(Label([word(0)?, word(1)?, word(2)?, word(3)?, word(4)?])),
            _ => return None,
        })
    }
}
