//! Virtual topologies: which ranks of a communicator are neighbours (MPI 4.1 §8). Ranks keep the
//! order that they have in the parent communicator, unless they are reordered.
//!
//! The core knows only a rank's neighbours, and carries the [`Topology`] as an attachment.
//! Applications name the `shrimpi` crate, not this one.

mod arrange;
mod balance;
mod cartesian;
mod distributed;
mod graph;
mod reorder;
mod shape;
#[cfg(test)]
mod tests;

pub use arrange::Arrange;
pub use balance::balance;
pub use cartesian::{Axis, Cartesian};
pub use distributed::{Adjacency, Edge, Link};
pub use graph::Graph;
pub use shape::Topology;
