//! Reductions.

use crate::prelude::*;

/// What an `MPI_Op` names.
pub struct OpObject {
    /// The reduction itself.
    pub core: shrimpi_core::op::Op,
}

impl Object for OpObject {
    const NOUN: &str = "reduction";
    const NULL: Constant = MPI_OP_NULL;
    const CLASS: Constant = MPI_ERR_OP;

    #[inline(always)]
    fn table() -> &'static Table<Self> {
        static TABLE: Table<OpObject> = Table::new();
        &TABLE
    }
}
