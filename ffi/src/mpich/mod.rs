//! The symbols that only the MPICH ABI has.

mod bindings;
mod intel;
pub mod interop;
mod lacking;

use crate::prelude::*;

#[unsafe(no_mangle)]
static MPI_UNWEIGHTED: usize = crate::abi::MPI_UNWEIGHTED;
#[unsafe(no_mangle)]
static MPI_WEIGHTS_EMPTY: usize = crate::abi::MPI_WEIGHTS_EMPTY;
#[unsafe(no_mangle)]
static MPI_T_PVAR_ALL_HANDLES: usize = crate::tools::counters::ALL_HANDLES;

// A Fortran binding stores the addresses of its own objects here.
#[unsafe(no_mangle)]
static mut MPI_F_STATUS_IGNORE: usize = 0;
#[unsafe(no_mangle)]
static mut MPI_F_STATUSES_IGNORE: usize = 0;
#[unsafe(no_mangle)]
static mut MPI_F08_STATUS_IGNORE: usize = 0;
#[unsafe(no_mangle)]
static mut MPI_F08_STATUSES_IGNORE: usize = 0;

// The values of a LOGICAL, which the Fortran library of MPICH 5 reads.
#[unsafe(no_mangle)]
static MPIR_fortran_true: i32 = 1;
#[unsafe(no_mangle)]
static MPIR_fortran_false: i32 = 0;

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
