//! Collective operations (MPI 4.1 §6).
//!
//! A call is a plain struct of its arguments, such as [`Allreduce`], in which `None` stands for
//! `MPI_IN_PLACE`. [`Comm::run`], [`Comm::start`] and [`Comm::persistent`] drive it.
//!
//! Each collective has a folder, and each of its algorithms a file there with one `async fn` of a
//! [`Team`]. `select` says which runs when. Costs are for p ranks and n bytes, with α for a message's
//! latency and β for a byte's transfer. Every algorithm is right even if no send is buffered.
//!
//! [`Comm::run`]: crate::Comm::run
//! [`Comm::start`]: crate::Comm::start
//! [`Comm::persistent`]: crate::Comm::persistent

mod algorithms;
mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod bcast;
mod blocks;
mod call;
mod fold;
mod gather;
mod neighbours;
mod operands;
mod pair;
mod partial;
mod placement;
mod reduce;
mod reduce_scatter;
mod scan;
mod scatter;
mod scratch;
mod select;
mod team;
#[cfg(test)]
mod tests;
mod tree;
mod verify;

pub use algorithms::{Algorithm, Algorithms, Custom, Kind};
pub use allgather::Allgather;
pub use allreduce::Allreduce;
pub use alltoall::Alltoall;
pub use barrier::Barrier;
pub use bcast::Bcast;
pub use blocks::Blocks;
pub use call::{Collective, Persistent, Root, Work};
pub use fold::Side;
pub use gather::Gather;
pub use neighbours::{Neighbours, Outgoing};
use pair::Pair;
pub(crate) use placement::Placement;
pub use reduce::Reduce;
pub use reduce_scatter::ReduceScatter;
pub use scan::Scan;
pub use scatter::Scatter;
pub use scratch::Scratch;
pub use team::{Batch, Team};
