//! The one part of a header that all protocols share.
//!
//! ```text
//! | word: 64 bits | kind: 8 bits | rest: 56 bits |
//! ```

use crate::transport::Header;

/// Kinds below this are for tagged messages.
pub(super) const FIRST_BULK_KIND: u8 = 24;
/// Kinds from this on are free for other protocols.
pub const FIRST_FREE_KIND: u8 = 32;

/// A header of `kind`. `rest` must fit 56 bits.
#[inline(always)]
pub fn header(kind: u8, word: u64, rest: u64) -> Header {
    Header(word, u64::from(kind) << 56 | rest)
}

#[inline(always)]
pub(super) fn kind(header: Header) -> u8 {
    (header.1 >> 56) as u8
}

#[inline(always)]
pub(super) fn rest(header: Header) -> u64 {
    header.1 << 8 >> 8
}
