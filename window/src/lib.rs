//! One-sided communication (MPI 4.1 §12): a protocol beside the tagged one, which the core does not name.
//!
//! An *origin* reaches the memory of a *target* in the first of three ways that is open to it: by loads
//! and stores, by a *deed* of its transport (RDMA, or a system call), or by packets that the target serves.
//!
//! | Modules | Their job |
//! | --- | --- |
//! | `open`, `memory` | Making a window: who shares which memory, and how each member is reached |
//! | `active`, `passive`, `wait` | Epochs by fences and posts, epochs by locks, and what both wait by |
//! | `access`, `quick`, `plan` | Put, get and accumulate at the origin; the short cut for the commonest |
//! | `window`, `site`, `epoch`, `regions` | The handle, and one window's state at one rank |
//! | `protocol`, `serve`, `conflict` | The engine's face, what a target does with a packet, and `--check` |
//! | `links`, `link`, `vigil` | What is on its way to a peer and back, and when to knock |
//! | `update`, `control` | Accumulates, and the words that a host's ranks share |
//! | `packet`, `batch`, `layout` | What travels |

mod access;
mod active;
mod batch;
mod conflict;
mod control;
mod epoch;
mod layout;
mod link;
mod links;
mod memory;
mod open;
mod packet;
mod passive;
mod plan;
mod protocol;
mod quick;
mod regions;
mod serve;
mod site;
mod update;
mod vigil;
mod wait;
mod window;

pub use control::LockKind;
pub use open::Memory;
pub use plan::{Action, Target};
pub use window::{Flavor, Window};
