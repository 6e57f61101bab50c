//! Partitioned messages.

use shrimpi_partition::Partitioned;

pub use super::Address;
use crate::group::numbers;
use crate::prelude::*;
use crate::request::persistent;

/// A buffer, its number of partitions, and the count and datatype of each.
pub struct Parts(pub Buf, pub c_int, pub MPI_Count, pub MPI_Datatype);

/// One end of a message, and whether it is the sender's.
pub struct End(bool, Parts, Address);

/// The one form. No hint makes a difference to it.
pub fn prepare(end: End, comm: MPI_Comm, info: MPI_Info, request: New<MPI_Request>) -> Result {
    let End(is_sender, Parts(buf, partitions, count, datatype), peer) = end;
    let request = info.optional().and(request.checked())?;
    let (core, partitions) = (&comm.get()?.core, partitions.count()?);
    let total = count.count()?.checked_mul(partitions).and_then(MPI_Count::fitting);
    let total =
        total.ok_or_else(|| fail!(MPI_ERR_COUNT, "{partitions} partitions of {count} items are too many"))?;
    let whole = Items(buf, total, datatype).buffer()?;
    let end = Partitioned::new(core, is_sender, (whole, partitions), peer.rank(), peer.1)?;
    request.create(persistent(comm, Some(end.clone()), move || Ok(end.start())))
}

fn with(request: MPI_Request, act: impl FnOnce(&Arc<Partitioned>) -> shrimpi_core::Result<()>) -> Result {
    let object = request.get()?;
    let end = object.partitioned().ok_or_else(|| fail!(MPI_ERR_REQUEST, "the request is not partitioned"));
    end.and_then(|end| Ok(act(end)?)).map_err(|error| error.at(object.origin))
}

/// A persistent send whose partitions leave as each is made ready.
pub fn MPI_Psend(data: Parts, to: Address, _comm: MPI_Comm) -> End {
    End(true, data, to)
}

/// The receive that matches one. It may have other partitions.
pub fn MPI_Precv(received: Parts, from: Address, _comm: MPI_Comm) -> End {
    End(false, received, from)
}

/// Sends a partition.
pub fn MPI_Pready(partition: c_int, request: MPI_Request) -> Result {
    MPI_Pready_range(partition, partition, request)
}

/// Sends the partitions from one to another.
pub fn MPI_Pready_range(partition_low: c_int, partition_high: c_int, request: MPI_Request) -> Result {
    with(request, |it| (partition_low..=partition_high).try_for_each(|index| it.ready(index as usize)))
}

/// Sends some partitions.
pub fn MPI_Pready_list(length: c_int, array_of_partitions: In<c_int>, request: MPI_Request) -> Result {
    let mut partitions = numbers(array_of_partitions, length)?;
    with(request, |it| partitions.try_for_each(|partition| it.ready(partition)))
}

/// Whether a partition has been received. One of a null or inactive request has.
pub fn MPI_Parrived(request: MPI_Request, partition: c_int, flag: Out<c_int>) -> Result {
    let flag = flag.set(1).and(flag.place())?;
    let Some(object) = request.optional()? else { return Ok(()) };
    with(request, |it| it.has_arrived(partition as usize, object.operation()).map(|has| *flag = has.into()))
}
