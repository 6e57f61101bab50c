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
/// The leading digit of an x87 number, and how many more bits of fraction a quadruple has.
const LEADING: u128 = 1 << 63;
const EXTRA: u32 = 49;

/// The bits of an IEEE binary128 number. Those of an `X87` one are, from the lowest: 63 of fraction, the leading
/// digit, the same 15 of exponent, the sign, and padding.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Wide<const X87: bool>(pub u128);

pub(crate) type Quad = Wide<false>;
pub(crate) type LongDouble = Wide<{ cfg!(target_arch = "x86_64") }>;

impl<const X87: bool> Wide<X87> {
    pub fn to_quad(self) -> u128 {
        if X87 { (self.0 >> 64) << 112 | (self.0 & (LEADING - 1)) << EXTRA } else { self.0 }
    }

    /// Rounds to the nearest, and ties to even.
    pub fn from_quad(bits: u128) -> Self {
        let rounded = match bits & !SIGN {
            _ if !X87 => return Self(bits),
            // A NaN stays one, even if only the bits that we drop said so.
            magnitude if magnitude > INFINITY => magnitude | 1 << 111,
            magnitude => magnitude + ((1 << (EXTRA - 1)) - 1) + (magnitude >> EXTRA & 1),
        };
        let leading = if rounded >> 112 == 0 { 0 } else { LEADING };
        Self((bits & SIGN | rounded) >> 112 << 64 | leading | rounded >> EXTRA & (LEADING - 1))
    }

    /// An integer that sorts as the number does, unless it is a NaN.
    fn rank(self) -> Option<i128> {
        let (bits, magnitude) = (self.to_quad(), (self.to_quad() & !SIGN).cast_signed());
        (bits & !SIGN <= INFINITY).then_some(if bits & SIGN == 0 { magnitude } else { -magnitude })
    }
}

macro_rules! arithmetic {
    ($($operator:ident $name:ident $function:ident $instruction:literal,)*) => {$(
        impl<const X87: bool> $operator for Wide<X87> {
            type Output = Self;

            fn $name(mut self, other: Self) -> Self {
                #[cfg(target_arch = "x86_64")]
                if X87 {
                    // SAFETY: it reads ten bytes of each operand, writes ten of the first, and leaves the x87's
                    // stack empty.
                    unsafe {
                        asm!(
                            "fld tbyte ptr [{0}]", "fld tbyte ptr [{1}]", $instruction, "fstp tbyte ptr [{0}]",
                            in(reg) &raw mut self, in(reg) &raw const other,
                            out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                            out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                            options(nostack),
                        );
                    }
                    return Self(self.0 & ((1 << 80) - 1));
                }
                // The compiler's run-time library has it. Rust cannot name its argument type.
                unsafe extern "C" {
                    fn $function();
                }
                let function: unsafe extern "C" fn() = $function;
                let [mut left, right] = [self.0, other.0].map(bytemuck::cast::<u128, Vector>);
                // SAFETY: it takes two quadruples and returns one, in the first vector registers by the C
                // convention, whose clobbers are declared.
                unsafe {
                    #[cfg(target_arch = "x86_64")]
                    asm!("call {}", in(reg) function, inout("xmm0") left, in("xmm1") right, clobber_abi("C"));
                    #[cfg(target_arch = "aarch64")]
                    asm!("blr {}", in(reg) function, inout("v0") left, in("v1") right, clobber_abi("C"));
                }
                self.0 = bytemuck::cast(left);
                self
            }
        }
    )*};
}

arithmetic! {
    Add add __addtf3 "faddp st(1), st",
    Sub sub __subtf3 "fsubp st(1), st",
    Mul mul __multf3 "fmulp st(1), st",
}

impl<const X87: bool> PartialEq for Wide<X87> {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl<const X87: bool> PartialOrd for Wide<X87> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.rank()?.cmp(&other.rank()?))
    }
}
