//! The one part of a header that all protocols share.
//!
//! ```text
//! | word: 64 bits | kind: 8 bits | rest: 56 bits |
//! ```

use crate::transport::{Header, Offer};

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

/// Two words and perhaps an offer: a payload small enough for one shared-memory slot.
pub(super) struct Terms(pub u64, pub u64, pub Option<Offer>);

impl Terms {
    #[inline]
    pub fn with_bytes<T>(&self, read: impl FnOnce(&[u8]) -> T) -> T {
        let [a, b, c] = self.2.unwrap_or_default().0;
        read(bytemuck::cast_slice(&[self.0, self.1, a, b, c][..if self.2.is_some() { 5 } else { 2 }]))
    }

    #[inline]
    pub fn decode(payload: &[u8]) -> Option<Self> {
        let word = |at: usize| Some(u64::from_ne_bytes(*payload.get(at * 8..)?.first_chunk()?));
        let offer = || Some(Offer([word(2)?, word(3)?, word(4)?]));
        Some(Self(word(0)?, word(1)?, offer()))
    }
}
