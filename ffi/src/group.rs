//! Groups.

use crate::prelude::*;

/// What an `MPI_Group` names.
pub struct GroupObject {}

impl Object for GroupObject {
    const NOUN: &str = "group";
    const NULL: Constant = MPI_GROUP_NULL;
    const CLASS: Constant = MPI_ERR_GROUP;

    #[inline(always)]
    fn table() -> &'static Table<Self> {
        static TABLE: Table<GroupObject> = Table::new();
        &TABLE
    }
}
