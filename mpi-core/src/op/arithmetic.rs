//! What each predefined operation does to two elements.

use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Sub};

use half::f16;

use super::kernel::Combine;
use crate::wide::Quad;

/// Arithmetic that never traps: integers wrap around.
pub(super) trait Number: Copy {
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

macro_rules! numbers {
    ($($type:ty),* => $plus:path, $minus:path, $times:path) => {$(
        impl Number for $type {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }
            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                $minus(self, other)
            }
            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
        }
    )*};
}

numbers!(u8, u16, u32, u64, u128 => Self::wrapping_add, Self::wrapping_sub, Self::wrapping_mul);
numbers!(f16, f32, f64, Quad => Add::add, Sub::sub, Mul::mul);
#[cfg(target_arch = "x86_64")]
numbers!(crate::wide::LongDouble => Add::add, Sub::sub, Mul::mul);

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Complex<T>(T, T);

impl<T: Number> Number for Complex<T> {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Self(self.0.plus(other.0), self.1.plus(other.1))
    }
    #[inline(always)]
    fn minus(self, other: Self) -> Self {
        Self(self.0.minus(other.0), self.1.minus(other.1))
    }
    #[inline(always)]
    fn times(self, other: Self) -> Self {
        let (Self(a, b), Self(c, d)) = (self, other);
        Self(a.times(c).minus(b.times(d)), a.times(d).plus(b.times(c)))
    }
}

/// A value and its index as they travel, without padding.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub(super) struct Pair<V: Copy, I: Copy>(V, I);

macro_rules! operations {
    ($($name:ident [$($bound:tt)*] |$left:ident, $right:ident| $result:expr;)*) => {$(
        pub(super) struct $name;

        impl<T: $($bound)*> Combine<T> for $name {
            #[inline(always)]
            fn combine($left: T, $right: T) -> T {
                $result
            }
        }
    )*};
}

operations! {
    Max [PartialOrd] |a, b| if a > b { a } else { b };
    Min [PartialOrd] |a, b| if a < b { a } else { b };
    Sum [Number] |a, b| a.plus(b);
    Prod [Number] |a, b| a.times(b);
    Land [PartialEq + From<bool>] |a, b| T::from(truth(a) & truth(b));
    Lor [PartialEq + From<bool>] |a, b| T::from(truth(a) | truth(b));
    Lxor [PartialEq + From<bool>] |a, b| T::from(truth(a) ^ truth(b));
    Band [BitAnd<Output = T>] |a, b| a & b;
    Bor [BitOr<Output = T>] |a, b| a | b;
    Bxor [BitXor<Output = T>] |a, b| a ^ b;
}

#[inline(always)]
fn truth<T: PartialEq + From<bool>>(value: T) -> bool {
    value != T::from(false)
}

/// `MPI_MAXLOC` if `MAX`, else `MPI_MINLOC`. Of equal values, the one with the lower index wins.
pub(super) struct Loc<const MAX: bool>;

impl<V: Copy + PartialOrd, I: Copy + PartialOrd, const MAX: bool> Combine<Pair<V, I>> for Loc<MAX> {
    #[inline(always)]
    fn combine(left: Pair<V, I>, right: Pair<V, I>) -> Pair<V, I> {
        let (Pair(a, i), Pair(b, j)) = (left, right);
        let better = if MAX { a > b } else { a < b };
        if better || (a == b && i < j) { left } else { right }
    }
}
