//! One rank's messages: plain `&mut self` code that never blocks and never calls the application.
//! The [`Runtime`](crate::Runtime) around it locks, waits and runs tasks.
//!
//! Each part owns its state, and borrows only those below it.
//!
//! ```text
//! progress   Engine      the poll loop
//! arrivals   Arrivals    hands each packet to a protocol, by its kind
//! tagged     Sender and Receiver of the messages that match by envelope
//! protocol   Protocol    what any other protocol implements, and the parts that it borrows
//! bulk       Bulk        moves one region, by the best means that both ends allow
//! wire       Wire        the transports; each peer's route, limits and backlog
//! requests   Requests    the state of each operation
//! ```

mod arrivals;
mod bulk;
mod envelope;
mod fuse;
mod guests;
mod inspect;
mod lines;
mod loopback;
mod packet;
mod progress;
mod protocol;
mod report;
mod requests;
mod table;
mod tagged;
mod target;
mod wire;

pub use bulk::{Bulk, Loan};
pub use envelope::{Envelope, MAX_RANKS};
pub(crate) use fuse::Fuse;
pub use inspect::Awaited;
pub use packet::{FIRST_FREE_KIND, header};
pub use progress::Engine;
pub(crate) use progress::Options;
pub use protocol::{Parts, Protocol};
pub use report::{Auditor, Moment, Transfer};
pub(crate) use requests::Task;
pub use requests::{Request, Requests, Status};
pub(crate) use tagged::Wanted;
pub use tagged::{Message, SendMode, readdress};
pub use target::at_odds;
pub use wire::{Lanes, Traffic, Wire};
