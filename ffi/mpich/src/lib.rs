//! The C functions of shrimpi in the MPICH ABI. Whatever links this crate is itself `libmpi.so.12` to the C code
//! in its process, so both languages have one runtime.
//!
//! - A Rust program [lends](to_c) communicators to C libraries. If those are shared ones, its build script prints
//!   `cargo::rustc-link-arg=-rdynamic`.
//! - A Rust library [takes](from_c) those of a C program. It is linked before `-lmpi`, or is in `LD_PRELOAD`.
//! - A `cdylib` that says [`extend!`] is an MPI library with algorithms or transports of its own.

mod bindings;
mod intel;
mod interop;
mod lacking;

use std::ffi::{c_int, c_void};

pub use interop::{Handle, from_c, init, to_c};
#[doc(hidden)]
pub use shrimpi::start::EXTENDED;
use shrimpi_ffi::{Out, OutPointer};

#[allow(unused, clippy::all, clippy::undocumented_unsafe_blocks)]
mod exports {
    type A = shrimpi_ffi::Mpich;
    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}

#[unsafe(no_mangle)]
static MPI_UNWEIGHTED: usize = shrimpi_ffi::MPI_UNWEIGHTED;
#[unsafe(no_mangle)]
static MPI_WEIGHTS_EMPTY: usize = shrimpi_ffi::MPI_WEIGHTS_EMPTY;
#[unsafe(no_mangle)]
static MPI_T_PVAR_ALL_HANDLES: usize = shrimpi_ffi::tools::counters::ALL_HANDLES;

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
    copy.set(value).and_then(|()| keep.set(1)).map_or_else(|error| error.code::<shrimpi_ffi::Mpich>(), |()| 0)
}
