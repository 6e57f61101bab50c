//! Communicators.

pub mod create;
pub mod hardware;
pub mod hints;

use std::sync::Mutex;

use shrimpi::start::Process;
use shrimpi_core::Comm;
use shrimpi_core::group::Group;

use self::hints::Hints;
use crate::attribute::{self, Attributes};
use crate::errors::handler::{Handled, HandlerSlot, Origin};
use crate::group::{GroupObject, likeness};
use crate::info::InfoObject;
use crate::lock::lock;
use crate::prelude::*;
use shrimpi_core::comm::SendBuffer;

/// What an `MPI_Comm` names.
pub struct CommObject {
    /// The communicator itself.
    pub core: Comm,
    /// Its error handler.
    pub errhandler: HandlerSlot,
    /// Its buffer for buffered sends.
    pub attachment: SendBuffer,
    /// That of the session that it stems from.
    pub(crate) session: Option<SendBuffer>,
    pub(crate) attributes: Attributes,
    hints: Hints,
    name: Mutex<Vec<u8>>,
}

crate::handle::object!(CommObject, "communicator", MPI_COMM_NULL, MPI_ERR_COMM);

impl Handled for CommObject {
    #[inline(always)]
    fn errhandler(&self) -> &HandlerSlot {
        &self.errhandler
    }
}

impl CommObject {
    pub(crate) fn new(core: Comm, errhandler: HandlerSlot, name: &str) -> Self {
        let (attachment, session, attributes, hints) = Default::default();
        Self { core, errhandler, attachment, session, attributes, hints, name: Mutex::new(name.into()) }
    }
}

/// Defines `MPI_GROUP_EMPTY` and `MPI_INFO_ENV`.
pub(crate) fn define<A: Abi>() {
    MPI_Group::<A>::define(MPI_GROUP_EMPTY, GroupObject { core: Group::first(0), session: None });
    MPI_Info::<A>::define(MPI_INFO_ENV, InfoObject::of_process());
}

/// Defines the predefined communicators.
pub(crate) fn start<A: Abi>(process: &Process) {
    for (constant, core) in [(MPI_COMM_WORLD, process.world()), (MPI_COMM_SELF, process.alone())] {
        MPI_Comm::<A>::define(constant, CommObject::new(core.clone(), HandlerSlot::default(), constant.name));
    }
    MPI_Info::<A>::of(MPI_INFO_ENV)
        .find()
        .inspect(|it| it.set("maxprocs", process.world().size().to_string()));
}

/// The first step of `MPI_Finalize`: libraries clean up in the delete callbacks of these attributes.
pub(crate) fn finish<A: Abi>() -> Result<()> {
    [MPI_COMM_SELF, MPI_COMM_WORLD].into_iter().try_for_each(|comm| attribute::clear(MPI_Comm::<A>::of(comm)))
}

/// This process's rank in the local group.
pub fn MPI_Comm_rank<A: Abi>(comm: MPI_Comm<A>, rank: Out<c_int>) -> Result<()> {
    rank.set(comm.get()?.core.rank() as c_int)
}

/// The size of the local group.
pub fn MPI_Comm_size<A: Abi>(comm: MPI_Comm<A>, size: Out<c_int>) -> Result<()> {
    size.set(comm.get()?.core.size() as c_int)
}

/// The local group.
pub fn MPI_Comm_group<A: Abi>(comm: MPI_Comm<A>, group: New<MPI_Group<A>>) -> Result<()> {
    group.hand_over(comm.get()?.core.group().clone(), &comm.get()?.session)
}

/// Whether it is an intercommunicator.
pub fn MPI_Comm_test_inter<A: Abi>(comm: MPI_Comm<A>, flag: Out<c_int>) -> Result<()> {
    flag.set(comm.get()?.core.is_inter().into())
}

/// The size of an intercommunicator's remote group.
pub fn MPI_Comm_remote_size<A: Abi>(comm: MPI_Comm<A>, size: Out<c_int>) -> Result<()> {
    size.set(comm.get()?.core.remote()?.size() as c_int)
}

/// An intercommunicator's remote group.
pub fn MPI_Comm_remote_group<A: Abi>(comm: MPI_Comm<A>, group: New<MPI_Group<A>>) -> Result<()> {
    group.hand_over(comm.get()?.core.remote()?.clone(), &comm.get()?.session)
}

/// How alike two communicators are.
pub fn MPI_Comm_compare<A: Abi>(comm1: MPI_Comm<A>, comm2: MPI_Comm<A>, result: Out<c_int>) -> Result<()> {
    result.set(likeness::<A>(comm1.get()?.core.compare(&comm2.get()?.core)))
}

/// Names a communicator.
pub fn MPI_Comm_set_name<A: Abi>(comm: MPI_Comm<A>, comm_name: In<c_char>) -> Result<()> {
    let (comm, name) = (comm.get()?, comm_name.bytes()?);
    *lock(&comm.name) = name.to_vec();
    let shown = String::from_utf8_lossy(&name[..name.len().min(A::int(MPI_MAX_OBJECT_NAME) as usize)]);
    comm.core.runtime().lock().set_comm_name(comm.core.context(), Some(shown.into()));
    Ok(())
}

/// The name of a communicator, cut to `MPI_MAX_OBJECT_NAME`.
pub fn MPI_Comm_get_name<A: Abi>(
    comm: MPI_Comm<A>,
    comm_name: Out<c_char>,
    resultlen: Out<c_int>,
) -> Result<()> {
    let name = if comm.is_null() { MPI_COMM_NULL.name.into() } else { lock(&comm.get()?.name).clone() };
    resultlen.set(comm_name.set_text(name, A::int(MPI_MAX_OBJECT_NAME))?)
}

/// Deletes a communicator's attributes, and ends its handle.
fn free<A: Abi>(comm: Out<MPI_Comm<A>>) -> Result<Comm> {
    let handle = comm.get()?;
    if !handle.is_predefined() {
        attribute::clear(handle)?;
        let core = &handle.get()?.core;
        core.runtime().lock().set_comm_name(core.context(), None);
        crate::dynamic::forget_if_parent(handle);
    }
    comm.free().map(|object| object.core)
}

/// A handle for a communicator of Rust code's.
pub fn lend<A: Abi>(core: &Comm) -> Result<MPI_Comm<A>> {
    let world = MPI_Comm::<A>::of(MPI_COMM_WORLD);
    if world.get()?.core.compare(core) == shrimpi_core::group::Likeness::Identical {
        return Ok(world);
    }
    Handle::new(CommObject::new(core.clone(), HandlerSlot::default(), ""))
}

/// Frees such a handle, unless it is the world's or MPI has ended.
pub fn take_back<A: Abi>(mut comm: MPI_Comm<A>) {
    if !comm.is_predefined() {
        // SAFETY: it points to a handle for the whole call.
        let _ = free::<A>(unsafe { Out::untyped((&raw mut comm).cast()) });
    }
}

/// Deletes a communicator's attributes, and frees it. Its pending operations go on.
pub fn MPI_Comm_free<A: Abi>(comm: Out<MPI_Comm<A>>) -> Result<()> {
    free(comm).map(drop)
}

/// Frees a communicator, once every rank is done with it. Jobs that have no other in common then part.
pub fn MPI_Comm_disconnect<A: Abi>(comm: Out<MPI_Comm<A>>) -> Result<()> {
    let origin = Origin::of(comm.get()?);
    shrimpi::dynamic::disconnect(free(comm)?).map_err(|error| Error::from(error).at(origin))
}
