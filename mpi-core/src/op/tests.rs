//! The kernels against plain arithmetic. `tests/c/op.c` checks every C type against the C compiler.

use std::cmp::Ordering;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fastrand::Rng;

use super::*;
use crate::ErrorClass;
use crate::datatype::Basic;
use crate::wide::{LongDouble, Quad};

/// Checks every length around the vector width, unaligned, with `out` apart and in either operand.
fn agrees<T: Pod>(op: Op, basic: Basic, value: impl Fn(&mut Rng) -> T, model: impl Fn(T, T) -> T) {
    let kernel = op.bind(&basic.into()).unwrap().kernel().unwrap();
    let mut rng = Rng::with_seed(1);
    for count in (0..20usize).chain([63, 64, 65, 200, 1100]) {
        let operands: Vec<T> = (0..2 * count).map(|_| value(&mut rng)).collect();
        let expected: Vec<T> = (0..count).map(|i| model(operands[i], operands[count + i])).collect();
        let bytes = count * size_of::<T>();
        let first = [1, 3 * size_of::<T>()][usize::from(count.is_multiple_of(4))];
        for out in [first, first + bytes, first + 2 * bytes] {
            let mut memory = [&vec![0; first][..], cast_slice(&operands), &vec![0; bytes + 1][..]].concat();
            let mut wanted = memory.clone();
            wanted[out..out + bytes].copy_from_slice(cast_slice(&expected));
            let base = memory.as_mut_ptr();
            // SAFETY: all three ranges lie in `memory`, and are equal or apart.
            unsafe { kernel(base.add(out), base.add(first), base.add(first + bytes), bytes) };
            assert!(memory == wanted, "{op:?} on {count} of {basic:?}");
        }
    }
}

macro_rules! integers_agree {
    ($($basic:ident $type:ty),*) => {$({
        let value = |rng: &mut Rng| if rng.bool() { 0 } else { rng.u128(..) as $type };
        let check = |op, model: fn($type, $type) -> $type| agrees(op, Basic::$basic, value, model);
        check(Op::MAX, Ord::max);
        check(Op::MIN, Ord::min);
        check(Op::SUM, <$type>::wrapping_add);
        check(Op::PROD, <$type>::wrapping_mul);
        check(Op::LAND, |a, b| (a != 0 && b != 0).into());
        check(Op::LOR, |a, b| (a != 0 || b != 0).into());
        check(Op::LXOR, |a, b| ((a != 0) != (b != 0)).into());
        check(Op::BAND, |a, b| a & b);
        check(Op::BOR, |a, b| a | b);
        check(Op::BXOR, |a, b| a ^ b);
    })*};
}

#[test]
fn integer_kernels_wrap_and_respect_signs() {
    integers_agree!(Int8 i8, Uint8 u8, Int16 i16, Uint16 u16, Int32 i32, Uint32 u32, Int64 i64, Uint64 u64);
    integers_agree!(Integer16 i128);
}

#[test]
fn floating_kernels_give_the_bits_of_scalar_arithmetic() {
    let (single, double) = (|rng: &mut Rng| rng.f32() - 0.5, |rng: &mut Rng| rng.f64() - 0.5);
    agrees(Op::SUM, Basic::Float, single, |a, b| a + b);
    agrees(Op::MIN, Basic::Float, single, f32::min);
    agrees(Op::PROD, Basic::Double, double, |a, b| a * b);
    agrees(Op::MAX, Basic::Double, double, f64::max);
    let complex = |rng: &mut Rng| [double(rng), double(rng)];
    agrees(Op::SUM, Basic::DoubleComplex, complex, |[a, b], [c, d]| [a + c, b + d]);
    agrees(Op::PROD, Basic::DoubleComplex, complex, |[a, b], [c, d]| [a * c - b * d, a * d + b * c]);
}

/// The value of a finite half that is not negative.
fn half(bits: u16) -> f64 {
    let (exponent, fraction) = (i32::from(bits >> 10), f64::from(bits & 0x3ff));
    if exponent == 0 { fraction * 2f64.powi(-24) } else { (1024.0 + fraction) * 2f64.powi(exponent - 25) }
}

fn on_halves(op: Op, left: u16, mut right: u16) -> u16 {
    let reducer = op.bind(&Basic::Float16.into()).unwrap();
    // SAFETY: each is one item.
    unsafe { reducer.apply((&raw const left).cast(), (&raw mut right).cast(), 1) };
    right
}

#[test]
fn halves_round_to_the_nearest_and_ties_to_even() {
    // The last stands for infinity, which is where 2¹⁶ would be. A double holds every result exactly.
    let values: Vec<_> = (0..=0x7c00).map(half).collect();
    let round = |exact: f64| {
        let low = values.partition_point(|&value| value <= exact.abs()).min(0x7c00) - 1;
        let middle = values[low].midpoint(values[low + 1]);
        let up = exact.abs() > middle || exact.abs() == middle && low % 2 == 1;
        (low as u16 + u16::from(up)) | u16::from(exact.is_sign_negative()) << 15
    };
    let value = |bits: u16| values[usize::from(bits & 0x7fff)] * if bits >> 15 == 0 { 1.0 } else { -1.0 };
    let mut random = fastrand::Rng::with_seed(1);
    for left in 0..0x7c00 {
        for right in [0x3800, 0x3e00, random.u16(..0x7c00), random.u16(0x8000..0xfc00)] {
            let (a, b) = (value(left), value(right));
            let results = [Op::SUM, Op::PROD].map(|op| on_halves(op, left, right));
            assert_eq!(results, [a + b, a * b].map(round), "{a} and {b}");
        }
    }
    assert!(on_halves(Op::SUM, 0x7c00, 0xfc00) & 0x7fff > 0x7c00, "∞ − ∞ is a NaN");
    assert_eq!([on_halves(Op::MAX, 0xc000, 0xbc00), on_halves(Op::MAX, 1, 0x8000)], [0xbc00, 1]);
    // One and a half, squared.
    agrees(Op::PROD, Basic::Float16, |_| 0x3e00_u16, |_, _| 0x4080);
}

/// The quadruple that equals `value`, which is zero or normal.
fn quad(value: f64) -> u128 {
    let (sign, bits) = (u128::from(value.to_bits() >> 63), u128::from(value.abs().to_bits()));
    sign << 127 | if value == 0.0 { 0 } else { (bits << 60) + ((16383 - 1023) << 112) }
}

#[test]
fn wide_floats_agree_with_doubles_where_those_are_exact() {
    let long_double: fn(f64) -> u128 = |value| LongDouble::from_quad(quad(value)).0;
    let types = [
        (Basic::Real16, Basic::Complex32, quad as _),
        (Basic::LongDouble, Basic::LongDoubleComplex, long_double),
    ];
    for (real, complex, widen) in types {
        let reduce = |op: Op, basic: Basic, left: [f64; 2], right: [f64; 2]| {
            let (left, mut right) = (left.map(widen), right.map(widen));
            let reducer = op.bind(&basic.into()).unwrap();
            // SAFETY: both arrays are 32 bytes of the type.
            unsafe { reducer.apply(left.as_ptr().cast(), right.as_mut_ptr().cast(), 32 / basic.size()) };
            right
        };
        let (left, right) = ([1.5, -3.0], [0.25, -7.0]);
        assert_eq!(reduce(Op::SUM, real, left, right), [1.75, -10.0].map(widen));
        assert_eq!(reduce(Op::MAX, real, left, right), [1.5, -3.0].map(widen));
        assert_eq!(reduce(Op::MIN, real, left, right), [0.25, -7.0].map(widen));
        assert_eq!(reduce(Op::PROD, complex, left, right), [-20.625, -11.25].map(widen));
    }
    assert_eq!(Quad::from_quad(quad(0.0)).partial_cmp(&Quad::from_quad(quad(-0.0))), Some(Ordering::Equal));
    let nan = LongDouble::from_quad(0x7fff << 112 | 1);
    assert_eq!(nan.partial_cmp(&nan), None);
}

#[test]
fn located_reductions_skip_padding_and_prefer_the_lower_index() {
    // A short, two bytes of padding, and an int; enough of them for several pieces.
    let pairs = |pattern: [[i16; 4]; 3]| pattern.repeat(700);
    let left = pairs([[5, -1, 1, 0], [2, -1, 1, 0], [-4, -1, 1, 0]]);
    for (op, expected) in [
        (Op::MAXLOC, [[5, 77, 1, 0], [2, 77, 1, 0], [3, 77, 9, 0]]),
        (Op::MINLOC, [[3, 77, 9, 0], [2, 77, 1, 0], [-4, 77, 1, 0]]),
    ] {
        let mut right = pairs([[3, 77, 9, 0], [2, 77, 9, 0], [3, 77, 9, 0]]);
        let reducer = op.bind(&Basic::ShortInt.into()).unwrap();
        assert!(reducer.kernel().is_none());
        // SAFETY: both vectors hold this many pairs.
        unsafe { reducer.apply(left.as_ptr().cast(), right.as_mut_ptr().cast(), left.len()) };
        assert!(right == pairs(expected));
    }
}

#[test]
fn a_predefined_operation_takes_a_derived_type_of_one_element() {
    let reducer = Op::SUM.bind(&Datatype::vector(2, 1, 2, &Basic::Int.into()).unwrap()).unwrap();
    let (left, mut right) = ([1, 2, 3, 4, 5, 6], [10; 6]);
    // SAFETY: both arrays are two items.
    unsafe { reducer.apply(left.as_ptr().cast(), cast_slice_mut::<i32, u8>(&mut right).as_mut_ptr(), 2) };
    assert_eq!(right, [11, 10, 13, 14, 10, 16]);
}

#[test]
fn an_undefined_combination_is_refused_by_name() {
    for (op, basic) in [
        (Op::BAND, Basic::Double),
        (Op::LAND, Basic::Float),
        (Op::MAX, Basic::DoubleComplex),
        (Op::SUM, Basic::Byte),
        (Op::SUM, Basic::Bool),
        (Op::SUM, Basic::TwoInt),
        (Op::MINLOC, Basic::Int),
    ] {
        let error = op.bind(&basic.into()).err().unwrap();
        assert_eq!(error.class(), ErrorClass::Op);
        assert!(error.to_string().starts_with(&format!("{op:?} is not defined on {}", basic.name())));
    }
    assert!(Op::REPLACE.bind(&Basic::Int.into()).is_err());
}
