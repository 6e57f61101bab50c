//! Files.

use crate::errors::handler::{Handled, HandlerSlot};
use crate::prelude::*;

/// What an `MPI_File` names.
pub struct FileObject {
    errhandler: HandlerSlot,
}

impl Object for FileObject {
    const NOUN: &str = "file";
    const NULL: Constant = MPI_FILE_NULL;
    const CLASS: Constant = MPI_ERR_FILE;
    // Its null handle in the MPICH ABI is 0, which has no kind.
    const KIND: u32 = 9;

    #[inline(always)]
    fn table() -> &'static Table<Self> {
        static TABLE: Table<FileObject> = Table::new();
        &TABLE
    }
}

impl Handled for FileObject {
    fn errhandler(&self) -> &HandlerSlot {
        &self.errhandler
    }
}
