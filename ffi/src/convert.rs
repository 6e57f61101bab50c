//! Handles as integers. Every valid handle fits in an `int`, so a conversion keeps its bits.

use crate::prelude::*;

/// A handle as Fortran holds it.
#[doc(alias = "MPI_Kind_toint")]
pub fn MPI_Kind_c2f<T: Object>(handle: Handle<T>) -> MPI_Fint {
    handle.bits() as MPI_Fint
}

/// The handle that Fortran holds as `integer`.
#[doc(alias = "MPI_Kind_fromint")]
pub fn MPI_Kind_f2c<T: Object>(integer: MPI_Fint) -> Handle<T> {
    Handle::from_bits(integer as u32)
}
