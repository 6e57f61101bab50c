//! Communicator constructors.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use shrimpi_core::Comm;
use shrimpi_core::group::Group;

use super::CommObject;
use crate::attribute;
use crate::errors::handler::{HandlerSlot, MPI_Comm_set_errhandler, Origin};
use crate::prelude::*;

/// The hint that names a kind of hardware, and our name for the only kind that ranks are told apart by.
const RESOURCE: &str = "mpi_hw_resource_type";
pub(crate) const HOST: &str = "hwloc://Machine";

/// Stores a handle for what `make` makes of `parent`, with the parent's error handler and the
/// hints of `info`.
pub(crate) fn derive<A: Abi, Made: Into<Option<Comm>>>(
    parent: MPI_Comm<A>,
    info: MPI_Info<A>,
    newcomm: Out<MPI_Comm<A>>,
    make: impl FnOnce(&Comm) -> shrimpi_core::Result<Made>,
) -> Result<()> {
    let (parent, info, newcomm) = (parent.get()?, info.optional()?, newcomm.checked()?);
    let Some(core) = make(&parent.core)?.into() else { return newcomm.set(Handle::null()) };
    let object = CommObject::new(core, parent.errhandler.clone(), "");
    object.hints.update(info);
    newcomm.create(object)
}

/// A copy of a communicator, with its topology and such attributes as their callbacks copy.
pub fn MPI_Comm_dup<A: Abi>(comm: MPI_Comm<A>, newcomm: NewOrKept<MPI_Comm<A>>) -> Result<()> {
    MPI_Comm_dup_with_info(comm, Handle::null(), newcomm)
}

/// The same, with hints.
pub fn MPI_Comm_dup_with_info<A: Abi>(
    comm: MPI_Comm<A>,
    info: MPI_Info<A>,
    newcomm: NewOrKept<MPI_Comm<A>>,
) -> Result<()> {
    derive(comm, info, newcomm, Comm::dup)?;
    attribute::inherit(comm, newcomm)
}

/// Starts an `MPI_Comm_dup`. The attributes are copied at once.
pub fn MPI_Comm_idup<A: Abi>(
    comm: MPI_Comm<A>,
    newcomm: NewOrKept<MPI_Comm<A>>,
    request: New<MPI_Request<A>>,
) -> Result<()> {
    MPI_Comm_idup_with_info(comm, Handle::null(), newcomm, request)
}

/// The same, with hints.
pub fn MPI_Comm_idup_with_info<A: Abi>(
    comm: MPI_Comm<A>,
    info: MPI_Info<A>,
    newcomm: NewOrKept<MPI_Comm<A>>,
    request: New<MPI_Request<A>>,
) -> Result<()> {
    let (parent, request) = (comm.get()?, request.checked()?);
    let mut started = None;
    let made = derive(comm, info, newcomm, |core| Ok(started.insert(core.idup()).0.clone()));
    let Some((_, operation)) = started else { return made };
    // The other ranks count on this one's part, even if it has no use for the result.
    made.and_then(|()| attribute::inherit(comm, newcomm))
        .inspect_err(|_| parent.core.runtime().lock().requests.release(operation))?;
    request
        .set(crate::request::started(comm, operation).inspect_err(|_| drop(super::MPI_Comm_free(newcomm)))?)
}

/// The ranks that give the same colour, ordered by key.
pub fn MPI_Comm_split<A: Abi>(
    comm: MPI_Comm<A>,
    color: c_int,
    key: c_int,
    newcomm: NewOrKept<MPI_Comm<A>>,
) -> Result<()> {
    if color < 0 && color != A::int(MPI_UNDEFINED) {
        return Err(fail!(MPI_ERR_ARG, "the colour {color} is negative, and not MPI_UNDEFINED"));
    }
    derive(comm, Handle::null(), newcomm, |core| core.split(color.try_into().ok(), key.into()))
}

/// The ranks that share a host, ordered by key. Asking for smaller hardware gives `MPI_COMM_NULL`.
pub fn MPI_Comm_split_type<A: Abi>(
    comm: MPI_Comm<A>,
    split_type: c_int,
    key: c_int,
    info: MPI_Info<A>,
    newcomm: NewOrKept<MPI_Comm<A>>,
) -> Result<()> {
    let (core, hints) = (&comm.get()?.core, info.optional()?);
    let is = |constant| split_type == A::int(constant);
    let join = if is(MPI_COMM_TYPE_HW_GUIDED) || is(MPI_COMM_TYPE_RESOURCE_GUIDED) {
        let resource = hints.and_then(|hints| hints.value(RESOURCE)).unwrap_or_default();
        ["mpi_shared_memory", HOST, "machine"]
            .iter()
            .any(|name| resource.eq_ignore_ascii_case(name.as_bytes()))
    } else if is(MPI_COMM_TYPE_HW_UNGUIDED) {
        // The result must be smaller than the parent.
        let runtime = core.runtime();
        let spread =
            core.group().members().any(|rank| runtime.host_of(rank) != runtime.host_of(runtime.rank()));
        hints.filter(|_| spread).inspect(|hints| hints.set(RESOURCE, HOST));
        spread
    } else if is(MPI_COMM_TYPE_SHARED) || is(MPI_UNDEFINED) {
        is(MPI_COMM_TYPE_SHARED)
    } else {
        return Err(fail!(MPI_ERR_ARG, "{split_type} is no MPI_COMM_TYPE constant, nor MPI_UNDEFINED"));
    };
    derive(comm, info, newcomm, |core| core.split_by_host(join, key.into()))
}

/// The ranks of a group. Every rank of the parent takes part.
pub fn MPI_Comm_create<A: Abi>(
    comm: MPI_Comm<A>,
    group: MPI_Group<A>,
    newcomm: NewOrKept<MPI_Comm<A>>,
) -> Result<()> {
    let group = &group.get()?.core;
    derive(comm, Handle::null(), newcomm, |core| core.create(group))
}

/// The ranks of a group. Only they take part.
pub fn MPI_Comm_create_group<A: Abi>(
    comm: MPI_Comm<A>,
    group: MPI_Group<A>,
    tag: c_int,
    newcomm: NewOrKept<MPI_Comm<A>>,
) -> Result<()> {
    let group = &group.get()?.core;
    derive(comm, Handle::null(), newcomm, |core| core.create_group(group, tag))
}

/// The intercommunicator between the ranks of two communicators.
pub fn MPI_Intercomm_create<A: Abi>(
    local_comm: MPI_Comm<A>,
    local_leader: c_int,
    peer_comm: MPI_Comm<A>,
    remote_leader: c_int,
    tag: c_int,
    newintercomm: NewOrKept<MPI_Comm<A>>,
) -> Result<()> {
    let peer = peer_comm.find().map(|peer| (&peer.core, remote_leader as usize));
    derive(local_comm, Handle::null(), newintercomm, |core| core.connect(local_leader as usize, peer, tag))
}

/// The intracommunicator of an intercommunicator's two groups.
pub fn MPI_Intercomm_merge<A: Abi>(
    intercomm: MPI_Comm<A>,
    high: c_int,
    newintracomm: NewOrKept<MPI_Comm<A>>,
) -> Result<()> {
    derive(intercomm, Handle::null(), newintracomm, |core| core.merge(high != 0))
}

/// Stores a handle for what `make` makes of the communicator of `group`, given the world and a tag
/// that stands for `stringtag`. The world, with the program's error handler, stands in for a parent.
fn from_group<A: Abi>(
    group: &Group,
    (stringtag, info, errhandler): (In<c_char>, MPI_Info<A>, MPI_Errhandler<A>),
    newcomm: Out<MPI_Comm<A>>,
    make: impl FnOnce(Comm, &Comm, c_int) -> shrimpi_core::Result<Comm>,
) -> Result<()> {
    let tag = BuildHasherDefault::<DefaultHasher>::new().hash_one(stringtag.bytes()?) as c_int & c_int::MAX;
    let world = CommObject::new(CommObject::world::<A>()?.clone(), HandlerSlot::default(), "");
    let stand_in = MPI_Comm::<A>::new(world)?;
    let outcome = MPI_Comm_set_errhandler(stand_in, errhandler).and_then(|()| {
        let made =
            |world: &Comm| world.create_group(group, tag)?.map(|comm| make(comm, world, tag)).transpose();
        derive(stand_in, info, newcomm, made).map_err(|error| error.at(Origin::of(stand_in)))
    });
    stand_in.remove().and(outcome)
}

/// The ranks of a group, with no parent.
pub fn MPI_Comm_create_from_group<A: Abi>(
    group: MPI_Group<A>,
    stringtag: In<c_char>,
    info: MPI_Info<A>,
    errhandler: MPI_Errhandler<A>,
    newcomm: NewOrKept<MPI_Comm<A>>,
) -> Result<()> {
    from_group(&group.get()?.core, (stringtag, info, errhandler), newcomm, |comm, _, _| Ok(comm))
}

/// The intercommunicator between two groups, with no parent.
pub fn MPI_Intercomm_create_from_groups<A: Abi>(
    local_group: MPI_Group<A>,
    local_leader: c_int,
    remote_group: MPI_Group<A>,
    remote_leader: c_int,
    stringtag: In<c_char>,
    info: MPI_Info<A>,
    errhandler: MPI_Errhandler<A>,
    newintercomm: NewOrKept<MPI_Comm<A>>,
) -> Result<()> {
    if local_group.is(MPI_GROUP_EMPTY) || remote_group.is(MPI_GROUP_EMPTY) {
        return newintercomm.set(Handle::null());
    }
    let other = remote_group.find().and_then(|remote| remote.core.job_rank(remote_leader as usize));
    from_group(&local_group.get()?.core, (stringtag, info, errhandler), newintercomm, |comm, world, tag| {
        comm.connect(local_leader as usize, other.map(|other| (world, other)), tag)
    })
}
