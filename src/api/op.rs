//! How a reduction combines items: by one of the operations here, or by a closure.
//!
//! A closure `|left, right| …` must be associative. It gets its operands in rank order, unless it is
//! marked [`Commutative`]. If it panics, the job ends.
//!
//! ```
//! # let world = shrimpi::init()?;
//! // The least error, and the first rank that has it.
//! let least = |a: (f64, usize), b: (f64, usize)| if b.0 < a.0 { b } else { a };
//! let (error, rank) = world.allreduce_value((0.25, world.rank()), least)?;
//! # assert_eq!((error, rank), (0.25, 0));
//! # Ok::<(), shrimpi::Error>(())
//! ```

use shrimpi_core::op::{MOST_PADDING, Op, Reducer};
use shrimpi_core::{Result, ensure};

use crate::Data;

/// A way to combine two `T`s into one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot reduce items of type `{T}`",
    note = "use an operation of `shrimpi::op` that suits the type, or a closure `|a: {T}, b: {T}| -> {T}` that owns what it captures"
)]
pub trait Reduction<T>: private::Bind<T> {}

impl<T, R: private::Bind<T>> Reduction<T> for R {}

mod private {
    use super::{Data, Op, Reducer, Result};
    use crate::api::bools::Flag;

    /// Keeps the core's types out of the public trait.
    pub trait Bind<T> {
        fn bind(self) -> Result<Reducer>;
    }

    /// Numbers, and arrays of them.
    pub trait Number: Data {
        #[inline(always)]
        fn bind(op: Op) -> Result<Reducer> {
            op.bind(&Self::layout().datatype)
        }
    }
    /// Those that are not complex.
    pub trait Real: Number {}
    /// Likewise.
    pub trait Integer: Number {}
    /// `bool`s.
    pub trait Logical {
        fn bind(op: Op) -> Result<Reducer> {
            op.bind(&Flag::layout().datatype)
        }
    }

    impl<T: crate::Value<Sent = Flag>> Logical for T {}
    impl<T: Number, const N: usize> Number for [T; N] {
        #[inline(always)]
        fn bind(op: Op) -> Result<Reducer> {
            T::bind(op)
        }
    }
    impl<T: Real, const N: usize> Real for [T; N] {}
    impl<T: Integer, const N: usize> Integer for [T; N] {}

    macro_rules! mark {
        ($kind:ident: $($number:ty)*) => { $(impl $kind for $number {})* };
    }
    mark!(Number: i8 i16 i32 i64 isize u8 u16 u32 u64 usize f32 f64);
    mark!(Real: i8 i16 i32 i64 isize u8 u16 u32 u64 usize f32 f64);
    mark!(Integer: i8 i16 i32 i64 isize u8 u16 u32 u64 usize);
    #[cfg(feature = "num-complex")]
    mark!(Number: num_complex::Complex32 num_complex::Complex64);
    #[cfg(feature = "half")]
    mark!(Number: half::f16);
    #[cfg(feature = "half")]
    mark!(Real: half::f16 half::bf16);

    #[cfg(feature = "half")]
    impl Number for half::bf16 {
        fn bind(op: Op) -> Result<Reducer> {
            use shrimpi_core::op::Builtin;
            let combine: fn(Self, Self) -> Self = match op.as_builtin() {
                Some(Builtin::Sum) => |a, b| a + b,
                Some(Builtin::Prod) => |a, b| a * b,
                Some(Builtin::Min) => Self::min,
                _ => Self::max,
            };
            super::closure(true, combine)
        }
    }
}

use private::Bind;

macro_rules! builtins {
    ($($(#[$doc:meta])* $name:ident = $op:ident for $kind:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl<T: private::$kind> Bind<T> for $name {
            #[inline(always)]
            fn bind(self) -> Result<Reducer> {
                T::bind(Op::$op)
            }
        }
    )*};
}

builtins! {
    /// The sum. Integers wrap around.
    Sum = SUM for Number;
    /// The product. Integers wrap around.
    Product = PROD for Number;
    /// The least.
    Min = MIN for Real;
    /// The greatest.
    Max = MAX for Real;
    /// The bits that all have.
    BitAnd = BAND for Integer;
    /// The bits that some have.
    BitOr = BOR for Integer;
    /// The bits that an odd number have.
    BitXor = BXOR for Integer;
    /// Whether all of the `bool`s are true.
    And = LAND for Logical;
    /// Whether any is.
    Or = LOR for Logical;
    /// Whether an odd number are.
    Xor = LXOR for Logical;
}

/// A closure whose operands may come in any order, which allows faster algorithms.
#[derive(Clone, Copy, Debug)]
pub struct Commutative<F>(pub F);

impl<T: Data, F: Fn(T, T) -> T + Send + Sync + 'static> Bind<T> for F {
    fn bind(self) -> Result<Reducer> {
        closure(false, self)
    }
}

impl<T: Data, F: Fn(T, T) -> T + Send + Sync + 'static> Bind<T> for Commutative<F> {
    fn bind(self) -> Result<Reducer> {
        closure(true, self.0)
    }
}

fn closure<T: Data>(
    commutative: bool,
    combine: impl Fn(T, T) -> T + Send + Sync + 'static,
) -> Result<Reducer> {
    let datatype = T::layout().whole();
    // A `T` is read and written whole, and the core leaves only so much room round the data.
    let fits = size_of::<T>() - datatype.true_extent().unsigned_abs() <= MOST_PADDING;
    ensure!(
        fits,
        Type,
        "a closure cannot reduce a type with over {MOST_PADDING} bytes of padding; lower its alignment"
    );
    let op = Op::user(commutative, move |left: *const u8, right: *mut u8, count| {
        let (left, right) = (left.cast::<T>(), right.cast::<T>());
        for index in 0..count {
            // SAFETY: both hold `count` items of the datatype below, which lie as `T`s do.
            unsafe {
                let (left, right) = (left.add(index), right.add(index));
                right.write_unaligned(combine(left.read_unaligned(), right.read_unaligned()));
            }
        }
    });
    op.bind(&datatype)
}
