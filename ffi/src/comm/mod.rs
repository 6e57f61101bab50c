//! Communicators.

pub mod create;
pub mod hardware;

use shrimpi::start::Process;
use shrimpi_core::comm::SendBuffer;
use shrimpi_core::group::{Group, Likeness};

use crate::attribute::{self, Cached, Holder};
use crate::group::likeness;
use crate::hints::{Hinted, Key, flag};

use crate::prelude::*;

/// What an `MPI_Comm` names.
#[derive(AsRef)]
pub struct CommObject {
    pub core: Comm,
    #[as_ref]
    pub errhandler: HandlerSlot,
    #[as_ref]
    attachment: SendBuffer,
    /// The buffer of the session that it stems from.
    pub session: Option<SendBuffer>,

    #[as_ref]
    cached: Cached,
    #[as_ref]
    hints: InfoObject,
}

impl Holder for CommObject {
    fn predefined(&self, keyval: c_int) -> Option<Option<*mut c_void>> {
        attribute::predefined::get(keyval)
    }

    fn announce(&self, name: &str) {
        self.core.runtime().lock().set_comm_name(self.core.context(), Some(name.into()));
    }
}

impl Hinted for CommObject {
    // Matching is as quick without them.
    const KEYS: &[Key] = &[
        flag("mpi_assert_no_any_tag"),
        flag("mpi_assert_no_any_source"),
        flag("mpi_assert_exact_length"),
        flag("mpi_assert_allow_overtaking"),
        flag("mpi_assert_strict_persistent_collective_ordering"),
    ];
}

impl CommObject {
    pub fn new(core: Comm, errhandler: HandlerSlot, name: &str) -> Self {
        let (attachment, session, hints) = Default::default();
        Self { core, errhandler, attachment, session, cached: Cached::named(name), hints }
    }
}

/// Defines `MPI_GROUP_EMPTY` and `MPI_INFO_ENV`.
pub fn define() {
    MPI_GROUP_EMPTY.define(GroupObject { core: Group::first(0), session: None });
    MPI_INFO_ENV.define(InfoObject::of_process());
}

/// Defines the predefined communicators.
pub fn start(process: &Process) {
    for ((comm, name), core) in
        named!(MPI_COMM_WORLD, MPI_COMM_SELF).into_iter().zip([&process.world, &process.alone])
    {
        comm.define(CommObject::new(core.clone(), HandlerSlot::default(), name));
    }
    MPI_INFO_ENV.find().inspect(|it| it.set("maxprocs", process.world.size().to_string()));
}

/// The first step of `MPI_Finalize`: libraries clean up in the delete callbacks of these attributes.
pub fn finish() -> Result {
    [MPI_COMM_SELF, MPI_COMM_WORLD].into_iter().try_for_each(attribute::clear)
}

/// This process's rank in the local group.
pub fn MPI_Comm_rank(comm: MPI_Comm, rank: Out<c_int>) -> Result {
    rank.set(comm.get()?.core.rank() as c_int)
}

/// The size of the local group.
pub fn MPI_Comm_size(comm: MPI_Comm, size: Out<c_int>) -> Result {
    size.set(comm.get()?.core.size() as c_int)
}

/// The local group.
pub fn MPI_Comm_group(comm: MPI_Comm, group: New<MPI_Group>) -> Result {
    group.hand_over(comm.get()?.core.group().clone(), &comm.get()?.session)
}

/// Whether it is an intercommunicator.
pub fn MPI_Comm_test_inter(comm: MPI_Comm, flag: Out<c_int>) -> Result {
    flag.set(comm.get()?.core.is_inter().into())
}

/// The size of an intercommunicator's remote group.
pub fn MPI_Comm_remote_size(comm: MPI_Comm, size: Out<c_int>) -> Result {
    size.set(comm.get()?.core.remote()?.size() as c_int)
}

/// An intercommunicator's remote group.
pub fn MPI_Comm_remote_group(comm: MPI_Comm, group: New<MPI_Group>) -> Result {
    group.hand_over(comm.get()?.core.remote()?.clone(), &comm.get()?.session)
}

/// How alike two communicators are.
pub fn MPI_Comm_compare(comm1: MPI_Comm, comm2: MPI_Comm, result: Out<c_int>) -> Result {
    result.set(likeness(comm1.get()?.core.compare(&comm2.get()?.core)))
}

/// Deletes a communicator's attributes, and ends its handle.
pub fn free(handle: MPI_Comm) -> Result<Comm> {
    if !handle.is_predefined() {
        attribute::clear(handle)?;
        let core = &handle.get()?.core;
        core.runtime().lock().set_comm_name(core.context(), None);
        crate::dynamic::forget_if_parent(handle);
    }
    handle.remove().map(|object| object.core)
}

/// A handle for a communicator of Rust code's.
pub fn lend(core: &Comm) -> Result<MPI_Comm> {
    if MPI_COMM_WORLD.get()?.core.compare(core) == Likeness::Identical {
        return Ok(MPI_COMM_WORLD);
    }
    Handle::new(CommObject::new(core.clone(), HandlerSlot::default(), ""))
}

/// Deletes a communicator's attributes, and frees it. Its pending operations go on.
pub fn MPI_Comm_free(comm: Out<MPI_Comm>) -> Result {
    free(comm.get()?).and_then(|_| comm.set(Handle::NULL))
}

/// Frees a communicator, once every rank is done with it. Jobs that have no other in common then part.
pub fn MPI_Comm_disconnect(comm: Out<MPI_Comm>) -> Result {
    let (origin, core) = (Origin::of(comm.get()?), free(comm.get()?)?);
    comm.set(Handle::NULL)?;
    shrimpi::dynamic::disconnect(core).map_err(|error| Error::from(error).at(origin))
}
