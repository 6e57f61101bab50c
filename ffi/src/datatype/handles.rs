//! The handles of the predefined datatypes.

use shrimpi_core::datatype::Basic;

use super::TypeObject;
use crate::prelude::*;

/// The handle of `basic`, if this ABI has one.
pub(crate) fn handle<A: Abi>(basic: Basic) -> Option<MPI_Datatype<A>> {
    let mpich_only = |bits| (!A::STANDARD).then(|| Handle::from_bits(bits));
    Some(Handle::of(match basic {
        Basic::Lb => return mpich_only(0x4c00_0010),
        Basic::Ub => return mpich_only(0x4c00_0011),
        // mpi4py sends NumPy's `float16` as this.
        Basic::Float16 => return mpich_only(0x4c00_0246),
        Basic::Byte => MPI_BYTE,
        Basic::Packed => MPI_PACKED,
        Basic::Char => MPI_CHAR,
        Basic::WChar => MPI_WCHAR,
        Basic::SignedChar => MPI_SIGNED_CHAR,
        Basic::UnsignedChar => MPI_UNSIGNED_CHAR,
        Basic::Short => MPI_SHORT,
        Basic::UnsignedShort => MPI_UNSIGNED_SHORT,
        Basic::Int => MPI_INT,
        Basic::Unsigned => MPI_UNSIGNED,
        Basic::Long => MPI_LONG,
        Basic::UnsignedLong => MPI_UNSIGNED_LONG,
        Basic::LongLong => MPI_LONG_LONG_INT,
        Basic::UnsignedLongLong => MPI_UNSIGNED_LONG_LONG,
        Basic::Int8 => MPI_INT8_T,
        Basic::Int16 => MPI_INT16_T,
        Basic::Int32 => MPI_INT32_T,
        Basic::Int64 => MPI_INT64_T,
        Basic::Uint8 => MPI_UINT8_T,
        Basic::Uint16 => MPI_UINT16_T,
        Basic::Uint32 => MPI_UINT32_T,
        Basic::Uint64 => MPI_UINT64_T,
        Basic::Aint => MPI_AINT,
        Basic::Offset => MPI_OFFSET,
        Basic::Count => MPI_COUNT,
        Basic::Float => MPI_FLOAT,
        Basic::Double => MPI_DOUBLE,
        Basic::LongDouble => MPI_LONG_DOUBLE,
        Basic::Bool => MPI_C_BOOL,
        Basic::FloatComplex => MPI_C_COMPLEX,
        Basic::DoubleComplex => MPI_C_DOUBLE_COMPLEX,
        Basic::LongDoubleComplex => MPI_C_LONG_DOUBLE_COMPLEX,
        Basic::FloatInt => MPI_FLOAT_INT,
        Basic::DoubleInt => MPI_DOUBLE_INT,
        Basic::LongInt => MPI_LONG_INT,
        Basic::TwoInt => MPI_2INT,
        Basic::ShortInt => MPI_SHORT_INT,
        Basic::LongDoubleInt => MPI_LONG_DOUBLE_INT,
        Basic::CxxBool => MPI_CXX_BOOL,
        Basic::CxxFloatComplex => MPI_CXX_FLOAT_COMPLEX,
        Basic::CxxDoubleComplex => MPI_CXX_DOUBLE_COMPLEX,
        Basic::CxxLongDoubleComplex => MPI_CXX_LONG_DOUBLE_COMPLEX,
        Basic::Character => MPI_CHARACTER,
        Basic::Integer => MPI_INTEGER,
        Basic::Real => MPI_REAL,
        Basic::DoublePrecision => MPI_DOUBLE_PRECISION,
        Basic::Complex => MPI_COMPLEX,
        Basic::FortranDoubleComplex => MPI_DOUBLE_COMPLEX,
        Basic::Logical => MPI_LOGICAL,
        Basic::TwoInteger => MPI_2INTEGER,
        Basic::TwoReal => MPI_2REAL,
        Basic::TwoDoublePrecision => MPI_2DOUBLE_PRECISION,
        Basic::Integer1 => MPI_INTEGER1,
        Basic::Integer2 => MPI_INTEGER2,
        Basic::Integer4 => MPI_INTEGER4,
        Basic::Integer8 => MPI_INTEGER8,
        Basic::Integer16 => MPI_INTEGER16,
        Basic::Real2 => MPI_REAL2,
        Basic::Real4 => MPI_REAL4,
        Basic::Real8 => MPI_REAL8,
        Basic::Real16 => MPI_REAL16,
        Basic::Complex4 => MPI_COMPLEX4,
        Basic::Complex8 => MPI_COMPLEX8,
        Basic::Complex16 => MPI_COMPLEX16,
        Basic::Complex32 => MPI_COMPLEX32,
        Basic::Logical1 => MPI_LOGICAL1,
        Basic::Logical2 => MPI_LOGICAL2,
        Basic::Logical4 => MPI_LOGICAL4,
        Basic::Logical8 => MPI_LOGICAL8,
        Basic::Logical16 => MPI_LOGICAL16,
    }))
}

/// Makes the predefined handles valid.
pub(crate) fn define<A: Abi>() {
    for basic in Basic::ALL {
        if let Some(handle) = handle::<A>(basic) {
            TypeObject::table().define(handle.bits() as u32, TypeObject::new(basic.into(), None));
        }
    }
}

#[test]
fn each_predefined_datatype_has_the_handle_of_its_name() {
    for basic in Basic::ALL {
        let named = all_constants().find(|constant| constant.name == basic.name());
        assert!(handle::<Standard>(basic) == named.map(|constant| Handle::of(*constant)), "{basic:?}");
    }
}
