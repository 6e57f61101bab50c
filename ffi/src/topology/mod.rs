//! Topologies.

pub mod cartesian;
pub mod graph;

use shrimpi_topology::{Arrange, Topology};

use crate::group::length;
use crate::prelude::*;

/// Stores as many of `numbers` as fit in an array with `room` for them.
fn store(array: Out<c_int>, room: c_int, numbers: impl ExactSizeIterator<Item = usize>) -> Result {
    let slots = array.slice(length(room)?.min(numbers.len()))?;
    slots.iter_mut().zip(numbers).for_each(|(slot, number)| *slot = number as c_int);
    Ok(())
}

/// A new topology, with neighbours on one host if the program lets it `reorder`.
fn settle(made: Option<Comm>, reorder: c_int) -> shrimpi_core::Result<Option<Comm>> {
    made.map(|comm| if reorder != 0 { comm.reordered() } else { Ok(comm) }).transpose()
}

/// Stores the node of `topology` that this rank would take, or `MPI_UNDEFINED`.
fn map(comm: &Comm, topology: Topology, newrank: Out<c_int>) -> Result {
    let node = comm.best_ranks(&topology).into_iter().position(|rank| rank == comm.rank());
    newrank.set(crate::group::rank_or(node, MPI_UNDEFINED))
}

/// The kind of a communicator's topology, or `MPI_UNDEFINED`.
pub fn MPI_Topo_test(comm: MPI_Comm, status: Out<c_int>) -> Result {
    status.set(match comm.get()?.core.topology() {
        Some(Topology::Cartesian(_)) => MPI_CART,
        Some(Topology::Graph(_)) => MPI_GRAPH,
        Some(Topology::Distributed(_)) => MPI_DIST_GRAPH,
        None => MPI_UNDEFINED,
    })
}
