//! Collective operations (MPI 4.1 §6).
//!
//! A call is a plain struct of its arguments, such as [`Allreduce`].
//! [`Comm::run`], [`Comm::start`] and [`Comm::persistent`] drive it.
//!
//! Each collective has a folder, and each of its algorithms a file there with one `async fn` of a
//! [`Team`]. `select` says which runs when. Costs are for p ranks and n bytes, with α for a message's
//! latency and β for a byte's transfer. Every algorithm is right even if no send is buffered.
//!
//! [`Comm::run`]: crate::Comm::run
//! [`Comm::start`]: crate::Comm::start
//! [`Comm::persistent`]: crate::Comm::persistent

mod allgather;
mod allreduce;
mod alltoall;
mod any;
mod arguments;
mod barrier;
mod bcast;
mod blocks;
mod call;
mod custom;
mod drive;
mod fold;
mod gather;
mod levels;
mod neighbours;
mod operands;
mod pair;
mod partial;
mod reduce;
mod reduce_scatter;
mod root;
mod scan;
mod scatter;
mod scratch;
pub mod select;
mod shared;
mod team;
mod tree;
mod verify;

pub use any::{AnyCall, Arguments};
pub use arguments::{
    Allgather, Allreduce, Alltoall, Barrier, Bcast, Gather, Neighbours, Reduce, ReduceScatter, Scan, Scatter,
};
pub use blocks::Blocks;
pub use call::{Collective, Work};
use call::{check_in_place, on_heap};
pub use custom::Custom;

pub use fold::Side;
use levels::Levels;

use operands::Operands;
use pair::Pair;
use partial::Partial;
pub use root::Root;
pub use scratch::Scratch;
pub use shared::{Shared, Step};
pub use team::{Batch, Team};
use tree::Tree;

pub use crate::algorithms::{Algorithm, Algorithms, Kind};
use crate::comm::Reach;
