//! Barrier, broadcast, scatters and all-to-all.

use shrimpi_core::Buffer;
use shrimpi_core::collective::{Alltoall, Barrier, Bcast, Collective, Root, Scatter};

use super::alias::{before_even, before_varying, guarded, same, same_or_within};
use super::arguments::{Rooted, even, typed, unless_in_place, varying};
use crate::prelude::*;

/// Waits until every rank has called it.
#[inline(always)]
pub fn MPI_Barrier<A: Abi>(_comm: MPI_Comm<A>) -> Result<impl Collective> {
    Ok(Barrier)
}

/// Copies the root's buffer to every rank.
#[inline(always)]
pub unsafe fn MPI_Bcast<A: Abi, C: Count>(
    buf: *mut c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    root: c_int,
    comm: MPI_Comm<A>,
) -> Result<impl Collective> {
    let root = Rooted::new(root, comm)?.root;
    if root == Root::Elsewhere {
        return Ok(Bcast { buffer: Buffer::empty(), root });
    }
    // SAFETY: the caller vouches for the buffer.
    Ok(Bcast { buffer: unsafe { buffer(buf, count, datatype) }?, root })
}

/// Gives every rank a block of the root's.
#[inline(always)]
pub unsafe fn MPI_Scatter<A: Abi, C: Count>(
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
        rooted.is_root && same_or_within(recvbuf, sendbuf, before_even(sendcount, rooted.comm), sendtype);
    guarded(
        suspect,
        rooted.comm,
        #[inline(always)]
        move || {
            // SAFETY: the caller vouches for both buffers.
            let (send, receive) = unsafe {
                (rooted.even(sendbuf, sendcount, sendtype)?, rooted.own(recvbuf, recvcount, recvtype)?)
            };
            Ok(Scatter { send, receive, root: rooted.root })
        },
    )
}

/// Gives the ranks blocks of different lengths.
#[inline(always)]
pub unsafe fn MPI_Scatterv<A: Abi, C: Count>(
    sendbuf: *const c_void,
    sendcounts: In<C>,
    displs: In<Displacement<C>>,
    sendtype: MPI_Datatype<A>,
    recvbuf: *mut c_void,
    recvcount: C,
    recvtype: MPI_Datatype<A>,
    root: c_int,
    comm: MPI_Comm<A>,
) -> Result<impl Collective> {
    let rooted = Rooted::new(root, comm)?;
    let suspect =
        rooted.is_root && same_or_within(recvbuf, sendbuf, before_varying(displs, rooted.comm), sendtype);
    guarded(
        suspect,
        rooted.comm,
        #[inline(always)]
        move || {
            // SAFETY: the caller vouches for both buffers.
            let (send, receive) = unsafe {
                (
                    rooted.varying(sendbuf, (sendcounts, displs), sendtype)?,
                    rooted.own(recvbuf, recvcount, recvtype)?,
                )
            };
            Ok(Scatter { send, receive, root: rooted.root })
        },
    )
}

/// Sends a block from every rank to every rank.
#[inline(always)]
pub unsafe fn MPI_Alltoall<A: Abi, C: Count>(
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
    guarded(
        same(sendbuf, recvbuf),
        comm,
        #[inline(always)]
        move || {
            // SAFETY: the caller vouches for the buffer.
            let send =
                unless_in_place::<A, _>(sendbuf, || unsafe { even(sendbuf, sendcount, sendtype, blocks) })?;
            // SAFETY: likewise.
            let receive = unsafe { even(recvbuf, recvcount, recvtype, blocks) }?;
            Ok(Alltoall { send, receive })
        },
    )
}

/// Sends blocks of different lengths from every rank to every rank.
#[inline(always)]
pub unsafe fn MPI_Alltoallv<A: Abi, C: Count>(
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
    let blocks = comm.peers().size();
    guarded(
        same(sendbuf, recvbuf),
        comm,
        #[inline(always)]
        move || {
            // SAFETY: the caller vouches for the buffer.
            let send = unless_in_place::<A, _>(sendbuf, || unsafe {
                varying(sendbuf, (sendcounts, sdispls), sendtype, blocks)
            })?;
            // SAFETY: likewise.
            let receive = unsafe { varying(recvbuf, (recvcounts, rdispls), recvtype, blocks) }?;
            Ok(Alltoall { send, receive })
        },
    )
}

/// Sends blocks of different datatypes from every rank to every rank.
#[inline(always)]
pub unsafe fn MPI_Alltoallw<A: Abi, C: Count>(
    sendbuf: *const c_void,
    sendcounts: In<C>,
    sdispls: In<Displacement<C>>,
    sendtypes: In<MPI_Datatype<A>>,
    recvbuf: *mut c_void,
    recvcounts: In<C>,
    rdispls: In<Displacement<C>>,
    recvtypes: In<MPI_Datatype<A>>,
    comm: MPI_Comm<A>,
) -> Result<impl Collective> {
    let comm = &comm.get()?.core;
    let blocks = comm.peers().size();
    guarded(
        same(sendbuf, recvbuf),
        comm,
        #[inline(always)]
        move || {
            // SAFETY: the caller vouches for the buffer.
            let send = unless_in_place::<A, _>(sendbuf, || unsafe {
                typed(sendbuf, (sendcounts, sdispls), sendtypes, blocks)
            })?;
            // SAFETY: likewise.
            let receive = unsafe { typed(recvbuf, (recvcounts, rdispls), recvtypes, blocks) }?;
            Ok(Alltoall { send, receive })
        },
    )
}
