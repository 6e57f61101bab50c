//! Hints.

use crate::prelude::*;

/// What an `MPI_Info` names.
pub struct InfoObject {}

impl Object for InfoObject {
    const NOUN: &str = "info object";
    const NULL: Constant = MPI_INFO_NULL;
    const CLASS: Constant = MPI_ERR_INFO;

    #[inline(always)]
    fn table() -> &'static Table<Self> {
        static TABLE: Table<InfoObject> = Table::new();
        &TABLE
    }
}
