//! Partitioned messages.

use std::sync::Arc;

use shrimpi_partition::Partitioned;

use crate::group::numbers;
use crate::prelude::*;
use crate::request::{self, RequestObject};

/// # Safety
/// The program keeps the buffer valid while the request is active.
unsafe fn prepare<A: Abi>(
    is_sender: bool,
    (buf, partitions, count, datatype): (*const c_void, c_int, MPI_Count, MPI_Datatype<A>),
    (peer, tag, comm, info): (c_int, c_int, MPI_Comm<A>, MPI_Info<A>),
    request: Out<MPI_Request<A>>,
) -> Result<()> {
    let (core, partitions, request) =
        (&comm.get()?.core, partitions.count()?, info.optional().and(request.checked())?);
    let total = count.count()?.checked_mul(partitions).and_then(MPI_Count::fitting);
    let total =
        total.ok_or_else(|| fail!(MPI_ERR_COUNT, "{partitions} partitions of {count} items are too many"))?;
    // SAFETY: the caller's promise.
    let whole = unsafe { buffer(buf, total, datatype) }?;
    let peer = (peer != A::int(MPI_PROC_NULL)).then_some(peer as usize);
    request
        .set(request::partitioned(comm, Partitioned::new(core, is_sender, (whole, partitions), peer, tag)?)?)
}

fn with<A: Abi>(
    request: MPI_Request<A>,
    act: impl FnOnce(&Arc<Partitioned>, &RequestObject) -> shrimpi_core::Result<()>,
) -> Result<()> {
    let object = request.get()?;
    let partitioned =
        object.partitioned().ok_or_else(|| fail!(MPI_ERR_REQUEST, "the request is not partitioned"));
    partitioned.and_then(|it| Ok(act(it, object)?)).map_err(|error| error.at(object.origin))
}

/// A persistent send whose partitions leave as each is made ready.
pub unsafe fn MPI_Psend_init<A: Abi>(
    buf: *const c_void,
    partitions: c_int,
    count: MPI_Count,
    datatype: MPI_Datatype<A>,
    dest: c_int,
    tag: c_int,
    comm: MPI_Comm<A>,
    info: MPI_Info<A>,
    request: New<MPI_Request<A>>,
) -> Result<()> {
    // SAFETY: the standard's rule.
    unsafe { prepare(true, (buf, partitions, count, datatype), (dest, tag, comm, info), request) }
}

/// The receive that matches one. It may have other partitions.
pub unsafe fn MPI_Precv_init<A: Abi>(
    buf: *mut c_void,
    partitions: c_int,
    count: MPI_Count,
    datatype: MPI_Datatype<A>,
    source: c_int,
    tag: c_int,
    comm: MPI_Comm<A>,
    info: MPI_Info<A>,
    request: New<MPI_Request<A>>,
) -> Result<()> {
    // SAFETY: the standard's rule.
    unsafe { prepare(false, (buf, partitions, count, datatype), (source, tag, comm, info), request) }
}

/// Sends a partition.
pub fn MPI_Pready<A: Abi>(partition: c_int, request: MPI_Request<A>) -> Result<()> {
    MPI_Pready_range(partition, partition, request)
}

/// Sends the partitions from one to another.
pub fn MPI_Pready_range<A: Abi>(
    partition_low: c_int,
    partition_high: c_int,
    request: MPI_Request<A>,
) -> Result<()> {
    with(request, |it, _| {
        (partition_low..=partition_high).try_for_each(|partition| it.ready(partition as usize))
    })
}

/// Sends some partitions.
pub fn MPI_Pready_list<A: Abi>(
    length: c_int,
    array_of_partitions: In<c_int>,
    request: MPI_Request<A>,
) -> Result<()> {
    let mut partitions = numbers(array_of_partitions, length)?;
    with(request, |it, _| partitions.try_for_each(|partition| it.ready(partition)))
}

/// Whether a partition has been received. One of a null or inactive request has.
pub fn MPI_Parrived<A: Abi>(request: MPI_Request<A>, partition: c_int, flag: Out<c_int>) -> Result<()> {
    let flag = flag.set(1).and(flag.place())?;
    if request.is_null() {
        return Ok(());
    }
    with(request, |it, object| {
        it.has_arrived(partition as usize, object.operation()).map(|has| *flag = has.into())
    })
}
