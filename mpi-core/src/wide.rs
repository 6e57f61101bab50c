//! The two floating-point types of 16 bytes, which stable Rust lacks: IEEE quadruple precision,
//! and C's `long double`. The latter is the x87's 80 bits on x86-64, and a quadruple on AArch64.

#[cfg(target_arch = "aarch64")]
pub(crate) use std::arch::aarch64::uint64x2_t as Vector;
use std::arch::asm;
#[cfg(target_arch = "x86_64")]
pub(crate) use std::arch::x86_64::__m128i as Vector;
use std::cmp::Ordering;
use std::ops::{Add, Mul, Sub};

const SIGN: u128 = 1 << 127;
const INFINITY: u128 = 0x7fff << 112;

/// The bits of an IEEE binary128 number.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Quad(pub u128);

// The compiler's run-time library has these. Rust cannot name their argument type, so `call` passes it.
unsafe extern "C" {
    fn __addtf3();
    fn __subtf3();
    fn __multf3();
}

impl Quad {
    fn call(self, function: unsafe extern "C" fn(), other: Self) -> Self {
        let [mut left, right] = [self.0, other.0].map(bytemuck::cast::<u128, Vector>);
        // SAFETY: `function` takes two quadruples and returns one, in the first vector registers by the
        // C convention, whose clobbers are declared.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!("call {}", in(reg) function, inout("xmm0") left, in("xmm1") right, clobber_abi("C"));
            #[cfg(target_arch = "aarch64")]
            asm!("blr {}", in(reg) function, inout("v0") left, in("v1") right, clobber_abi("C"));
        }
        Self(bytemuck::cast(left))
    }

    /// An integer that sorts as the number does, unless it is a NaN.
    fn rank(self) -> Option<i128> {
        let magnitude = (self.0 & !SIGN).cast_signed();
        (self.0 & !SIGN <= INFINITY).then_some(if self.0 & SIGN == 0 { magnitude } else { -magnitude })
    }
}

macro_rules! arithmetic {
    ($($operator:ident $name:ident $function:ident,)*) => {$(
        impl $operator for Quad {
            type Output = Self;

            fn $name(self, other: Self) -> Self {
                self.call($function, other)
            }
        }
    )*};
}

arithmetic! { Add add __addtf3, Sub sub __subtf3, Mul mul __multf3, }

impl PartialEq for Quad {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl PartialOrd for Quad {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.rank()?.cmp(&other.rank()?))
    }
}

#[cfg(target_arch = "aarch64")]
pub(crate) use Quad as LongDouble;
#[cfg(target_arch = "x86_64")]
pub(crate) use x87::Extended as LongDouble;

#[cfg(target_arch = "aarch64")]
impl Quad {
    pub(crate) fn to_quad(self) -> u128 {
        self.0
    }

    pub(crate) fn from_quad(bits: u128) -> Self {
        Self(bits)
    }
}

#[cfg(target_arch = "x86_64")]
mod x87 {
    use super::{Add, INFINITY, Mul, Ordering, Quad, SIGN, Sub, asm};

    /// From the lowest bit: 63 of fraction, the leading digit, 15 of exponent, the sign, and padding.
    #[derive(Clone, Copy)]
    #[repr(transparent)]
    pub(crate) struct Extended(pub u128);

    const LEADING: u128 = 1 << 63;
    /// How many more bits of fraction a quadruple has. Its exponent is the same.
    const EXTRA: u32 = 49;

    impl Extended {
        pub(crate) fn to_quad(self) -> u128 {
            (self.0 >> 64) << 112 | (self.0 & (LEADING - 1)) << EXTRA
        }

        /// Rounds to the nearest, and ties to even.
        pub(crate) fn from_quad(bits: u128) -> Self {
            let magnitude = bits & !SIGN;
            let rounded = if magnitude > INFINITY {
                // A NaN stays one, even if only the bits that we drop said so.
                magnitude | 1 << 111
            } else {
                magnitude + ((1 << (EXTRA - 1)) - 1) + (magnitude >> EXTRA & 1)
            };
            let leading = if rounded >> 112 == 0 { 0 } else { LEADING };
            Self((bits & SIGN | rounded) >> 112 << 64 | leading | rounded >> EXTRA & (LEADING - 1))
        }
    }

    macro_rules! arithmetic {
        ($($operator:ident $name:ident $instruction:literal,)*) => {$(
            impl $operator for Extended {
                type Output = Self;

                fn $name(self, other: Self) -> Self {
                    let mut result = Self(0);
                    // SAFETY: it reads ten bytes of each operand, writes ten of `result`, and leaves
                    // the x87's stack empty.
                    unsafe {
                        asm!(
                            "fld tbyte ptr [{}]", "fld tbyte ptr [{}]", $instruction, "fstp tbyte ptr [{}]",
                            in(reg) &raw const self, in(reg) &raw const other, in(reg) &raw mut result,
                            out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                            out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                            options(nostack),
                        );
                    }
                    result
                }
            }
        )*};
    }

    arithmetic! { Add add "faddp st(1), st", Sub sub "fsubp st(1), st", Mul mul "fmulp st(1), st", }

    impl PartialEq for Extended {
        fn eq(&self, other: &Self) -> bool {
            Quad(self.to_quad()) == Quad(other.to_quad())
        }
    }

    impl PartialOrd for Extended {
        fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
            Quad(self.to_quad()).partial_cmp(&Quad(other.to_quad()))
        }
    }
}
