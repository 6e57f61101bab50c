//! How shrimpi's own ranks find each other under this mpiexec, without any host hearing of every rank.
//!
//! A rank asks its agent, over PMI, for a [`Desk`]: a socket of their own. There it shows a [`Card`].
//! The cards are summed up the tree, and the [`Tally`] comes back to every rank with the job's
//! [`Layout`]. A rank that opens a network then leaves its addresses with its agent, where they stay
//! until some rank asks for them.
//!
//! ```text
//! rank                agent              parents and mpiexec
//!   Attend  ────────▶   Arrived  ─────────▶   summed at each level
//!   Met     ◀────────   Release  ◀─────────
//!   Publish ────────▶
//!     ...
//!   Ask     ────────▶   Ask      ─────────▶   up, and down to the peer's host,
//!   Found   ◀────────   Record   ◀─────────   unless a node on the way has it
//! ```
//!
//! The sum takes each agent's ranks for one host. If they are not, or if some rank goes to a PMI barrier
//! instead, the meeting is called off, and the ranks use the PMI store as under any other launcher.

mod card;
mod desk;
mod layout;
mod office;
mod roster;
mod tally;

pub use card::{Card, is_crowded, shared_file};
pub use desk::{Desk, FORMAT, Met, Reply, Request};
pub use layout::Layout;
pub(crate) use office::Office;
pub use office::Record;
pub use roster::Roster;
pub use tally::{Sum, Tally};
