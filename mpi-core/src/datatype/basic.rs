//! The predefined datatypes: one table of their names, representations and groups.

/// How a number is laid out in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
    /// C's `long double`, in 16 bytes.
    Extended,
    F128,
}

impl Scalar {
    /// The size in bytes, which is also the alignment.
    pub(crate) const fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
            Self::I128 | Self::Extended | Self::F128 => 16,
        }
    }
}

/// The groups by which the standard says which reductions apply (MPI 4.1 §6.9.2).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Integer(Scalar),
    Real(Scalar),
    /// Two of the scalar.
    Complex(Scalar),
    Logical(Scalar),
    /// A value and its index, laid out as a C struct.
    Pair(Basic, Basic),
    Byte,
    /// Data on which no predefined reduction is defined.
    Opaque(Scalar),
    /// A bound, with no data.
    Marker,
}

/// Whether C's plain `char` has a sign depends on the processor.
const CHAR: Scalar = if std::ffi::c_char::MIN == 0 { Scalar::U8 } else { Scalar::I8 };

macro_rules! basics {
    ($($variant:ident $name:literal $kind:expr;)*) => {
        /// A predefined datatype. There is one for each name in C, aliases aside.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum Basic {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Basic {

            /// All of them, with `ALL[basic as usize] == basic`.
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$variant),*];

            /// The name in C, such as `MPI_INT`.
            pub const fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            pub(crate) const fn kind(self) -> Kind {
                use {Kind::*, Scalar::*};
                match self {
                    $(Self::$variant => $kind,)*
                }
            }
        }
    };
}

basics! {
    Byte "MPI_BYTE" Byte;
    Packed "MPI_PACKED" Opaque(U8);
    // The standard defines no reduction on `MPI_CHAR`, but every MPI does, and programs rely on it.
    Char "MPI_CHAR" Integer(CHAR);
    WChar "MPI_WCHAR" Opaque(U32);
    SignedChar "MPI_SIGNED_CHAR" Integer(I8);
    UnsignedChar "MPI_UNSIGNED_CHAR" Integer(U8);
    Short "MPI_SHORT" Integer(I16);
    UnsignedShort "MPI_UNSIGNED_SHORT" Integer(U16);
    Int "MPI_INT" Integer(I32);
    Unsigned "MPI_UNSIGNED" Integer(U32);
    Long "MPI_LONG" Integer(I64);
    UnsignedLong "MPI_UNSIGNED_LONG" Integer(U64);
    LongLong "MPI_LONG_LONG_INT" Integer(I64);
    UnsignedLongLong "MPI_UNSIGNED_LONG_LONG" Integer(U64);
    Int8 "MPI_INT8_T" Integer(I8);
    Int16 "MPI_INT16_T" Integer(I16);
    Int32 "MPI_INT32_T" Integer(I32);
    Int64 "MPI_INT64_T" Integer(I64);
    Uint8 "MPI_UINT8_T" Integer(U8);
    Uint16 "MPI_UINT16_T" Integer(U16);
    Uint32 "MPI_UINT32_T" Integer(U32);
    Uint64 "MPI_UINT64_T" Integer(U64);
    Aint "MPI_AINT" Integer(I64);
    Offset "MPI_OFFSET" Integer(I64);
    Count "MPI_COUNT" Integer(I64);
    Float "MPI_FLOAT" Real(F32);
    Double "MPI_DOUBLE" Real(F64);
    LongDouble "MPI_LONG_DOUBLE" Real(Extended);
    Bool "MPI_C_BOOL" Logical(U8);
    FloatComplex "MPI_C_COMPLEX" Complex(F32);
    DoubleComplex "MPI_C_DOUBLE_COMPLEX" Complex(F64);
    LongDoubleComplex "MPI_C_LONG_DOUBLE_COMPLEX" Complex(Extended);
    FloatInt "MPI_FLOAT_INT" Pair(Self::Float, Self::Int);
    DoubleInt "MPI_DOUBLE_INT" Pair(Self::Double, Self::Int);
    LongInt "MPI_LONG_INT" Pair(Self::Long, Self::Int);
    TwoInt "MPI_2INT" Pair(Self::Int, Self::Int);
    ShortInt "MPI_SHORT_INT" Pair(Self::Short, Self::Int);
    LongDoubleInt "MPI_LONG_DOUBLE_INT" Pair(Self::LongDouble, Self::Int);
    CxxBool "MPI_CXX_BOOL" Logical(U8);
    CxxFloatComplex "MPI_CXX_FLOAT_COMPLEX" Complex(F32);
    CxxDoubleComplex "MPI_CXX_DOUBLE_COMPLEX" Complex(F64);
    CxxLongDoubleComplex "MPI_CXX_LONG_DOUBLE_COMPLEX" Complex(Extended);
    Character "MPI_CHARACTER" Opaque(CHAR);
    Integer "MPI_INTEGER" Integer(I32);
    Real "MPI_REAL" Real(F32);
    DoublePrecision "MPI_DOUBLE_PRECISION" Real(F64);
    Complex "MPI_COMPLEX" Complex(F32);
    FortranDoubleComplex "MPI_DOUBLE_COMPLEX" Complex(F64);
    Logical "MPI_LOGICAL" Logical(I32);
    TwoInteger "MPI_2INTEGER" Pair(Self::Integer, Self::Integer);
    TwoReal "MPI_2REAL" Pair(Self::Real, Self::Real);
    TwoDoublePrecision "MPI_2DOUBLE_PRECISION" Pair(Self::DoublePrecision, Self::DoublePrecision);
    Integer1 "MPI_INTEGER1" Integer(I8);
    Integer2 "MPI_INTEGER2" Integer(I16);
    Integer4 "MPI_INTEGER4" Integer(I32);
    Integer8 "MPI_INTEGER8" Integer(I64);
    Integer16 "MPI_INTEGER16" Integer(I128);
    Real2 "MPI_REAL2" Real(F16);
    Real4 "MPI_REAL4" Real(F32);
    Real8 "MPI_REAL8" Real(F64);
    Real16 "MPI_REAL16" Real(F128);
    Complex4 "MPI_COMPLEX4" Complex(F16);
    Complex8 "MPI_COMPLEX8" Complex(F32);
    Complex16 "MPI_COMPLEX16" Complex(F64);
    Complex32 "MPI_COMPLEX32" Complex(F128);
    Logical1 "MPI_LOGICAL1" Logical(I8);
    Logical2 "MPI_LOGICAL2" Logical(I16);
    Logical4 "MPI_LOGICAL4" Logical(I32);
    Logical8 "MPI_LOGICAL8" Logical(I64);
    Logical16 "MPI_LOGICAL16" Logical(I128);
    Float16 "MPIX_C_FLOAT16" Real(F16);
    Lb "MPI_LB" Marker;
    Ub "MPI_UB" Marker;
}

impl Basic {
    /// The bytes of one element, other than a pair, in the external form.
    pub(super) const fn external_size(self) -> usize {
        match self {
            Self::Long | Self::UnsignedLong => 4,
            Self::WChar => 2,
            _ => self.size(),
        }
    }

    /// The bytes of data in one item, without the padding of a pair.
    pub const fn size(self) -> usize {
        match self.kind() {
            Kind::Marker => 0,
            Kind::Complex(part) => 2 * part.size(),
            Kind::Pair(value, index) => value.size() + index.size(),
            _ => self.scalar().size(),
        }
    }

    /// The first, or only, number in an item.
    pub(crate) const fn scalar(self) -> Scalar {
        match self.kind() {
            Kind::Integer(it) | Kind::Real(it) | Kind::Complex(it) | Kind::Logical(it) | Kind::Opaque(it) => {
                it
            }
            Kind::Pair(value, _) => value.scalar(),
            Kind::Byte | Kind::Marker => Scalar::U8,
        }
    }

    /// The predefined pair of `value` and `index`, if there is one.
    pub fn pair(value: Self, index: Self) -> Option<Self> {
        Self::ALL.into_iter().find(|pair| pair.kind() == Kind::Pair(value, index))
    }
}
