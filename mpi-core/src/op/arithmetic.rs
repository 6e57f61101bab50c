//! What each predefined operation does to two elements.

use std::num::Wrapping;
use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Sub};

use super::kernel::Combine;

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Complex<T>(T, T);

impl<T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T>> Mul for Complex<T> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let (Self(a, b), Self(c, d)) = (self, other);
        Self(a * c - b * d, a * d + b * c)
    }
}

/// A value and its index as they travel, without padding.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub(super) struct Pair<V: Copy, I: Copy>(V, I);

macro_rules! operations {
    ($($name:ident [$($bound:tt)*] |$left:ident, $right:ident| $result:expr;)*) => {$(
        pub(super) struct $name;

        impl<T: Copy> Combine<T> for $name where $($bound)* {
            #[inline(always)]
            fn combine($left: T, $right: T) -> T {
                $result
            }
        }
    )*};
}

operations! {
    Max [T: PartialOrd] |a, b| if a > b { a } else { b };
    Min [T: PartialOrd] |a, b| if a < b { a } else { b };
    Sum [T: Add<Output = T>] |a, b| a + b;
    Prod [T: Mul<Output = T>] |a, b| a * b;
    WrappingSum [Wrapping<T>: Add<Output = Wrapping<T>>] |a, b| (Wrapping(a) + Wrapping(b)).0;
    WrappingProd [Wrapping<T>: Mul<Output = Wrapping<T>>] |a, b| (Wrapping(a) * Wrapping(b)).0;
    Land [T: PartialEq + From<bool>] |a, b| T::from(truth(a) & truth(b));
    Lor [T: PartialEq + From<bool>] |a, b| T::from(truth(a) | truth(b));
    Lxor [T: PartialEq + From<bool>] |a, b| T::from(truth(a) ^ truth(b));
    Band [T: BitAnd<Output = T>] |a, b| a & b;
    Bor [T: BitOr<Output = T>] |a, b| a | b;
    Bxor [T: BitXor<Output = T>] |a, b| a ^ b;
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
