//! Packing and unpacking: seek into a [`Shape`], then copy with a loop made for the size of its runs.
//!
//! One source serves both directions. With `PACK`, bytes go from `memory`, laid out as the shape
//! says, to `packed`. Addresses in `memory` wrap, since a base may be `MPI_BOTTOM`.

use std::ptr::copy_nonoverlapping;

use bytemuck::Pod;

use super::Datatype;
use super::shape::{Form, Shape};
use crate::wide::Vector;

/// The two ends of a copy.
#[derive(Clone, Copy)]
struct Ends<const PACK: bool> {
    memory: *mut u8,
    packed: *mut u8,
}

/// Where each of a sequence of items lies.
trait Places: Copy {
    /// # Safety
    /// There is such an item.
    unsafe fn offset(self, index: usize) -> isize;
}

/// Evenly spaced.
impl Places for isize {
    #[inline(always)]
    unsafe fn offset(self, index: usize) -> isize {
        self.wrapping_mul(index.cast_signed())
    }
}

impl Places for &[isize] {
    #[inline(always)]
    unsafe fn offset(self, index: usize) -> isize {
        // SAFETY: the caller's promise.
        unsafe { *self.get_unchecked(index) }
    }
}

/// `count` whole items: those of `places` from `first` on, `step` bytes apart in the packed form.
#[derive(Clone, Copy)]
struct Row<P> {
    places: P,
    first: usize,
    count: usize,
    step: usize,
}

impl Datatype {
    /// Copies bytes `offset..offset + len` of the packed form of the items at `base` to `out`.
    ///
    /// # Safety
    /// Those bytes of the items are readable, `len` bytes at `out` are writable, and they do not overlap.
    #[inline]
    pub unsafe fn pack(&self, base: *const u8, offset: usize, out: *mut u8, len: usize) {
        // SAFETY: the caller's promise; packing does not write through `base`.
        unsafe { self.transfer::<true>(base.cast_mut(), offset, out, len) }
    }

    /// The inverse of [`pack`](Self::pack).
    ///
    /// # Safety
    /// Those bytes of the items are writable, `len` bytes at `from` are readable, and they do not overlap.
    #[inline]
    pub unsafe fn unpack(&self, base: *mut u8, offset: usize, from: *const u8, len: usize) {
        // SAFETY: the caller's promise; unpacking does not write through `from`.
        unsafe { self.transfer::<false>(base, offset, from.cast_mut(), len) }
    }

    /// # Safety
    /// As for [`pack`](Self::pack) if `PACK`, and else as for [`unpack`](Self::unpack).
    #[inline]
    unsafe fn transfer<const PACK: bool>(&self, memory: *mut u8, offset: usize, packed: *mut u8, len: usize) {
        let (ends, shape) = (Ends::<PACK> { memory, packed }, &self.node().map.shape);
        // SAFETY: the caller's promise, passed on. A type without data is dense, so `shape` has some below.
        unsafe {
            match self.dense(usize::MAX) {
                _ if len == 0 => {}
                Some(start) => ends.at(start.wrapping_add_unsigned(offset), 0).bytes(len),
                None => ends.items(shape, self.extent(), offset, len),
            }
        }
    }
}

/// # Safety
/// For every method: the bytes that it names are valid at both ends, which do not overlap.
impl<const PACK: bool> Ends<PACK> {
    #[inline(always)]
    fn at(self, memory: isize, packed: usize) -> Self {
        Self { memory: self.memory.wrapping_offset(memory), packed: self.packed.wrapping_add(packed) }
    }

    /// Item `index` of `row`.
    #[inline(always)]
    unsafe fn nth(self, row: Row<impl Places>, index: usize) -> Self {
        // SAFETY: the caller keeps within the row.
        self.at(unsafe { row.places.offset(row.first + index) }, index * row.step)
    }

    /// Copies bytes `offset..offset + len` of a sequence of items.
    unsafe fn items(mut self, item: &Shape, places: impl Places, offset: usize, mut len: usize) {
        let (mut first, skip) = (offset / item.size, offset % item.size);
        // SAFETY: the end of an item, whole items, and the start of one make up the caller's range.
        unsafe {
            if skip > 0 {
                let head = len.min(item.size - skip);
                self.at(places.offset(first), 0).part(item, skip, head);
                (self, first, len) = (self.at(0, head), first + 1, len - head);
            }
            let (row, tail) =
                (Row { places, first, count: len / item.size, step: item.size }, len % item.size);
            self.row(item, row);
            if tail > 0 {
                self.nth(row, row.count).part(item, 0, tail);
            }
        }
    }

    /// Copies bytes `offset..offset + len` of one item.
    #[inline(always)]
    unsafe fn part(self, shape: &Shape, offset: usize, len: usize) {
        let ends = self.at(shape.offset, 0);
        // SAFETY: the caller's promise, passed on.
        unsafe {
            match shape.form() {
                None => ends.at(offset.cast_signed(), 0).bytes(len),
                Some(form) => ends.nested_part(form, offset, len),
            }
        }
    }

    unsafe fn nested_part(self, form: &Form, offset: usize, len: usize) {
        // SAFETY: each call takes a piece of the caller's range.
        unsafe {
            match form {
                Form::Repeat { stride, item } => self.items(item, *stride, offset, len),
                Form::Gather { offsets, item } => self.items(item, &offsets[..], offset, len),
                Form::List(parts) => {
                    let first =
                        if offset == 0 { 0 } else { parts.partition_point(|part| part.start <= offset) - 1 };
                    let (mut skip, mut done) = (offset - parts[first].start, 0);
                    for part in &parts[first..] {
                        let piece = (part.shape.size - skip).min(len - done);
                        self.at(0, done).part(&part.shape, skip, piece);
                        (skip, done) = (0, done + piece);
                        if done == len {
                            break;
                        }
                    }
                }
            }
        }
    }

    /// Copies whole items.
    unsafe fn row(self, item: &Shape, row: Row<impl Places>) {
        /// Many small items are copied field by field, so that the inner loop is long and has one size
        /// of run. This many at a time stay in the first-level cache between fields.
        const BATCH: usize = 64;
        let ends = self.at(item.offset, 0);
        // SAFETY: every branch visits each byte of each item of the row once.
        unsafe {
            match item.form() {
                None => ends.runs(item.size, row),
                Some(form) if item.size > 256 || row.count < 8 => {
                    (0..row.count).for_each(|i| ends.nth(row, i).nested_part(form, 0, item.size));
                }
                Some(form) => (0..row.count).step_by(BATCH).for_each(|done| {
                    let batch = Row { first: row.first + done, count: BATCH.min(row.count - done), ..row };
                    ends.at(0, done * row.step).columns(form, item.size, batch);
                }),
            }
        }
    }

    /// Copies the first field of every item, then the second, and so on.
    unsafe fn columns(self, form: &Form, size: usize, row: Row<impl Places>) {
        // SAFETY: the fields of an item are its `size` bytes.
        let column = |field: &Shape, offset, start| unsafe { self.at(offset, start).row(field, row) };
        match form {
            Form::Repeat { stride, item } => {
                (0..size / item.size)
                    .for_each(|i| column(item, stride.wrapping_mul(i.cast_signed()), i * item.size));
            }
            Form::Gather { offsets, item } => {
                offsets.iter().enumerate().for_each(|(i, offset)| column(item, *offset, i * item.size));
            }
            Form::List(parts) => parts.iter().for_each(|part| column(&part.shape, 0, part.start)),
        }
    }

    /// Copies runs of `size` bytes, with the choice of instructions made outside the loop.
    #[inline(never)]
    unsafe fn runs(self, size: usize, row: Row<impl Places>) {
        // SAFETY: each arm copies `size` bytes for each item of the row.
        unsafe {
            match size {
                1 => self.each(row, |ends| ends.copy(1)),
                2 => self.words::<u16, 8>(row),
                4 => self.words::<u32, 4>(row),
                8 => self.words::<u64, 2>(row),
                16 => self.each(row, |ends| ends.copy(16)),
                32 => self.each(row, |ends| ends.copy(32)),
                3 => self.each(row, |ends| ends.overlapped::<2>(size)),
                5..8 => self.each(row, |ends| ends.overlapped::<4>(size)),
                9..16 => self.each(row, |ends| ends.overlapped::<8>(size)),
                17..32 => self.each(row, |ends| ends.overlapped::<16>(size)),
                33..=64 => self.each(row, |ends| ends.overlapped::<32>(size)),
                65..=128 => self.each(row, |ends| ends.overlapped::<64>(size)),
                _ => self.each(row, |ends| ends.copy(size)),
            }
        }
    }

    #[inline(always)]
    unsafe fn each(self, row: Row<impl Places>, copy: impl Fn(Self)) {
        // SAFETY: the index is within the row.
        for i in 0..row.count {
            copy(unsafe { self.nth(row, i) });
        }
    }

    /// Copies runs that are one `T` each, of which `N` fill a vector. Packing writes whole vectors: its
    /// target is often in another core's cache, and each store waits in a short queue until that arrives.
    #[inline(always)]
    unsafe fn words<T: Pod, const N: usize>(self, row: Row<impl Places>) {
        let size = size_of::<T>();
        let grouped = if row.step == size { row.count - row.count % (2 * N) } else { 0 };
        // SAFETY: every index is within the row, whose packed form has no gaps up to `grouped`.
        unsafe {
            for pair in 0..grouped / (2 * N) {
                for first in [2 * N * pair, 2 * N * pair + N] {
                    if PACK {
                        let words: [T; N] = std::array::from_fn(|i| {
                            self.nth(row, first + i).memory.cast::<T>().read_unaligned()
                        });
                        let vector = bytemuck::pod_read_unaligned::<Vector>(bytemuck::cast_slice(&words));
                        self.packed.add(first * size).cast::<Vector>().write_unaligned(vector);
                    } else {
                        (0..N).for_each(|i| self.nth(Row { step: size, ..row }, first + i).copy(size));
                    }
                }
            }
            for i in grouped..row.count {
                self.nth(row, i).copy(size);
            }
        }
    }

    /// Copies one run, without a call if it is short.
    #[inline(always)]
    unsafe fn bytes(self, len: usize) {
        // SAFETY: each arm copies `len` bytes.
        unsafe {
            match len {
                8..=16 => self.overlapped::<8>(len),
                17..=32 => self.overlapped::<16>(len),
                4..8 => self.overlapped::<4>(len),
                _ => self.copy(len),
            }
        }
    }

    /// Copies `N` to `2 * N` bytes as their first `N` and their last `N`.
    #[inline(always)]
    unsafe fn overlapped<const N: usize>(self, len: usize) {
        // SAFETY: both pieces lie within the `len` bytes.
        unsafe {
            self.copy(N);
            self.at((len - N).cast_signed(), len - N).copy(N);
        }
    }

    #[inline(always)]
    unsafe fn copy(self, len: usize) {
        let (from, to) = if PACK { (self.memory, self.packed) } else { (self.packed, self.memory) };
        // SAFETY: the caller's promise.
        unsafe { copy_nonoverlapping(from, to, len) }
    }
}
