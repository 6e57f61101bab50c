//! Type signatures: the sequence of basic types in a message, without their places.

use super::{Basic, Kind};

/// A Mersenne prime, the modulus of the hash.
const PRIME: u64 = (1 << 61) - 1;
/// Any large number will do.
const BASE: u64 = 0x0B50_4F33_3F9D_E649;

/// The measures of a sequence of basic types. Those of a concatenation follow from those of its
/// parts, so they do not depend on how a type was put together.
#[derive(Clone, Copy)]
pub(super) struct Signature {
    pub bytes: usize,
    pub elements: usize,
    /// The bytes in the external32 form.
    pub external: usize,
    /// The sequence, read as the digits of a number in base `BASE`.
    pub hash: u64,
    /// `BASE` to the power of the number of digits.
    power: u64,
}

const fn multiply_add(a: u64, b: u64, c: u64) -> u64 {
    let wide = a as u128 * b as u128 + c as u128;
    ((wide as u64 & PRIME) + (wide >> 61) as u64) % PRIME
}

impl Signature {
    pub const EMPTY: Self = Self { bytes: 0, elements: 0, external: 0, hash: 0, power: 1 };

    pub const fn basic(basic: Basic) -> Self {
        // Names for the same representation match, so that C's `int` can meet Rust's `i32`.
        let group = match basic.kind() {
            Kind::Marker => return Self::EMPTY,
            Kind::Pair(value, index) => return Self::basic(value).then(Self::basic(index)),
            Kind::Integer(_) | Kind::Real(_) | Kind::Opaque(_) | Kind::Byte => 1,
            Kind::Complex(_) => 2,
            Kind::Logical(_) => 3,
        };
        let hash = group << 8 | basic.scalar() as u64;
        Self { bytes: basic.size(), elements: 1, external: basic.external_size(), hash, power: BASE }
    }

    /// This sequence, and then `next`. The caller has checked that the bytes fit.
    pub const fn then(self, next: Self) -> Self {
        Self {
            bytes: self.bytes + next.bytes,
            elements: self.elements + next.elements,
            external: self.external + next.external,
            hash: multiply_add(self.hash, next.power, next.hash),
            power: multiply_add(self.power, next.power, 0),
        }
    }

    /// This sequence `count` times. The caller has checked that the bytes fit.
    pub fn repeated(self, count: usize) -> Self {
        let Some(top) = count.checked_ilog2() else { return Self::EMPTY };
        (0..top).rev().fold(self, |half, bit| {
            let twice = half.then(half);
            if count >> bit & 1 == 1 { twice.then(self) } else { twice }
        })
    }
}
