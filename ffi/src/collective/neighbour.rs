//! Collectives among neighbours.

use shrimpi_core::collective::{Neighbours, Outgoing};

pub use super::*;

/// The call that sends from `sendbuf` what `send` makes for so many neighbours.
#[inline(always)]
fn neighbours(
    sendbuf: Buf,
    recv: impl Many,
    comm: MPI_Comm,
    send: impl Fn(usize) -> Result<Outgoing> + Copy,
) -> Result<Neighbours> {
    let comm = &comm.get()?.core;
    let edges = comm.neighbours()?;
    guarded(
        sendbuf.is_same(recv.base()),
        Remedy::Separate,
        comm,
        #[inline(always)]
        move || Ok(Neighbours { send: send(edges.outdegree)?, receive: recv.blocks(edges.indegree)? }),
    )
}

/// Sends one block to all neighbours.
pub fn MPI_Neighbor_allgather(send: Items, recv: Items, comm: MPI_Comm) -> Result<impl Collective> {
    neighbours(send.0, recv, comm, move |_| send.buffer().map(Outgoing::Same))
}

/// Sends one block to all neighbours, whose own blocks differ in length.
pub fn MPI_Neighbor_allgatherv<C: Count>(
    send: Items,
    all: Varying<C>,
    comm: MPI_Comm,
) -> Result<impl Collective> {
    neighbours(send.0, all, comm, move |_| send.buffer().map(Outgoing::Same))
}

/// Sends each neighbour a block.
pub fn MPI_Neighbor_alltoall(send: Items, recv: Items, comm: MPI_Comm) -> Result<impl Collective> {
    neighbours(send.0, recv, comm, move |count| send.blocks(count).map(Outgoing::Each))
}

/// Sends the neighbours blocks of different lengths.
pub fn MPI_Neighbor_alltoallv<C: Count>(
    send: Varying<C>,
    recv: Varying<C>,
    comm: MPI_Comm,
) -> Result<impl Collective> {
    neighbours(send.0, recv, comm, move |count| send.blocks(count).map(Outgoing::Each))
}

/// Sends the neighbours blocks of different datatypes.
pub fn MPI_Neighbor_alltoallw<C: Count>(
    send: Typed<C, MPI_Aint>,
    recv: Typed<C, MPI_Aint>,
    comm: MPI_Comm,
) -> Result<impl Collective> {
    neighbours(send.0, recv, comm, move |count| send.blocks(count).map(Outgoing::Each))
}
