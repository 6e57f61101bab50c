//! The memory that messages come from and go to.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::slice;
use std::sync::Arc;

use shrimpi_core::datatype::Datatype;
use shrimpi_core::{Buffer as Raw, Result, Runtime, ensure};

use super::Sealed;
use super::bools::Flag;
use crate::{Comm, Data, Value};

/// Items that can be sent: one [`Data`] value, an array, a slice, a `Vec`, a boxed slice, a
/// [`Memory`], or a [`Strided`] view. So are a `bool` and arrays, slices and `Vec`s of them; and with the feature
/// `ndarray`, its arrays and views, whose items go in the order of their indices.
pub trait Buffer: Sealed {
    /// The type of the items.
    type Item: Data;

    /// # Safety
    /// The result is only read, and only while `self` stays borrowed.
    #[doc(hidden)]
    unsafe fn raw(&self) -> Raw;
}

/// Items that can be received into. A receive never changes their number.
pub trait BufferMut: Buffer {
    /// # Safety
    /// The result is used only while `self` stays borrowed, and through a `Mender` if it has `bool`s.
    #[doc(hidden)]
    unsafe fn raw_mut(&mut self) -> Raw;

    #[doc(hidden)]
    #[inline(always)]
    fn has_bools(&self) -> bool {
        false
    }
}

/// # Safety
/// As for [`Raw::new`].
#[inline(always)]
pub(super) unsafe fn items<T: Value>(start: *const T, len: usize) -> Raw {
    let layout = T::Sent::layout();
    // Only items of no size can be so many that this overflows, and any number of those is the same.
    let count = len.saturating_mul(layout.count);
    // SAFETY: passed on.
    unsafe { Raw::new(start.cast(), count, &layout.datatype) }.expect("what is in memory has a size")
}

/// How many `T` there are in so many packed bytes.
#[inline(always)]
pub(super) fn count<T: Data>(bytes: usize) -> usize {
    bytes.checked_div(T::layout().size()).unwrap_or(0)
}

/// Makes a type, with these generics, a buffer of such items. It coerces to a slice, or a view makes one of it.
macro_rules! buffer {
    (read [$($generics:tt)*] $kind:ty => $item:ty $(, view = $view:path)?) => {
        impl<$($generics)*> Sealed for $kind {}

        impl<$($generics)*> Buffer for $kind {
            type Item = $item;

            #[inline(always)]
            unsafe fn raw(&self) -> Raw {
                let all: &[_] = $($view)?(self);
                // SAFETY: passed on.
                unsafe { items(all.as_ptr(), all.len()) }
            }
        }
    };
    (write [$($generics:tt)*] $kind:ty => $item:ty
        $(, views = $view:path, $view_mut:path)? $(; has_bools = $has_bools:literal)?) => {
        buffer!(read [$($generics)*] $kind => $item $(, view = $view)?);

        impl<$($generics)*> BufferMut for $kind {
            #[inline(always)]
            unsafe fn raw_mut(&mut self) -> Raw {
                let all: &mut [_] = $($view_mut)?(self);
                let len = all.len();
                // SAFETY: passed on; whatever bits are written make valid `Data`, and `bool`s have a `Mender`.
                unsafe { items(all.as_mut_ptr(), len) }
            }

            $(#[inline(always)]
            fn has_bools(&self) -> bool {
                $has_bools
            })?
        }
    };
}

buffer!(write [T: Data] T => T::Item, views = slice::from_ref, slice::from_mut);
buffer!(write [T: Data] [T] => T);
buffer!(write [T: Data] &mut [T] => T);
buffer!(write [T: Data] Vec<T> => T);
buffer!(write [T: Data] Box<[T]> => T);
buffer!(write [T: Data] Memory<T> => T);
buffer!(read [T: Data] &[T] => T);
buffer!(read [T: Data] Arc<[T]> => T);
buffer!(write [] bool => Flag, views = slice::from_ref, slice::from_mut; has_bools = true);
buffer!(write [] [bool] => Flag; has_bools = true);
buffer!(write [] Vec<bool> => Flag; has_bools = true);
buffer!(write [const N: usize] [bool; N] => Flag; has_bools = true);

/// Evenly spaced blocks of a slice, such as a column of a matrix. They are sent and received where
/// they lie, with no copy of the whole.
///
/// ```
/// # let world = shrimpi::init()?;
/// use shrimpi::Strided;
///
/// let matrix = [1, 2, 3, 4, 5, 6]; // two rows of three
/// let mut column = [0; 2];
/// world.sendrecv((&Strided::new(&matrix[1..], 2, 1, 3)?, 0, 0), (&mut column, 0, 0))?;
/// assert_eq!(column, [2, 5]);
/// # Ok::<(), shrimpi::Error>(())
/// ```
pub struct Strided<S> {
    slice: S,
    datatype: Datatype,
}

impl<T: Data, S: Buffer<Item = T> + Deref<Target = [T]>> Strided<S> {
    /// `blocks` blocks of `len` items, the first at the start of `slice` and each `stride` items
    /// after the last. Fails if they overlap or reach past its end.
    pub fn new(slice: S, blocks: usize, len: usize, stride: usize) -> Result<Self> {
        // SAFETY: only its length is looked at. A user's struct could give any slice from `deref`.
        let room = count::<T>(unsafe { slice.raw() }.len());
        Ok(Self { datatype: spaced::<T>(blocks, len, stride, room)?, slice })
    }

    /// The whole slice.
    pub fn into_inner(self) -> S {
        self.slice
    }
}

/// The datatype of evenly spaced blocks, if they are apart and fit a slice of `room` items.
pub(super) fn spaced<T: Data>(blocks: usize, len: usize, stride: usize, room: usize) -> Result<Datatype> {
    let (blocks, stride) = if len == 0 { (0, 0) } else { (blocks, if blocks > 1 { stride } else { len }) };
    let end = blocks.checked_sub(1).map_or(Some(0), |last| last.checked_mul(stride)?.checked_add(len));
    let fits = stride >= len && end.is_some_and(|end| end <= room);
    ensure!(fits, Count, "{blocks} blocks of {len} items, {stride} apart, do not fit a slice of {room}");
    Datatype::vector(blocks, len, stride as isize, &T::layout().whole())
}

/// The `blocks` of a [`Strided`] view of `whole`.
///
/// # Safety
/// As for [`Raw::new`].
unsafe fn strided(whole: Raw, blocks: &Datatype) -> Raw {
    // SAFETY: `new` has checked that the blocks lie inside the slice, whose length is fixed.
    unsafe { Raw::new(whole.origin(), 1, blocks) }.expect("what is in memory has a size")
}

impl<S> Sealed for Strided<S> {}

impl<S: Buffer> Buffer for Strided<S> {
    type Item = S::Item;

    unsafe fn raw(&self) -> Raw {
        // SAFETY: passed on.
        unsafe { strided(self.slice.raw(), &self.datatype) }
    }
}

impl<S: BufferMut> BufferMut for Strided<S> {
    unsafe fn raw_mut(&mut self) -> Raw {
        // SAFETY: passed on.
        unsafe { strided(self.slice.raw_mut(), &self.datatype) }
    }
}

/// A slice in memory that the host's other ranks reach directly, so that a long message from it is
/// copied once instead of twice (`MPI_Alloc_mem`). See [`Comm::alloc`].
pub struct Memory<T: Data> {
    items: NonNull<[T]>,
    runtime: Arc<Runtime>,
}

// SAFETY: it owns its items, as a `Box` does.
unsafe impl<T: Data> Send for Memory<T> {}
// SAFETY: likewise.
unsafe impl<T: Data> Sync for Memory<T> {}

impl Comm {
    /// `len` items of zero bits, in memory that is quick to send from.
    pub fn alloc<T: Data>(&self, len: usize) -> Result<Memory<T>> {
        let runtime = self.core.runtime().clone();
        let start = runtime.allocate(len.saturating_mul(size_of::<T>()), align_of::<T>())?.cast::<T>();
        // SAFETY: there is room for them, and zero bits are valid `Data`.
        unsafe { start.write_bytes(0, len) };
        Ok(Memory { items: NonNull::slice_from_raw_parts(start, len), runtime })
    }
}

impl<T: Data> Deref for Memory<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: it owns them.
        unsafe { self.items.as_ref() }
    }
}

impl<T: Data> DerefMut for Memory<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: it owns them.
        unsafe { self.items.as_mut() }
    }
}

impl<T: Data> Drop for Memory<T> {
    fn drop(&mut self) {
        // SAFETY: it came from this runtime, and nothing borrows it any more.
        unsafe { self.runtime.deallocate(self.items.cast()) }
    }
}
