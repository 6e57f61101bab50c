//! Windows.

use crate::errors::handler::{Handled, HandlerSlot};
use crate::prelude::*;

/// What an `MPI_Win` names.
pub struct WinObject {
    errhandler: HandlerSlot,
}

impl Object for WinObject {
    const NOUN: &str = "window";
    const NULL: Constant = MPI_WIN_NULL;
    const CLASS: Constant = MPI_ERR_WIN;

    #[inline(always)]
    fn table() -> &'static Table<Self> {
        static TABLE: Table<WinObject> = Table::new();
        &TABLE
    }
}

impl Handled for WinObject {
    fn errhandler(&self) -> &HandlerSlot {
        &self.errhandler
    }
}
