//! Gathers.

use shrimpi_core::collective::{Allgather, Collective, Gather};

use super::arguments::{Rooted, even, optional, peers, varying};
use crate::prelude::*;

/// Collects a block from every rank at the root.
#[inline(always)]
pub unsafe fn MPI_Gather<A: Abi, C: Count>(
    sendbuf: *const c_void,
    sendcount: C,
    sendtype: MPI_Datatype<A>,
    recvbuf: *mut c_void,
    recvcount: C,
    recvtype: MPI_Datatype<A>,
    root: c_int,
    comm: MPI_Comm<A>,
) -> Result<impl Collective> {
    let rooted = Rooted::new(root, comm)?;
    // SAFETY: the caller vouches for both buffers.
    let (send, receive) =
        unsafe { (rooted.own(sendbuf, sendcount, sendtype)?, rooted.even(recvbuf, recvcount, recvtype)?) };
    Ok(Gather { send, receive, root: rooted.root })
}

/// Collects blocks of different lengths at the root.
#[inline(always)]
pub unsafe fn MPI_Gatherv<A: Abi, C: Count>(
    sendbuf: *const c_void,
    sendcount: C,
    sendtype: MPI_Datatype<A>,
    recvbuf: *mut c_void,
    recvcounts: In<C>,
    displs: In<Displacement<C>>,
    recvtype: MPI_Datatype<A>,
    root: c_int,
    comm: MPI_Comm<A>,
) -> Result<impl Collective> {
    let rooted = Rooted::new(root, comm)?;
    // SAFETY: the caller vouches for both buffers.
    let (send, receive) = unsafe {
        (rooted.own(sendbuf, sendcount, sendtype)?, rooted.varying(recvbuf, (recvcounts, displs), recvtype)?)
    };
    Ok(Gather { send, receive, root: rooted.root })
}

/// Collects a block from every rank at every rank.
#[inline(always)]
pub unsafe fn MPI_Allgather<A: Abi, C: Count>(
    sendbuf: *const c_void,
    sendcount: C,
    sendtype: MPI_Datatype<A>,
    recvbuf: *mut c_void,
    recvcount: C,
    recvtype: MPI_Datatype<A>,
    comm: MPI_Comm<A>,
) -> Result<impl Collective> {
    let blocks = peers(comm)?;
    // SAFETY: the caller vouches for both buffers.
    let (send, receive) =
        unsafe { (optional(sendbuf, sendcount, sendtype)?, even(recvbuf, recvcount, recvtype, blocks)?) };
    Ok(Allgather { send, receive })
}

/// Collects blocks of different lengths at every rank.
#[inline(always)]
pub unsafe fn MPI_Allgatherv<A: Abi, C: Count>(
    sendbuf: *const c_void,
    sendcount: C,
    sendtype: MPI_Datatype<A>,
    recvbuf: *mut c_void,
    recvcounts: In<C>,
    displs: In<Displacement<C>>,
    recvtype: MPI_Datatype<A>,
    comm: MPI_Comm<A>,
) -> Result<impl Collective> {
    let blocks = peers(comm)?;
    // SAFETY: the caller vouches for both buffers.
    let (send, receive) = unsafe {
        (optional(sendbuf, sendcount, sendtype)?, varying(recvbuf, (recvcounts, displs), recvtype, blocks)?)
    };
    Ok(Allgather { send, receive })
}
