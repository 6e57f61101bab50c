//! Gathers.

use shrimpi_core::collective::{Allgather, Collective, Gather};

use super::alias::{before_even, before_varying, guarded, same_or_within};
use super::arguments::{Rooted, even, optional, varying};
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
    let suspect =
        rooted.is_root && same_or_within(sendbuf, recvbuf, before_even(recvcount, rooted.comm), recvtype);
    guarded(
        suspect,
        rooted.comm,
        #[inline(always)]
        move || {
            // SAFETY: the caller vouches for both buffers.
            let (send, receive) = unsafe {
                (rooted.own(sendbuf, sendcount, sendtype)?, rooted.even(recvbuf, recvcount, recvtype)?)
            };
            Ok(Gather { send, receive, root: rooted.root })
        },
    )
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
    let suspect =
        rooted.is_root && same_or_within(sendbuf, recvbuf, before_varying(displs, rooted.comm), recvtype);
    guarded(
        suspect,
        rooted.comm,
        #[inline(always)]
        move || {
            // SAFETY: the caller vouches for both buffers.
            let (send, receive) = unsafe {
                (
                    rooted.own(sendbuf, sendcount, sendtype)?,
                    rooted.varying(recvbuf, (recvcounts, displs), recvtype)?,
                )
            };
            Ok(Gather { send, receive, root: rooted.root })
        },
    )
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
    let comm = &comm.get()?.core;
    let blocks = comm.peers().size();
    let suspect = same_or_within(sendbuf, recvbuf, before_even(recvcount, comm), recvtype);
    guarded(
        suspect,
        comm,
        #[inline(always)]
        move || {
            // SAFETY: the caller vouches for both buffers.
            let (send, receive) = unsafe {
                (optional(sendbuf, sendcount, sendtype)?, even(recvbuf, recvcount, recvtype, blocks)?)
            };
            Ok(Allgather { send, receive })
        },
    )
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
    let comm = &comm.get()?.core;
    let blocks = comm.peers().size();
    let suspect = same_or_within(sendbuf, recvbuf, before_varying(displs, comm), recvtype);
    guarded(
        suspect,
        comm,
        #[inline(always)]
        move || {
            // SAFETY: the caller vouches for both buffers.
            let (send, receive) = unsafe {
                (
                    optional(sendbuf, sendcount, sendtype)?,
                    varying(recvbuf, (recvcounts, displs), recvtype, blocks)?,
                )
            };
            Ok(Allgather { send, receive })
        },
    )
}
