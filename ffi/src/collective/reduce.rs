//! Collective reductions.

use shrimpi_core::Buffer;
use shrimpi_core::collective::{Allreduce, Blocks, Collective, Reduce, ReduceScatter, Root, Scan};
use shrimpi_core::datatype::Basic;
use shrimpi_core::op::Op;

use super::alias::check_vectors;
use super::arguments::{Rooted, even, optional, whole};
use crate::prelude::*;

/// A reduction's input, unless it is in place, and its output.
#[inline(always)]
unsafe fn vectors<A: Abi>(
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    count: impl Integer,
    datatype: MPI_Datatype<A>,
    comm: MPI_Comm<A>,
) -> Result<(Option<Buffer>, Buffer)> {
    // SAFETY: the caller's promise.
    let (send, receive) = unsafe { (optional(sendbuf, count, datatype)?, buffer(recvbuf, count, datatype)?) };
    check_vectors((sendbuf, recvbuf), receive.len(), comm)?;
    Ok((send, receive))
}

/// Combines all ranks' vectors at the root.
#[inline(always)]
pub unsafe fn MPI_Reduce<A: Abi, C: Count>(
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    op: MPI_Op<A>,
    root: c_int,
    comm: MPI_Comm<A>,
) -> Result<impl Collective> {
    let rooted = Rooted::new(root, comm)?;
    // SAFETY: the caller vouches for the buffers that count on this rank.
    let (send, receive) = unsafe {
        match (rooted.is_root, rooted.takes_part) {
            (true, true) => vectors(sendbuf, recvbuf, count, datatype, comm)?,
            (true, false) => (Some(Buffer::empty()), buffer(recvbuf, count, datatype)?),
            (false, _) => (rooted.own(sendbuf, count, datatype)?, Buffer::empty()),
        }
    };
    let reducer = match rooted.root {
        // A bystander's datatype and operation need not go together.
        Root::Elsewhere => Op::BOR.bind(&Basic::Byte.into())?,
        _ => op.bind(datatype)?,
    };
    Ok(Reduce { send, receive, reducer, root: rooted.root })
}

/// Combines all ranks' vectors at every rank.
#[inline(always)]
pub unsafe fn MPI_Allreduce<A: Abi, C: Count>(
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    op: MPI_Op<A>,
    comm: MPI_Comm<A>,
) -> Result<impl Collective> {
    // SAFETY: the caller vouches for both buffers.
    let (send, receive) = unsafe { vectors(sendbuf, recvbuf, count, datatype, comm) }?;
    Ok(Allreduce { send, receive, reducer: op.bind(datatype)? })
}

/// Combines the vectors of the ranks up to each.
#[inline(always)]
pub unsafe fn MPI_Scan<A: Abi, C: Count>(
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    op: MPI_Op<A>,
    comm: MPI_Comm<A>,
) -> Result<impl Collective> {
    // SAFETY: the caller vouches for both buffers.
    let (send, receive) = unsafe { vectors(sendbuf, recvbuf, count, datatype, comm) }?;
    Ok(Scan { send, receive, reducer: op.bind(datatype)?, exclusive: false })
}

/// Combines the vectors of the ranks before each.
#[inline(always)]
pub unsafe fn MPI_Exscan<A: Abi, C: Count>(
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    op: MPI_Op<A>,
    comm: MPI_Comm<A>,
) -> Result<impl Collective> {
    let has_no_result = comm.get()?.core.rank() == 0 && !A::is(sendbuf, MPI_IN_PLACE);
    // SAFETY: the caller vouches for the buffers that count on this rank.
    let (send, receive) = unsafe {
        match has_no_result {
            true => {
                let send = buffer(sendbuf, count, datatype)?;
                // It would do no harm here. But the other ranks refuse it, and this one must keep in step.
                check_vectors((sendbuf, recvbuf), send.len(), comm)?;
                (Some(send), Buffer::empty())
            }
            false => vectors(sendbuf, recvbuf, count, datatype, comm)?,
        }
    };
    Ok(Scan { send, receive, reducer: op.bind(datatype)?, exclusive: true })
}

/// Combines all ranks' vectors, and gives each rank an equal block of the result.
#[inline(always)]
pub unsafe fn MPI_Reduce_scatter_block<A: Abi, C: Count>(
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    recvcount: C,
    datatype: MPI_Datatype<A>,
    op: MPI_Op<A>,
    comm: MPI_Comm<A>,
) -> Result<impl Collective> {
    let blocks = comm.get()?.core.size();
    // SAFETY: the caller vouches for both buffers.
    let (send, receive) = unsafe {
        (
            even(input::<A>(sendbuf, recvbuf), recvcount, datatype, blocks)?,
            share(sendbuf, recvbuf, recvcount, datatype, comm)?,
        )
    };
    Ok(ReduceScatter { send, receive, reducer: op.bind(datatype)? })
}

/// Combines all ranks' vectors, and gives the ranks blocks of different lengths.
#[inline(always)]
pub unsafe fn MPI_Reduce_scatter<A: Abi, C: Count>(
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    recvcounts: In<C>,
    datatype: MPI_Datatype<A>,
    op: MPI_Op<A>,
    comm: MPI_Comm<A>,
) -> Result<impl Collective> {
    let core = &comm.get()?.core;
    let (counts, mut total) = (recvcounts.slice(core.size())?, Some(0usize));
    for count in counts {
        let count = count.count()?;
        total = total.and_then(|total| total.checked_add(count));
    }
    // SAFETY: the caller vouches for both buffers.
    let (vector, receive) = unsafe {
        (
            whole(input::<A>(sendbuf, recvbuf), total, datatype)?,
            share(sendbuf, recvbuf, counts[core.rank()], datatype, comm)?,
        )
    };
    let item = vector.datatype().size();
    let send = Blocks::packed(vector, counts.iter().map(|count| count.wide() as usize * item));
    Ok(ReduceScatter { send, receive, reducer: op.bind(datatype)? })
}

/// Where the vector of a reduce-scatter is.
#[inline(always)]
fn input<A: Abi>(sendbuf: *const c_void, recvbuf: *mut c_void) -> *const c_void {
    if A::is(sendbuf, MPI_IN_PLACE) { recvbuf } else { sendbuf }
}

/// The buffer for this rank's block of its result, unless that is in place.
#[inline(always)]
unsafe fn share<A: Abi>(
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    count: impl Integer,
    datatype: MPI_Datatype<A>,
    comm: MPI_Comm<A>,
) -> Result<Option<Buffer>> {
    // SAFETY: the caller's promise.
    let (send, receive) = unsafe { vectors(sendbuf, recvbuf, count, datatype, comm) }?;
    Ok(send.map(|_| receive))
}
