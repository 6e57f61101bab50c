//! The arrays and views of `ndarray` as buffers. Their items go in the order of their indices, however they lie.

use ndarray::{ArrayBase, DataMut, Dimension};
use shrimpi_core::Buffer as Raw;
use shrimpi_core::datatype::{Datatype, Recipe, Unit};

use super::Sealed;
use super::buffer::items;
use crate::{Buffer, BufferMut, Data};

/// # Safety
/// As for [`Raw::new`]. `first` is the array's item of index 0.
unsafe fn over<T: Data>(first: *const T, array: &ArrayBase<impl ndarray::Data, impl Dimension>) -> Raw {
    if array.is_standard_layout() || array.is_empty() {
        // SAFETY: passed on.
        return unsafe { items(first, array.len()) };
    }
    let mut axes = array.shape().iter().zip(array.strides()).rev().filter(|&(&count, _)| count > 1);
    let datatype = axes.try_fold(T::layout().whole(), |old, (&count, stride)| {
        let stride = stride * size_of::<T>() as isize;
        Datatype::new(Recipe::Vector { count, length: 1, stride, unit: Unit::Bytes }, vec![old])
    });
    // SAFETY: passed on; the datatype names the array's own items.
    let raw = datatype.and_then(|datatype| unsafe { Raw::new(first.cast(), 1, &datatype) });
    raw.expect("an array's bytes can be counted")
}

impl<T: Data, S: ndarray::Data<Elem = T>, D: Dimension> Sealed for ArrayBase<S, D> {}

impl<T: Data, S: ndarray::Data<Elem = T>, D: Dimension> Buffer for ArrayBase<S, D> {
    type Item = T;

    unsafe fn raw(&self) -> Raw {
        // SAFETY: passed on.
        unsafe { over(self.as_ptr(), self) }
    }
}

impl<T: Data, S: DataMut<Elem = T>, D: Dimension> BufferMut for ArrayBase<S, D> {
    unsafe fn raw_mut(&mut self) -> Raw {
        // This first, as it gives a shared array items of its own, which may lie otherwise.
        let first = self.as_mut_ptr();
        // SAFETY: passed on; no two indices of a mutable array name one item.
        unsafe { over(first, self) }
    }
}
