//! One-sided communication (MPI 4.1 §12): a protocol beside the tagged one, which the core does not name.
//!
//! An *origin* reaches the memory of a *target* in the first of three ways that is open to it: by loads
//! and stores, by a *deed* of its transport (RDMA, or a system call), or by packets that the target serves.
//!
//! ```text
//! open       makes a window: who shares which memory, and how each member is reached
//! active, passive   epochs by fences and posts, and by locks
//! wait       completing accesses, and waiting for other members
//! access     put, get and accumulate at the origin, and the choice of a way; `quick` is its short cut
//! window     the handle, and what a window knows of itself
//! protocol   the engine's face: all windows, and all links
//! serve      what a target does with a packet
//! site       one window at one rank, with its epoch, regions and the log of `--check`
//! link       what is on its way to one peer and back, and the `vigil` that knocks
//! update     an accumulate's arithmetic, atomic whichever way it came
//! control    the words that a host's ranks share: the lock, and the gate of accumulates
//! packet, batch, layout   what travels
//! ```

mod access;
mod active;
mod batch;
mod conflict;
mod control;
mod epoch;
mod layout;
mod link;
mod memory;
mod open;
mod packet;
mod passive;
mod protocol;
mod quick;
mod regions;
mod serve;
mod site;
mod update;
mod vigil;
mod wait;
mod window;

pub use access::{Action, Target};
pub use control::LockKind;
pub use open::Memory;
pub use window::{Flavor, Window};
