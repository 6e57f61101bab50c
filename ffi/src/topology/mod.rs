//! Topologies. Ranks are never reordered.

pub mod cartesian;
pub mod graph;

use shrimpi_topology::{Arrange, Topology};

use crate::group::length;
use crate::prelude::*;

/// Stores as many of `numbers` as fit in an array with `room` for them.
fn store(array: Out<c_int>, room: c_int, numbers: impl ExactSizeIterator<Item = usize>) -> Result<()> {
    let slots = array.slice(length(room)?.min(numbers.len()))?;
    slots.iter_mut().zip(numbers).for_each(|(slot, number)| *slot = number as c_int);
    Ok(())
}

/// The kind of a communicator's topology, or `MPI_UNDEFINED`.
pub fn MPI_Topo_test<A: Abi>(comm: MPI_Comm<A>, status: Out<c_int>) -> Result<()> {
    status.set(A::int(match comm.get()?.core.topology() {
        Some(Topology::Cartesian(_)) => MPI_CART,
        Some(Topology::Graph(_)) => MPI_GRAPH,
        Some(Topology::Distributed(_)) => MPI_DIST_GRAPH,
        None => MPI_UNDEFINED,
    }))
}
