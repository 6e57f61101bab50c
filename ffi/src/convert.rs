//! Handles as integers. Every valid handle fits in an `int`, so a conversion keeps its bits.

use crate::prelude::*;

/// A handle as Fortran holds it.
pub fn MPI_Kind_c2f<T: Object>(handle: Handle<T>) -> MPI_Fint {
    handle.bits() as MPI_Fint
}

/// The handle that Fortran holds as `integer`.
pub fn MPI_Kind_f2c<T: Object>(integer: MPI_Fint) -> Handle<T> {
    Handle::from_bits(integer as u32)
}

/// A handle as an `int`.
pub fn MPI_Kind_toint<T: Object>(handle: Handle<T>) -> c_int {
    MPI_Kind_c2f(handle)
}

/// The handle that `integer` came from.
pub fn MPI_Kind_fromint<T: Object>(integer: c_int) -> Handle<T> {
    MPI_Kind_f2c(integer)
}
