//! Communicator constructors.

use shrimpi::dynamic::port::introduce;

use shrimpi_core::comm::Context;

use crate::attribute;
use crate::hints::{self, Hinted};
use crate::prelude::*;

/// Stores a handle for what `make` makes of `parent`, with the parent's error handler and the
/// hints of `info`.
pub fn derive<Made: Into<Option<Comm>>>(
    parent: MPI_Comm,
    info: MPI_Info,
    newcomm: Out<MPI_Comm>,
    make: impl FnOnce(&Comm) -> shrimpi_core::Result<Made>,
) -> Result {
    let (parent, info, newcomm) = (parent.get()?, info.optional()?, newcomm.checked()?);
    let Some(core) = make(&parent.core)?.into() else { return newcomm.set(Handle::NULL) };
    let mut object = CommObject::new(core, parent.errhandler.clone(), "");
    object.session = parent.session.clone();
    hints::take(&object.hints, CommObject::KEYS, info);
    newcomm.create(object)
}

/// A copy of a communicator, with its topology and such attributes as their callbacks copy.
pub fn MPI_Comm_dup(comm: MPI_Comm, newcomm: NewOrKept<MPI_Comm>) -> Result {
    MPI_Comm_dup_with_info(comm, MPI_INFO_NULL, newcomm)
}

/// The same, with hints.
pub fn MPI_Comm_dup_with_info(comm: MPI_Comm, info: MPI_Info, newcomm: NewOrKept<MPI_Comm>) -> Result {
    derive(comm, info, newcomm, Comm::dup)?;
    attribute::inherit(comm, newcomm)
}

/// Starts an `MPI_Comm_dup`. The attributes are copied at once.
pub fn MPI_Comm_idup(comm: MPI_Comm, newcomm: NewOrKept<MPI_Comm>, request: New<MPI_Request>) -> Result {
    MPI_Comm_idup_with_info(comm, MPI_INFO_NULL, newcomm, request)
}

/// The same, with hints.
pub fn MPI_Comm_idup_with_info(
    comm: MPI_Comm,
    info: MPI_Info,
    newcomm: NewOrKept<MPI_Comm>,
    request: New<MPI_Request>,
) -> Result {
    let (parent, request) = (comm.get()?, request.checked()?);
    let mut started = None;
    let made = derive(comm, info, newcomm, |core| Ok(started.insert(core.idup()).0.clone()));
    let Some((_, operation)) = started else { return made };
    // The other ranks count on this one's part, even if it has no use for the result.
    made.and_then(|()| attribute::inherit(comm, newcomm))
        .inspect_err(|_| parent.core.runtime().lock().requests.release(operation))?;
    let handle = crate::request::started(|| Origin::of(comm), operation);
    request.set(handle.inspect_err(|_| drop(super::MPI_Comm_free(newcomm)))?)
}

/// The ranks that give the same colour, ordered by key.
pub fn MPI_Comm_split(comm: MPI_Comm, color: c_int, key: c_int, newcomm: NewOrKept<MPI_Comm>) -> Result {
    ensure!(
        color >= 0 || color == MPI_UNDEFINED,
        MPI_ERR_ARG,
        "the colour {color} is negative, and not MPI_UNDEFINED"
    );
    derive(comm, MPI_INFO_NULL, newcomm, |core| core.split(color.try_into().ok(), key.into()))
}

/// The ranks of a group. Every rank of the parent takes part.
pub fn MPI_Comm_create(comm: MPI_Comm, group: MPI_Group, newcomm: NewOrKept<MPI_Comm>) -> Result {
    let group = &group.get()?.core;
    derive(comm, MPI_INFO_NULL, newcomm, |core| core.create(group))
}

/// The ranks of a group. Only they take part.
pub fn MPI_Comm_create_group(
    comm: MPI_Comm,
    group: MPI_Group,
    tag: c_int,
    newcomm: NewOrKept<MPI_Comm>,
) -> Result {
    let group = &group.get()?.core;
    derive(comm, MPI_INFO_NULL, newcomm, |core| core.create_group(group, tag))
}

/// The intercommunicator between the ranks of two communicators.
pub fn MPI_Intercomm_create(
    local_comm: MPI_Comm,
    local_leader: c_int,
    peer_comm: MPI_Comm,
    remote_leader: c_int,
    tag: c_int,
    newintercomm: NewOrKept<MPI_Comm>,
) -> Result {
    let peer = peer_comm.find().map(|peer| (&peer.core, remote_leader as usize));
    let (process, leader) = (process()?, local_leader as usize);
    derive(local_comm, MPI_INFO_NULL, newintercomm, |core| {
        core.connect(leader, peer, tag, |swap| introduce(process, core, leader, swap))
    })
}

/// The intracommunicator of an intercommunicator's two groups.
pub fn MPI_Intercomm_merge(intercomm: MPI_Comm, high: c_int, newintracomm: NewOrKept<MPI_Comm>) -> Result {
    derive(intercomm, MPI_INFO_NULL, newintracomm, |core| core.merge(high != 0))
}

/// What a communicator with no parent is made with: a string for a tag, hints, and its error handler.
pub struct Terms(pub In<c_char>, pub MPI_Info, pub MPI_Errhandler);

/// Stores a handle for what `make` makes of the communicator of `group`, given a tag that stands for
/// `stringtag`. The group, in the world's context and with the program's handler, stands in for a parent.
fn from_group(
    (name, group): (Name, MPI_Group),
    Terms(stringtag, info, errhandler): Terms,
    newcomm: Out<MPI_Comm>,
    make: impl FnOnce(Comm, c_int) -> shrimpi_core::Result<Comm>,
) -> Result {
    let slot = HandlerSlot::of::<CommObject>(errhandler)?;
    let create = || {
        let (GroupObject { core: group, session }, runtime) = (group.get()?, process()?.world.runtime());
        let tag = shrimpi_core::digest(stringtag.bytes()?) as c_int & c_int::MAX;
        let Some(core) = Comm::assemble(runtime, Context::WORLD, group.clone(), None) else {
            return newcomm.set(Handle::NULL);
        };
        let stand_in = CommObject { session: session.clone(), ..CommObject::new(core, slot.clone(), "") };
        let stand_in = MPI_Comm::new(stand_in)?;
        let made = |parent: &Comm| parent.create_group(group, tag)?.map(|comm| make(comm, tag)).transpose();
        derive(stand_in, info, newcomm, made).and(stand_in.remove().map(drop))
    };
    create().map_err(|error| error.raised_for::<CommObject>(name, &slot))
}

/// The ranks of a group, with no parent.
pub fn MPI_Comm_create_from_group(
    group: MPI_Group,
    terms: Terms,
    newcomm: NewOrKept<MPI_Comm>,
    name: Name,
) -> Result {
    from_group((name, group), terms, newcomm, |comm, _| Ok(comm))
}

/// The intercommunicator between two groups, with no parent.
pub fn MPI_Intercomm_create_from_groups(
    local_group: MPI_Group,
    local_leader: c_int,
    remote_group: MPI_Group,
    remote_leader: c_int,
    terms: Terms,
    newintercomm: NewOrKept<MPI_Comm>,
) -> Result {
    if local_group == MPI_GROUP_EMPTY || remote_group == MPI_GROUP_EMPTY {
        return newintercomm.set(Handle::NULL);
    }
    let (process, call) = (process()?, ("MPI_Intercomm_create_from_groups", local_group));
    from_group(call, terms, newintercomm, |comm, tag| {
        let remote = remote_group.find().map(|remote| remote.core.clone());
        let both = Comm::assemble(comm.runtime(), Context::WORLD, comm.group().clone(), remote);
        let peer = both.as_ref().filter(|both| both.is_inter()).zip(Some(remote_leader as usize));
        comm.connect(local_leader as usize, peer, tag, |swap| {
            introduce(process, &comm, local_leader as usize, swap)
        })
    })
}
