//! IEEE half precision, which stable Rust lacks. Single precision has over twice its digits, so
//! computing there and rounding again gives the correctly rounded result.

use std::cmp::Ordering;

use super::arithmetic::Number;

/// The bits of an IEEE binary16 number.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Half(pub u16);

const SIGN: u16 = 0x8000;
const INFINITY: u16 = 0x7c00;
/// How many more bits of fraction a single has.
const EXTRA: u32 = 13;
/// The difference between the biases of the two exponents.
const BIAS: u32 = 127 - 15;
/// The value of the last bit of a subnormal half.
const TINY: f32 = 1.0 / (1 << 24) as f32;

impl Half {
    pub(super) fn widen(self) -> f32 {
        let magnitude = match self.0 & !SIGN {
            bits @ ..0x400 => f32::from(bits) * TINY,
            bits @ ..INFINITY => f32::from_bits((u32::from(bits) << EXTRA) + (BIAS << 23)),
            INFINITY => f32::INFINITY,
            _ => f32::NAN,
        };
        if self.0 & SIGN == 0 { magnitude } else { -magnitude }
    }

    /// Rounds to the nearest, and ties to even.
    pub(super) fn narrow(value: f32) -> Self {
        let bits = value.abs().to_bits();
        let magnitude = if value.is_nan() {
            INFINITY | 0x200
        } else if value.abs() < 1024.0 * TINY {
            (value.abs() / TINY).round_ties_even() as u16
        } else {
            let rounded = bits - (BIAS << 23) + ((1 << (EXTRA - 1)) - 1) + (bits >> EXTRA & 1);
            (rounded >> EXTRA).min(INFINITY.into()) as u16
        };
        Self(if value.is_sign_negative() { SIGN | magnitude } else { magnitude })
    }
}

impl Number for Half {
    fn plus(self, other: Self) -> Self {
        Self::narrow(self.widen() + other.widen())
    }
    fn minus(self, other: Self) -> Self {
        Self::narrow(self.widen() - other.widen())
    }
    fn times(self, other: Self) -> Self {
        Self::narrow(self.widen() * other.widen())
    }
}

impl PartialEq for Half {
    fn eq(&self, other: &Self) -> bool {
        self.widen() == other.widen()
    }
}

impl PartialOrd for Half {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.widen().partial_cmp(&other.widen())
    }
}
