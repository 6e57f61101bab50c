//! What the two ends of a transfer say to each other.

use crate::engine::packet::FIRST_BULK_KIND;
use crate::transport::Offer;

/// The next bytes of the inflow in the header's word.
pub const DATA: u8 = FIRST_BULK_KIND;
/// The sender has put as many bytes as the header's rest into the offer of the inflow in its word.
pub const WROTE: u8 = DATA + 1;
/// For the loan in the header's word, the sender is to deliver bytes from the header's rest on. The
/// payload is a [`Loan`] of the receiver's: the inflow, the end, and where to write if it can. Unless
/// the start is 0, the receiver takes the bytes before it itself, and says `DONE`.
pub const CLEAR: u8 = DATA + 2;
/// The receiver needs nothing more from the loan in the header's word.
pub const DONE: u8 = DATA + 3;
/// The receiver has let go of the loan in the header's word, at its sender's wish.
pub const DROPPED: u8 = DATA + 4;

/// Bytes that wait with their sender.
#[derive(Clone, Copy, Debug)]
pub struct Loan {
    pub(in crate::engine) number: u64,
    pub(in crate::engine) len: usize,
    pub(in crate::engine) offer: Option<Offer>,
}

impl Loan {
    /// Shows `send` the loan as a payload, of at most 40 bytes: small enough for one shared-memory slot.
    #[inline]
    pub fn with_bytes<T>(&self, send: impl FnOnce(&[u8]) -> T) -> T {
        let [a, b, c] = self.offer.unwrap_or_default().0;
        let words = [self.number, self.len as u64, a, b, c];
        send(bytemuck::cast_slice(&words[..if self.offer.is_some() { 5 } else { 2 }]))
    }

    /// The loan in such a payload.
    #[inline]
    pub fn decode(payload: &[u8]) -> Option<Self> {
        let word = |at: usize| Some(u64::from_ne_bytes(*payload.get(at * 8..)?.first_chunk()?));
        let offer = || Some(Offer([word(2)?, word(3)?, word(4)?]));
        Some(Self { number: word(0)?, len: word(1)? as usize, offer: offer() })
    }
}
