//! Datatypes.

use crate::prelude::*;

/// What an `MPI_Datatype` names.
pub struct TypeObject {
    /// The datatype itself.
    pub core: shrimpi_core::datatype::Datatype,
}

impl Object for TypeObject {
    const NOUN: &str = "datatype";
    const NULL: Constant = MPI_DATATYPE_NULL;
    const CLASS: Constant = MPI_ERR_TYPE;

    #[inline(always)]
    fn table() -> &'static Table<Self> {
        static TABLE: Table<TypeObject> = Table::new();
        &TABLE
    }
}
