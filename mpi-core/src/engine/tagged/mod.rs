//! The protocol of sends and receives that match by envelope.
//!
//! ```text
//! short        Eager ──────────────▶
//! longer       Begin, More, More… ─▶
//! the rest     Announce ───────────▶   once it is matched, `bulk` moves it
//! ```
//!
//! A message leaves through `sender`. It comes in through `receiver`, where `matching` pairs it with
//! a posted receive, or `early` keeps it. `credit` bounds the memory of those.

mod audit;
mod credit;
mod early;
mod matching;
mod packet;
mod receiver;
mod sender;

pub(super) use audit::Audit;
pub use early::Message;
pub use packet::readdress;
pub(super) use packet::{EAGER, NUDGE};
pub(super) use receiver::Receiver;
pub(crate) use receiver::Wanted;
pub use sender::SendMode;
pub(super) use sender::{Outgoing, Sender, try_short};
