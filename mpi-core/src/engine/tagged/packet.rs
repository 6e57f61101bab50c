//! The packets of tagged messages. Those that open a message have its envelope as their header.

use crate::engine::envelope::{Envelope, MAX_RANKS};
use crate::engine::packet::{FIRST_BULK_KIND, header, kind};
use crate::transport::Header;

/// A whole message.
pub const EAGER: u8 = 0;
/// The next bytes of the message that began last.
pub const MORE: u8 = 1;
/// A message follows, of the length in the payload.
pub const BEGIN: u8 = 2;
/// Stands in for a message that its sender could not make; the receive fails.
pub const FAILURE: u8 = 3;
/// The sender takes back the loan in the header's word, unless it has been matched.
pub const CANCEL: u8 = 4;
/// The receiver has made room for as many more bytes as the header's word.
pub const CREDIT: u8 = 5;
/// In a checked or traced job, what there is to know of the next message.
pub const LABEL: u8 = 6;
/// The receiver is to look again at what it waits for.
pub const NUDGE: u8 = 7;
/// A message whose loan is the payload. The kind is this, plus some of the flags below.
pub const ANNOUNCE: u8 = 8;
pub const LAST_ANNOUNCE: u8 = ANNOUNCE | IDLE | BUFFERABLE | PREPAID;

/// The sender has nothing to do but wait, and can share the copying.
pub const IDLE: u8 = 1;
/// The receiver may take it before its receive is posted.
pub const BUFFERABLE: u8 = 2;
/// Credit was spent on it, so the receiver has room to.
pub const PREPAID: u8 = 4;

const _: () = assert!(LAST_ANNOUNCE < FIRST_BULK_KIND);

#[inline(always)]
pub fn opening(kind: u8, envelope: Envelope) -> Header {
    header(kind, envelope.context, u64::from(envelope.source) << 32 | u64::from(envelope.tag as u32))
}

#[inline(always)]
pub fn envelope(header: Header) -> Envelope {
    let source = (header.1 >> 32) as u32 % MAX_RANKS as u32;
    Envelope { context: header.0, source, tag: header.1 as i32 & i32::MAX }
}

/// A header from `guest`, as the engine must get it. A collective's envelope names its sender by rank
/// in the job, and a guest has another number here than at home.
#[inline]
pub fn readdress(header: Header, guest: usize) -> Header {
    match (kind(header), envelope(header)) {
        (kind @ (EAGER | BEGIN | FAILURE | ANNOUNCE..=LAST_ANNOUNCE), it) if it.is_collective() => {
            opening(kind, Envelope { source: guest as u32, ..it })
        }
        _ => header,
    }
}
