//! The two ABIs, and the two widths of a count.

use std::ffi::{c_int, c_void};
use std::fmt::Display;

use crate::constants::Constant;
use crate::{Result, fail};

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
/// The `...` of a C function that never reads it.
pub type Variadic = usize;

const _: () = assert!(size_of::<MPI_Aint>() == size_of::<MPI_Count>(), "shrimpi needs a 64-bit target");

/// The value of `MPI_UNWEIGHTED`. The MPICH ABI reads it from a variable, so we choose it.
pub const MPI_UNWEIGHTED: usize = 10;
/// The value of `MPI_WEIGHTS_EMPTY`, likewise.
pub const MPI_WEIGHTS_EMPTY: usize = 11;

/// How C programs spell handles, statuses and constants.
pub trait Abi: Copy + Send + Sync + 'static {
    /// Whether this is the standard ABI.
    const STANDARD: bool;
    /// The integer that has a handle's layout.
    type Handle: Copy + Eq + Into<u64> + Send + Sync;
    /// The words of a status.
    type Status: Copy + Default + AsRef<[c_int]> + AsMut<[c_int]> + Send + Sync;
    /// Where a status keeps the two words that hold the length and the cancelled flag.
    const STATUS_LENGTH: usize;

    /// The handle with these bits.
    fn handle(bits: u32) -> Self::Handle;

    /// This ABI's value of `constant`.
    #[inline(always)]
    fn value(constant: Constant) -> i64 {
        if Self::STANDARD { constant.standard } else { constant.mpich }
    }

    /// This ABI's value of an `int` constant.
    #[inline(always)]
    fn int(constant: Constant) -> c_int {
        Self::value(constant) as c_int
    }

    /// Whether `pointer` is a special one, such as `MPI_IN_PLACE`.
    #[inline(always)]
    fn is(pointer: *const c_void, special: Constant) -> bool {
        pointer.addr() as i64 == Self::value(special)
    }
}

/// The ABI of MPICH, Intel MPI, MVAPICH and Cray MPI: `libmpi.so.12`.
#[derive(Clone, Copy)]
pub struct Mpich;

impl Abi for Mpich {
    const STANDARD: bool = false;
    type Handle = u32;
    type Status = [c_int; 5];
    const STATUS_LENGTH: usize = 0;

    #[inline(always)]
    fn handle(bits: u32) -> u32 {
        bits
    }
}

/// The ABI of MPI 5.0, chapter 20: `libmpi_abi.so.1`.
#[derive(Clone, Copy)]
pub struct Standard;

impl Abi for Standard {
    const STANDARD: bool = true;
    type Handle = u64;
    type Status = [c_int; 8];
    const STATUS_LENGTH: usize = 3;

    #[inline(always)]
    fn handle(bits: u32) -> u64 {
        bits.into()
    }
}

/// ABI `A`, for the handle of a file, which has a pointer's size in both.
#[derive(Clone, Copy)]
pub struct Wide<A>(A);

impl<A: Abi> Abi for Wide<A> {
    const STANDARD: bool = A::STANDARD;
    type Handle = u64;
    type Status = A::Status;
    const STATUS_LENGTH: usize = A::STATUS_LENGTH;

    #[inline(always)]
    fn handle(bits: u32) -> u64 {
        bits.into()
    }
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

    /// `value`; `MPI_ERR_VALUE_TOO_LARGE` if it does not fit.
    fn exactly(value: impl TryInto<i64> + Display + Copy) -> Result<Self> {
        Self::fitting(value).ok_or_else(|| {
            fail!(MPI_ERR_VALUE_TOO_LARGE, "{value} does not fit in an int; use the function's _c form")
        })
    }

    /// `value`, or `MPI_UNDEFINED` if it does not fit.
    fn or_undefined(value: impl TryInto<i64>) -> Self {
        Self::fitting(value).unwrap_or_else(Self::undefined)
    }

    /// `value`, if it fits.
    fn fitting(value: impl TryInto<i64>) -> Option<Self> {
        Self::try_from(value.try_into().ok()?).ok()
    }

    /// `MPI_UNDEFINED`, which the ABIs agree on.
    fn undefined() -> Self {
        Self::fitting(crate::constants::MPI_UNDEFINED.standard).expect("MPI_UNDEFINED fits in an int")
    }
}

#[cold]
fn negative_count(count: i64) -> crate::Error {
    fail!(MPI_ERR_COUNT, "the count {count} is negative")
}

impl Integer for c_int {
    #[inline(always)]
    fn wide(self) -> i64 {
        self.into()
    }
}

impl Integer for MPI_Count {
    #[inline(always)]
    fn wide(self) -> i64 {
        self
    }
}

impl Integer for MPI_Aint {
    #[inline(always)]
    fn wide(self) -> i64 {
        self as i64
    }
}

/// The type of a function's counts: `int` in its plain form, `MPI_Count` in its `_c` form.
pub trait Count: Integer {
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
