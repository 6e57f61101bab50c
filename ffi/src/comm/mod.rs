//! Communicators.

use crate::prelude::*;

/// What an `MPI_Comm` names.
pub struct CommObject {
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
