//! The symbols that only the MPICH ABI has.

pub mod bindings;
mod intel;
pub mod interop;
mod lacking;

use crate::prelude::*;

/// Exports variables that have one type and first value.
macro_rules! variables {
    ($($($name:ident)*: $type:ty = $value:expr;)*) => {$($(
        #[unsafe(no_mangle)]
        static mut $name: $type = $value;
    )*)*};
}

variables! {
    MPI_UNWEIGHTED: usize = crate::abi::MPI_UNWEIGHTED;
    MPI_WEIGHTS_EMPTY: usize = crate::abi::MPI_WEIGHTS_EMPTY;
    MPI_T_PVAR_ALL_HANDLES: usize = crate::tools::counters::ALL_HANDLES;
    // A Fortran binding stores the addresses of its own objects here.
    MPI_F_STATUS_IGNORE MPI_F_STATUSES_IGNORE MPI_F08_STATUS_IGNORE MPI_F08_STATUSES_IGNORE: usize = 0;
    // Intel's has these too.
    MPIR_F_MPI_BOTTOM MPIR_F_MPI_IN_PLACE MPIR_F_MPI_UNWEIGHTED MPIR_F_MPI_WEIGHTS_EMPTY: usize = 0;
    MPIR_F_MPI_BUFFER_AUTOMATIC MPI_F_ARGVS_NULL MPI_F_ERRCODES_IGNORE: usize = 0;
    // The values of a LOGICAL, which the Fortran libraries of MPICH 5 and of Intel read.
    MPIR_fortran_true MPII_F_TRUE: c_int = 1;
    MPIR_fortran_false MPII_F_FALSE: c_int = 0;
}

/// `MPI_COMM_DUP_FN` and its like: the copy callback that copies an attribute's value.
#[unsafe(export_name = "MPIR_Dup_fn")]
extern "C" fn copy_attribute(
    _object: c_int,
    _keyval: c_int,
    _state: *mut c_void,
    value: *mut c_void,
    copy: OutPointer,
    keep: Out<c_int>,
) -> c_int {
    copy.set(value).and_then(|()| keep.set(1)).map_or_else(|error| error.code(), |()| 0)
}
