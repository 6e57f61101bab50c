//! The two ABIs, and the two widths of a count.

use std::fmt::Display;

use crate::prelude::*;

/// An address, or a distance in bytes.
pub type MPI_Aint = isize;
/// A count of the `_c` functions.
pub type MPI_Count = i64;
/// A place in a file.
pub type MPI_Offset = i64;
/// A Fortran `INTEGER`.
pub type MPI_Fint = c_int;
/// `MPI_Aint` in a function's plain form and `MPI_Count` in its `_c` form; both have 64 bits.
pub type AintOrCount = isize;
/// `int` in a function's plain form and `MPI_Aint` in its `_c` form.
pub type Displacement<C> = <C as Count>::Displacement;
/// A parameter that only a function's `_c` form has.
pub type Large<T> = Option<T>;
/// The `...` of a C function that never reads it.
pub type Variadic = usize;

/// The name of the C function that was called. It is no parameter in C.
pub type Name = &'static str;

const _: () = assert!(size_of::<MPI_Aint>() == size_of::<MPI_Count>(), "shrimpi needs a 64-bit target");

/// The value of `MPI_UNWEIGHTED`. The MPICH ABI reads it from a variable, so we choose it.
pub const MPI_UNWEIGHTED: usize = 10;
/// The value of `MPI_WEIGHTS_EMPTY`, likewise.
pub const MPI_WEIGHTS_EMPTY: usize = 11;

/// Whether this build has the ABI of MPI 5.0, chapter 20, and not that of MPICH, Intel MPI, MVAPICH and Cray MPI.
pub const IS_STANDARD: bool = cfg!(standard_abi);

/// The value for this ABI.
pub const fn either(mpich: i64, standard: i64) -> i64 {
    if IS_STANDARD { standard } else { mpich }
}

/// An integer argument from C, of any width.
pub trait Integer: Copy + Display + TryFrom<i64> + Send + Sync + 'static {
    /// The same number in 64 bits.
    fn wide(self) -> i64;

    /// The number as a count of items; `MPI_ERR_COUNT` if it is negative.
    #[inline(always)]
    fn count(self) -> Result<usize> {
        usize::try_from(self.wide()).map_err(|_| negative_count(self.wide()))
    }

    /// The same for any other number, which the error of `class` calls `what`.
    fn natural(self, class: c_int, what: &str) -> Result<usize> {
        usize::try_from(self.wide()).map_err(|_| fail!(class, "the {what} {self} is negative"))
    }

    /// `value`; `MPI_ERR_VALUE_TOO_LARGE` if it does not fit.
    fn exactly(value: usize) -> Result<Self> {
        let advice = "use the function's _c form";
        Self::fitting(value)
            .ok_or_else(|| fail!(MPI_ERR_VALUE_TOO_LARGE, "{value} does not fit in an int; {advice}"))
    }

    /// `value`, or `MPI_UNDEFINED` if it does not fit.
    fn or_undefined(value: impl TryInto<i64>) -> Self {
        Self::fitting(value).unwrap_or_else(Self::undefined)
    }

    /// `value`, if it fits.
    fn fitting(value: impl TryInto<i64>) -> Option<Self> {
        Self::try_from(value.try_into().ok()?).ok()
    }

    /// `MPI_UNDEFINED`.
    fn undefined() -> Self {
        Self::fitting(MPI_UNDEFINED).expect("MPI_UNDEFINED fits in an int")
    }
}

impl<T: Copy + Display + TryFrom<i64> + TryInto<i64> + Send + Sync + 'static> Integer for T {
    #[inline(always)]
    fn wide(self) -> i64 {
        // None is wider.
        self.try_into().unwrap_or(i64::MAX)
    }
}

#[cold]
fn negative_count(count: i64) -> Error {
    fail!(MPI_ERR_COUNT, "the count {count} is negative")
}

/// The type of a function's counts: `int` in its plain form, `MPI_Count` in its `_c` form.
pub trait Count: Integer + Into<MPI_Count> {
    /// Whether this is the `_c` form.
    const LARGE: bool;
    /// The type of the displacements that go with such counts.
    type Displacement: Integer;
}

impl Count for c_int {
    const LARGE: bool = false;
    type Displacement = c_int;
}

impl Count for MPI_Count {
    const LARGE: bool = true;
    type Displacement = MPI_Aint;
}
