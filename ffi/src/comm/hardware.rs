//! Splitting by hardware.

use shrimpi::start::hardware::Part;

use super::create::derive;
use crate::environment::session::pset;
use crate::prelude::*;

const HINT: &str = "mpi_hw_resource_type";
const PROVIDER: &str = "hwloc://";

/// The host and its parts, largest first, each with its name in hwloc and those that other MPIs know.
const RESOURCES: [(Option<Part>, &[&str]); 8] = [
    (None, &["Machine", "mpi_shared_memory", "node"]),
    (Some(Part::Package), &["Package", "socket"]),
    (Some(Part::NumaNode), &["NUMANode", "numa"]),
    (Some(Part::Cache(3)), &["L3Cache", "l3"]),
    (Some(Part::Cache(2)), &["L2Cache", "l2"]),
    (Some(Part::Cache(1)), &["L1Cache", "l1"]),
    (Some(Part::Core), &["Core"]),
    (Some(Part::Thread), &["PU", "hwthread"]),
];

/// The ranks of the largest kind of hardware that does not hold all of `comm`, down to the last cache.
fn unguided(comm: &Comm, key: i64, hints: Option<&InfoObject>) -> shrimpi_core::Result<Option<Comm>> {
    let mut made = None;
    for &(part, names) in &RESOURCES[..4] {
        made = match (part, &made) {
            (Some(part), Some(all)) => Comm::split(all, part.own().map(u64::from), key)?,
            (None, _) => comm.split(Some(comm.place()), key)?,
            _ => break,
        };
        if made.as_ref().is_some_and(|it| it.size() + it.peers().size() < comm.size() + comm.peers().size()) {
            hints.inspect(|hints| hints.set(HINT, [PROVIDER, names[0]].concat()));
            return Ok(made);
        }
    }
    Ok(None)
}

/// The ranks that share a host or a part of one, ordered by key. One that is not bound to such a part gets
/// `MPI_COMM_NULL`.
pub fn MPI_Comm_split_type(
    comm: MPI_Comm,
    split_type: c_int,
    key: c_int,
    info: MPI_Info,
    newcomm: NewOrKept<MPI_Comm>,
) -> Result {
    let (hints, key) = (info.optional()?, key.into());
    let hint = |name| hints.and_then(|hints| hints.value(name));
    let resource = match (split_type, hint("mpi_pset_name")) {
        (MPI_COMM_TYPE_HW_UNGUIDED, _) => return derive(comm, info, newcomm, |it| unguided(it, key, hints)),
        (MPI_COMM_TYPE_RESOURCE_GUIDED, Some(name)) => {
            let colour = pset(&name).ok().and_then(|members| members.job_rank(0)).map(|first| first as u32);
            return derive(comm, info, newcomm, |core| core.split(colour.map(u64::from), key));
        }
        (MPI_COMM_TYPE_HW_GUIDED | MPI_COMM_TYPE_RESOURCE_GUIDED, _) => {
            let wanted = hint(HINT).unwrap_or_default();
            let wanted = wanted.strip_prefix(PROVIDER.as_bytes()).unwrap_or(&wanted);
            RESOURCES.iter().find(|it| it.1.iter().any(|name| wanted.eq_ignore_ascii_case(name.as_bytes())))
        }
        (MPI_COMM_TYPE_SHARED, _) => RESOURCES.first(),
        (MPI_UNDEFINED, _) => None,
        _ => return Err(fail!(MPI_ERR_ARG, "{split_type} is no MPI_COMM_TYPE constant, nor MPI_UNDEFINED")),
    };
    derive(comm, info, newcomm, |core| match (core.split(resource.map(|_| core.place()), key)?, resource) {
        (Some(host), Some((Some(part), _))) => host.split(part.own().map(u64::from), key),
        (host, _) => Ok(host),
    })
}

/// The kinds of hardware that `MPI_Comm_split_type` can split by, and whether this process is on just one.
pub fn MPI_Get_hw_resource_info(hw_info: New<MPI_Info>) -> Result {
    let entry = |(part, names): (Option<Part>, &[&str])| {
        ([PROVIDER, names[0]].concat(), part.is_none_or(|it| it.own().is_some()).to_string())
    };
    hw_info.create(InfoObject::of(RESOURCES.map(entry)))
}
