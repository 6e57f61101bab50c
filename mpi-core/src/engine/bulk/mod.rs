//! Moves one region from a peer, by the best means that both ends allow. The sender lends its
//! buffer, and some protocol tells the receiver of the [`Loan`]. Then follows one of:
//!
//! ```text
//! ◀─ Done                   the receiver has viewed or fetched the bytes, or wants none
//! ◀─ Clear; Data… ──────▶   the sender streams them
//! ◀─ Clear, Done; Wrote ▶   each copies half, through shared memory
//! ```

mod lender;
mod mover;
mod packet;
mod taker;

pub use mover::Bulk;
pub use packet::Loan;
pub(super) use packet::{CLEAR, DATA, DONE, DROPPED, WROTE};
pub(super) use taker::{InflowId, Piece};
