//! Communicators.

use shrimpi_core::Comm;

use crate::prelude::*;

/// What an `MPI_Comm` names.
pub struct CommObject {
    /// The communicator itself.
    pub core: Comm,
    /// Its buffer for buffered sends. A new communicator has none.
    pub attachment: crate::p2p::buffered::Attachment,
    /// Its error handler.
    pub errhandler: crate::errors::handler::HandlerSlot,
}

impl Object for CommObject {
    const NOUN: &str = "communicator";
    const NULL: Constant = MPI_COMM_NULL;
    const CLASS: Constant = MPI_ERR_COMM;

    #[inline(always)]
    fn table() -> &'static Table<Self> {
        static TABLE: Table<CommObject> = Table::new();
        &TABLE
    }
}

/// Defines the predefined communicators.
pub(crate) fn start<A: Abi>(world: &Comm, alone: &Comm, _appnum: Option<i32>, _universe: Option<i32>) {
    for (handle, core) in [(MPI_COMM_WORLD, world.clone()), (MPI_COMM_SELF, alone.clone())] {
        MPI_Comm::<A>::define(
            handle,
            CommObject { core, attachment: Default::default(), errhandler: Default::default() },
        );
    }
}

/// The first step of `MPI_Finalize`.
pub(crate) fn finish<A: Abi>() -> Result<()> {
    MPI_Comm::<A>::of(MPI_COMM_SELF).get().map(drop)
}

/// This process's rank.
pub fn MPI_Comm_rank<A: Abi>(comm: MPI_Comm<A>, rank: Out<c_int>) -> Result<()> {
    rank.set(comm.get()?.core.rank() as c_int)
}

/// The number of ranks.
pub fn MPI_Comm_size<A: Abi>(comm: MPI_Comm<A>, size: Out<c_int>) -> Result<()> {
    size.set(comm.get()?.core.size() as c_int)
}
