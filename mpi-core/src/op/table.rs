//! Which kernel serves each predefined operation on each predefined type (MPI 4.1 §6.9.2).

use half::f16;

use super::arithmetic::{
    Band, Bor, Bxor, Complex, Land, Loc, Lor, Lxor, Max, Min, Pair, Prod, Sum, WrappingProd, WrappingSum,
};
use super::kernel::Combine;
use super::{Builtin, Kernel, Op, Reducer};
use crate::datatype::{Basic, Datatype, Kind, Scalar};
use crate::wide::{LongDouble, Quad};
use crate::{Error, Result, error};

impl Op {
    /// Ties the operation to `datatype`.
    ///
    /// A predefined operation takes the types that the standard lists, and derived types made of one
    /// of them. Anything else fails with [`ErrorClass::Op`](crate::ErrorClass::Op).
    #[inline]
    pub fn bind(&self, datatype: &Datatype) -> Result<Reducer> {
        let kernel = |op: Builtin| {
            datatype.element().and_then(|it| op.kernel(it)).ok_or_else(|| undefined(op, datatype))
        };
        let kernel = self.as_builtin().map(kernel).transpose()?;
        Ok(Reducer { op: self.clone(), kernel, datatype: datatype.clone() })
    }
}

impl Builtin {
    /// Its kernel on packed elements, if it is a reduction that is defined on them.
    #[inline(always)]
    pub fn kernel(self, element: Basic) -> Option<Kernel> {
        KERNELS[self as usize][element as usize]
    }
}

#[cold]
fn undefined(builtin: Builtin, datatype: &Datatype) -> Error {
    let name = builtin.name();
    if matches!(builtin, Builtin::Replace | Builtin::NoOp) {
        return error!(Op, "{name} is for one-sided communication only; choose a reduction such as MPI_SUM");
    }
    error!(
        Op,
        "{name} is not defined on {datatype}; use another datatype, or create an operation of your own"
    )
}

/// The kernel of each operation on packed elements of each type on which it is defined.
static KERNELS: [[Option<Kernel>; Basic::ALL.len()]; Builtin::ALL.len()] = {
    let mut table = [[None; _]; _];
    let mut cell = 0;
    while cell < Builtin::ALL.len() * Basic::ALL.len() {
        let (op, basic) = (cell / Basic::ALL.len(), cell % Basic::ALL.len());
        table[op][basic] = choose(Builtin::ALL[op], Basic::ALL[basic].kind());
        cell += 1;
    }
    table
};

/// The kernel of `$op` for the element type that `$key` selects: vector forms first, then scalar ones.
macro_rules! select {
    ($op:ty, $key:expr, $($fast:pat => $lane:ty),*; $($slow:pat => $element:ty),*) => {
        match $key {
            $($fast => Some(<$op as Combine<$lane>>::vector::<{ 64 / size_of::<$lane>() }> as Kernel),)*
            $($slow => Some(<$op as Combine<$element>>::scalar as Kernel),)*
            _ => None,
        }
    };
}

/// For operations on integers that give the same bits with or without a sign.
macro_rules! unsigned {
    ($op:ty, $scalar:expr) => {
        select!($op, $scalar.size(), 1 => u8, 2 => u16, 4 => u32, 8 => u64; 16 => u128)
    };
}

macro_rules! real {
    ($op:ty, $scalar:expr) => {
        select!($op, $scalar, F32 => f32, F64 => f64; F16 => f16, Extended => LongDouble, F128 => Quad)
    };
}

macro_rules! ordered {
    ($op:ty, $scalar:expr) => {
        select!($op, $scalar,
            I8 => i8, I16 => i16, I32 => i32, I64 => i64, U8 => u8, U16 => u16, U32 => u32, U64 => u64;
            I128 => i128)
    };
}

macro_rules! located {
    ($op:ty, $value:expr, $index:expr) => {
        select!($op, ($value.scalar(), $index.scalar()),;
            (I16, I32) => Pair<i16, i32>, (I32, I32) => Pair<i32, i32>, (I64, I32) => Pair<i64, i32>,
            (F32, I32) => Pair<f32, i32>, (F64, I32) => Pair<f64, i32>, (Extended, I32) => Pair<LongDouble, i32>,
            (F32, F32) => Pair<f32, f32>, (F64, F64) => Pair<f64, f64>)
    };
}

const fn choose(op: Builtin, kind: Kind) -> Option<Kernel> {
    use Scalar::*;
    match (op, kind) {
        (Builtin::Max, Kind::Integer(it)) => ordered!(Max, it),
        (Builtin::Min, Kind::Integer(it)) => ordered!(Min, it),
        (Builtin::Max, Kind::Real(it)) => real!(Max, it),
        (Builtin::Min, Kind::Real(it)) => real!(Min, it),
        (Builtin::Sum, Kind::Integer(it)) => unsigned!(WrappingSum, it),
        (Builtin::Prod, Kind::Integer(it)) => unsigned!(WrappingProd, it),
        (Builtin::Sum, Kind::Real(it) | Kind::Complex(it)) => real!(Sum, it),
        (Builtin::Prod, Kind::Real(it)) => real!(Prod, it),
        (Builtin::Prod, Kind::Complex(it)) => select!(Prod, it, F32 => Complex<f32>, F64 => Complex<f64>;
            F16 => Complex<f16>, Extended => Complex<LongDouble>, F128 => Complex<Quad>),
        (Builtin::Land, Kind::Integer(it) | Kind::Logical(it)) => unsigned!(Land, it),
        (Builtin::Lor, Kind::Integer(it) | Kind::Logical(it)) => unsigned!(Lor, it),
        (Builtin::Lxor, Kind::Integer(it) | Kind::Logical(it)) => unsigned!(Lxor, it),
        (Builtin::Band, Kind::Integer(it)) => unsigned!(Band, it),
        (Builtin::Bor, Kind::Integer(it)) => unsigned!(Bor, it),
        (Builtin::Bxor, Kind::Integer(it)) => unsigned!(Bxor, it),
        (Builtin::Band | Builtin::Bor | Builtin::Bxor, Kind::Byte) => choose(op, Kind::Integer(U8)),
        (Builtin::MaxLoc, Kind::Pair(value, index)) => located!(Loc<true>, value, index),
        (Builtin::MinLoc, Kind::Pair(value, index)) => located!(Loc<false>, value, index),
        _ => None,
    }
}
