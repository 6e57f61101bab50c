//! Collectives among neighbours.

use std::iter::repeat_n;

use shrimpi_core::collective::{Blocks, Neighbours};

pub use super::*;

/// The call that sends from `sendbuf` what `send` makes for so many neighbours.
#[inline(always)]
fn neighbours(
    sendbuf: Buf,
    recv: impl Many,
    comm: MPI_Comm,
    send: impl Fn(usize) -> Result<Blocks> + Copy,
) -> Result<Neighbours> {
    let comm = &comm.get()?.core;
    let edges = comm.neighbours()?;
    guarded(
        sendbuf.is_same(recv.base()),
        alias::SEPARATE,
        comm,
        #[inline(always)]
        move || Ok(Neighbours { send: send(edges.outdegree)?, receive: recv.blocks(edges.indegree)? }),
    )
}

/// Sends one block to all neighbours.
#[doc(alias = "MPI_Neighbor_allgatherv")]
pub fn MPI_Neighbor_allgather(send: Items, all: impl Many, comm: MPI_Comm) -> Result<impl Collective> {
    neighbours(send.0, all, comm, move |count| Ok(Blocks::listed(repeat_n(send.buffer()?, count))))
}

/// Sends each neighbour a block.
#[doc(alias("MPI_Neighbor_alltoallv", "MPI_Neighbor_alltoallw"))]
pub fn MPI_Neighbor_alltoall(send: impl Many, recv: impl Many, comm: MPI_Comm) -> Result<impl Collective> {
    neighbours(send.base(), recv, comm, move |count| send.blocks(count))
}
