//! The types that can be sent, and their datatypes.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::{OnceLock, PoisonError, RwLock};

use bytemuck::{Pod, TransparentWrapper};
use shrimpi_core::datatype::{Basic, Datatype, Recipe};

use super::Sealed;
use super::bools::Flag;

/// A type that can be sent: a number, or an array, tuple or struct of such types. Derive it.
///
/// ```
/// #[derive(Clone, Copy, shrimpi::Data)]
/// struct Particle {
///     position: [f64; 3],
///     charge: i8,
/// }
/// ```
///
/// A message may hold any bits, so `bool`, `char`, enums and references are not `Data`. Padding is
/// neither sent nor written. The features `num-complex` and `half` add those crates' numbers. A field marked
/// `#[data(plain)]` may be of any type that [`Plain`] takes.
///
/// # Safety
/// Implement it only through the derive. Its items may change in any release.
#[diagnostic::on_unimplemented(
    note = "derive `Data` for a struct of numbers, wrap a `bytemuck::Pod` type in `Plain`, or use `send_object` and its kin"
)]
pub unsafe trait Data: Copy + Send + Sync + 'static {
    /// What it counts as in a buffer: an array is its items, anything else is itself.
    #[doc(hidden)]
    type Item: Data;

    #[doc(hidden)]
    fn layout() -> Layout;
}

/// What can be sent by value: any [`Data`], or a `bool`.
pub trait Value: Copy + Sealed {
    #[doc(hidden)]
    type Sent: Data;

    #[doc(hidden)]
    fn pack(self) -> Self::Sent;

    #[doc(hidden)]
    fn unpack(sent: Self::Sent) -> Self;
}

impl<T: Data> Value for T {
    type Sent = Self;

    #[inline(always)]
    fn pack(self) -> Self {
        self
    }

    #[inline(always)]
    fn unpack(sent: Self) -> Self {
        sent
    }
}

/// Lets any [`bytemuck::Pod`] type be sent, as its bytes: one from another crate, say.
///
/// ```
/// # let world = shrimpi::init()?;
/// use shrimpi::Plain;
/// use std::num::Wrapping;
///
/// let mut counters = [Wrapping(7u32); 3];
/// world.bcast(Plain::slice_mut(&mut counters), 0)?;
/// # Ok::<(), shrimpi::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, TransparentWrapper)]
#[repr(transparent)]
pub struct Plain<T>(pub T);

impl<T> Plain<T> {
    /// The same items, as a buffer.
    pub fn slice(items: &[T]) -> &[Self] {
        Self::wrap_slice(items)
    }

    /// The same, to receive into.
    pub fn slice_mut(items: &mut [T]) -> &mut [Self] {
        Self::wrap_slice_mut(items)
    }
}

// SAFETY: a `Pod` type has no padding, and any bits are valid.
unsafe impl<T: Pod + Send + Sync> Data for Plain<T> {
    type Item = Self;

    #[inline]
    fn layout() -> Layout {
        plain::<T>()
    }
}

/// The layout of `T` as bytes.
#[inline]
pub fn plain<T: Pod>() -> Layout {
    Layout { datatype: Datatype::basic(Basic::Byte), count: size_of::<T>() }
}

/// A value is `count` items of `datatype`, whose extent is exact.
#[derive(Clone)]
pub struct Layout {
    pub(crate) datatype: Datatype,
    pub(crate) count: usize,
}

impl Layout {
    /// The packed bytes of one value.
    #[inline(always)]
    pub(crate) fn size(&self) -> usize {
        self.datatype.size() * self.count
    }

    /// A datatype of which one item is one value.
    pub(crate) fn whole(self) -> Datatype {
        match self.count {
            1 => self.datatype,
            count => Datatype::contiguous(count, &self.datatype).expect(FITS),
        }
    }
}

const FITS: &str = "a Rust type is small and shallow enough for a datatype";

/// The datatype of a struct, made once. All instances of a generic struct share one of these.
#[derive(Default)]
pub struct Cache {
    first: OnceLock<(TypeId, Datatype)>,
    others: RwLock<BTreeMap<TypeId, Datatype>>,
}

impl Cache {
    /// An empty one.
    pub const fn new() -> Self {
        Self { first: OnceLock::new(), others: RwLock::new(BTreeMap::new()) }
    }

    /// The layout of `T`, whose `fields` have these offsets and layouts.
    #[inline]
    pub fn layout<T: 'static>(&self, fields: fn() -> Vec<(usize, Layout)>) -> Layout {
        let datatype = match self.first.get() {
            Some((id, datatype)) if *id == TypeId::of::<T>() => datatype.clone(),
            _ => self.look_up(TypeId::of::<T>(), size_of::<T>(), fields),
        };
        Layout { datatype, count: 1 }
    }

    fn look_up(&self, id: TypeId, size: usize, fields: fn() -> Vec<(usize, Layout)>) -> Datatype {
        if let Some(datatype) = self.others.read().unwrap_or_else(PoisonError::into_inner).get(&id) {
            return datatype.clone();
        }
        // Under no lock, for a field may be another instance of the same struct.
        let fields = fields();
        let recipe = Recipe::Struct {
            lengths: fields.iter().map(|(_, layout)| layout.count).collect(),
            displacements: fields.iter().map(|&(offset, _)| offset as isize).collect(),
        };
        let types = fields.into_iter().map(|(_, layout)| layout.datatype).collect();
        let padded = |fields| Datatype::new(Recipe::Resized { lb: 0, extent: size as isize }, vec![fields]);
        let datatype = Datatype::new(recipe, types).and_then(padded).expect(FITS);
        self.first.get_or_init(|| (id, datatype.clone()));
        self.others.write().unwrap_or_else(PoisonError::into_inner).insert(id, datatype.clone());
        datatype
    }
}

/// A value of all zero bits.
pub(crate) fn zero<T: Data>() -> T {
    // SAFETY: any bits are valid `Data`.
    unsafe { std::mem::zeroed() }
}

macro_rules! numbers {
    ($($number:ty => $basic:ident,)*) => {$(
        // SAFETY: the datatype has the number's size, and any bits are a number.
        unsafe impl Data for $number {
            type Item = Self;

            #[inline(always)]
            fn layout() -> Layout {
                Layout { datatype: Datatype::basic(Basic::$basic), count: 1 }
            }
        }
    )*};
}

numbers! {
    i8 => Int8, i16 => Int16, i32 => Int32, i64 => Int64, i128 => Integer16, isize => Int64,
    u8 => Uint8, u16 => Uint16, u32 => Uint32, u64 => Uint64, u128 => Integer16, usize => Uint64,
    f32 => Float, f64 => Double, Flag => Bool,
}

#[cfg(feature = "num-complex")]
numbers! { num_complex::Complex32 => FloatComplex, num_complex::Complex64 => DoubleComplex, }

// MPI has no type for the second.
#[cfg(feature = "half")]
numbers! { half::f16 => Real2, half::bf16 => Uint16, }

// SAFETY: an array is its items, one extent apart.
unsafe impl<T: Data, const N: usize> Data for [T; N] {
    type Item = T;

    #[inline(always)]
    fn layout() -> Layout {
        let item = T::layout();
        Layout { count: item.count.saturating_mul(N), ..item }
    }
}

macro_rules! tuples {
    ($(($($index:tt $field:ident),*))*) => {$(
        // SAFETY: as for a struct that derives it.
        unsafe impl<$($field: Data),*> Data for ($($field,)*) {
            type Item = Self;

            #[inline]
            fn layout() -> Layout {
                static CACHE: Cache = Cache::new();
                CACHE.layout::<Self>(|| vec![$((std::mem::offset_of!(Self, $index), $field::layout())),*])
            }
        }
    )*};
}

tuples! { () (0 A, 1 B) (0 A, 1 B, 2 C) (0 A, 1 B, 2 C, 3 D) }
