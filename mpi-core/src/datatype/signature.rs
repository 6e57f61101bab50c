//! Type signatures: the sequence of basic types in a message, without their places.

use super::{Basic, Datatype, Kind, Recipe};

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
    hash: u64,
    /// `BASE` to the power of the number of digits.
    power: u64,
}

const fn multiply_add(a: u64, b: u64, c: u64) -> u64 {
    let wide = a as u128 * b as u128 + c as u128;
    ((wide as u64 & PRIME) + (wide >> 61) as u64) % PRIME
}

impl Signature {
    const EMPTY: Self = Self { bytes: 0, elements: 0, external: 0, hash: 0, power: 1 };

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

impl Datatype {
    /// The number of basic elements in the first `bytes` bytes of data, unless that splits one.
    /// A pair such as `MPI_DOUBLE_INT` is two.
    pub fn elements(&self, bytes: usize) -> Option<usize> {
        Some(self.prefix(bytes, |it| it.bytes)?.elements)
    }

    /// The inverse of [`elements`](Self::elements), unless the result is too large.
    pub fn bytes_of_elements(&self, elements: usize) -> Option<usize> {
        Some(self.prefix(elements, |it| it.elements)?.bytes)
    }

    /// A 61-bit hash of the basic types in the first `bytes` bytes of data, unless that splits one.
    ///
    /// A receiver's type matches a message if its hash over the message's length is the sender's.
    /// `MPI_BYTE` and `MPI_PACKED` hash as unsigned bytes: to let them match anything, ask
    /// [`element`](Self::element) first.
    pub fn signature(&self, bytes: usize) -> Option<u64> {
        Some(self.prefix(bytes, |it| it.bytes)?.hash)
    }

    /// The beginning of the endless stream of items, of which `measure` gives `amount`.
    fn prefix(&self, amount: usize, measure: fn(&Signature) -> usize) -> Option<Signature> {
        let (mut datatype, mut found) = (self, Signature::EMPTY);
        // Adds up to `most` whole items of a type, and tells whether all of them were wanted.
        let take = |found: &mut Signature, datatype: &Self, most: usize| {
            let item = datatype.node().map.signature;
            let count =
                (amount - measure(found)).checked_div(measure(&item)).map_or(most, |fit| fit.min(most));
            isize::try_from(count.checked_mul(item.bytes)?.checked_add(found.bytes)?).ok()?;
            *found = found.then(item.repeated(count));
            Some(count == most)
        };
        take(&mut found, datatype, usize::MAX)?;
        // Each turn descends into the item that the prefix ends in.
        while measure(&found) < amount {
            match (datatype.recipe(), datatype.as_basic().map(Basic::kind)) {
                (Some(Recipe::Struct { lengths, types, .. }), _) => {
                    let mut blocks = types.iter().zip(lengths);
                    datatype = blocks.find(|(old, length)| take(&mut found, old, **length) != Some(true))?.0;
                }
                (Some(recipe), _) if datatype.size() > 0 => {
                    datatype = &recipe.types()[0];
                    take(&mut found, datatype, usize::MAX)?;
                }
                (None, Some(Kind::Pair(value, _))) => {
                    take(&mut found, &value.into(), 1)?;
                    break;
                }
                _ => break,
            }
        }
        (measure(&found) == amount).then_some(found)
    }
}
