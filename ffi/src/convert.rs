//! Handles as integers.
//!
//! Every valid handle fits in an `int`, so a conversion keeps its bits. Each function here stands
//! for one per kind of handle: `MPI_Handle_c2f` is `MPI_Comm_c2f`, `MPI_Type_c2f`, and so on.

use crate::prelude::*;

/// A handle of any kind.
pub trait AnyHandle {
    /// Its bits.
    fn to_int(self) -> c_int;
    /// The handle with these bits.
    fn from_int(int: c_int) -> Self;
}

impl<A: Abi, T> AnyHandle for Handle<A, T> {
    fn to_int(self) -> c_int {
        self.bits() as c_int
    }

    fn from_int(int: c_int) -> Self {
        Self::from_bits(int as u32)
    }
}

/// A handle as Fortran holds it.
pub fn MPI_Handle_c2f<H: AnyHandle>(handle: H) -> MPI_Fint {
    handle.to_int()
}

/// The handle that Fortran holds as `integer`.
pub fn MPI_Handle_f2c<H: AnyHandle>(integer: MPI_Fint) -> H {
    H::from_int(integer)
}

/// A handle as an `int`.
pub fn MPI_Handle_toint<H: AnyHandle>(handle: H) -> c_int {
    handle.to_int()
}

/// The handle that `integer` came from.
pub fn MPI_Handle_fromint<H: AnyHandle>(integer: c_int) -> H {
    H::from_int(integer)
}
