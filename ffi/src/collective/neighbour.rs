//! Collectives among neighbours.

use shrimpi_core::collective::{Collective, Neighbours, Outgoing};

use super::alias::{guarded, same};
use super::arguments::{even, typed, varying};
use crate::prelude::*;

/// Sends one block to all neighbours.
#[inline(always)]
pub unsafe fn MPI_Neighbor_allgather<A: Abi, C: Count>(
    sendbuf: *const c_void,
    sendcount: C,
    sendtype: MPI_Datatype<A>,
    recvbuf: *mut c_void,
    recvcount: C,
    recvtype: MPI_Datatype<A>,
    comm: MPI_Comm<A>,
) -> Result<impl Collective> {
    let comm = &comm.get()?.core;
    let edges = comm.neighbours()?;
    guarded(
        same(sendbuf, recvbuf),
        comm,
        #[inline(always)]
        move || {
            // SAFETY: the caller vouches for both buffers.
            let (send, receive) = unsafe {
                (buffer(sendbuf, sendcount, sendtype)?, even(recvbuf, recvcount, recvtype, edges.indegree)?)
            };
            Ok(Neighbours { send: Outgoing::Same(send), receive })
        },
    )
}

/// Sends one block to all neighbours, whose own blocks differ in length.
#[inline(always)]
pub unsafe fn MPI_Neighbor_allgatherv<A: Abi, C: Count>(
    sendbuf: *const c_void,
    sendcount: C,
    sendtype: MPI_Datatype<A>,
    recvbuf: *mut c_void,
    recvcounts: In<C>,
    displs: In<Displacement<C>>,
    recvtype: MPI_Datatype<A>,
    comm: MPI_Comm<A>,
) -> Result<impl Collective> {
    let comm = &comm.get()?.core;
    let edges = comm.neighbours()?;
    guarded(
        same(sendbuf, recvbuf),
        comm,
        #[inline(always)]
        move || {
            // SAFETY: the caller vouches for both buffers.
            let (send, receive) = unsafe {
                (
                    buffer(sendbuf, sendcount, sendtype)?,
                    varying(recvbuf, (recvcounts, displs), recvtype, edges.indegree)?,
                )
            };
            Ok(Neighbours { send: Outgoing::Same(send), receive })
        },
    )
}

/// Sends each neighbour a block.
#[inline(always)]
pub unsafe fn MPI_Neighbor_alltoall<A: Abi, C: Count>(
    sendbuf: *const c_void,
    sendcount: C,
    sendtype: MPI_Datatype<A>,
    recvbuf: *mut c_void,
    recvcount: C,
    recvtype: MPI_Datatype<A>,
    comm: MPI_Comm<A>,
) -> Result<impl Collective> {
    let comm = &comm.get()?.core;
    let edges = comm.neighbours()?;
    guarded(
        same(sendbuf, recvbuf),
        comm,
        #[inline(always)]
        move || {
            // SAFETY: the caller vouches for both buffers.
            let (send, receive) = unsafe {
                (
                    even(sendbuf, sendcount, sendtype, edges.outdegree)?,
                    even(recvbuf, recvcount, recvtype, edges.indegree)?,
                )
            };
            Ok(Neighbours { send: Outgoing::Each(send), receive })
        },
    )
}

/// Sends the neighbours blocks of different lengths.
#[inline(always)]
pub unsafe fn MPI_Neighbor_alltoallv<A: Abi, C: Count>(
    sendbuf: *const c_void,
    sendcounts: In<C>,
    sdispls: In<Displacement<C>>,
    sendtype: MPI_Datatype<A>,
    recvbuf: *mut c_void,
    recvcounts: In<C>,
    rdispls: In<Displacement<C>>,
    recvtype: MPI_Datatype<A>,
    comm: MPI_Comm<A>,
) -> Result<impl Collective> {
    let comm = &comm.get()?.core;
    let edges = comm.neighbours()?;
    guarded(
        same(sendbuf, recvbuf),
        comm,
        #[inline(always)]
        move || {
            // SAFETY: the caller vouches for both buffers.
            let (send, receive) = unsafe {
                (
                    varying(sendbuf, (sendcounts, sdispls), sendtype, edges.outdegree)?,
                    varying(recvbuf, (recvcounts, rdispls), recvtype, edges.indegree)?,
                )
            };
            Ok(Neighbours { send: Outgoing::Each(send), receive })
        },
    )
}

/// Sends the neighbours blocks of different datatypes.
#[inline(always)]
pub unsafe fn MPI_Neighbor_alltoallw<A: Abi, C: Count>(
    sendbuf: *const c_void,
    sendcounts: In<C>,
    sdispls: In<MPI_Aint>,
    sendtypes: In<MPI_Datatype<A>>,
    recvbuf: *mut c_void,
    recvcounts: In<C>,
    rdispls: In<MPI_Aint>,
    recvtypes: In<MPI_Datatype<A>>,
    comm: MPI_Comm<A>,
) -> Result<impl Collective> {
    let comm = &comm.get()?.core;
    let edges = comm.neighbours()?;
    guarded(
        same(sendbuf, recvbuf),
        comm,
        #[inline(always)]
        move || {
            // SAFETY: the caller vouches for both buffers.
            let (send, receive) = unsafe {
                (
                    typed(sendbuf, (sendcounts, sdispls), sendtypes, edges.outdegree)?,
                    typed(recvbuf, (recvcounts, rdispls), recvtypes, edges.indegree)?,
                )
            };
            Ok(Neighbours { send: Outgoing::Each(send), receive })
        },
    )
}
