//! Packing and unpacking: seek into a [`Shape`], then copy with a loop made for the size of its runs.
//!
//! One source serves three ways of copying. Addresses in `memory` wrap, since a base may be `MPI_BOTTOM`.
//! Long loops over short runs use `for`: `for_each` may stay out of line, and then reloads all that it uses.

use super::Datatype;
use super::shape::{Form, Part, Shape};
use crate::wide::Vector;

// The ways: from `memory` to a packed `other`, back, and from `memory` to an `other` that is laid out alike.
const PACK: u8 = 0;
const UNPACK: u8 = 1;
const ALIKE: u8 = 2;

/// The two ends of a copy. `memory` is laid out as the shape says.
#[derive(Clone, Copy)]
struct Ends<const WAY: u8> {
    memory: *mut u8,
    other: *mut u8,
}

/// Gives the offset of each of a sequence of items.
trait Places: Fn(usize) -> isize + Copy {}
impl<P: Fn(usize) -> isize + Copy> Places for P {}

/// `count` whole items: those of `places` from `first` on, `step` bytes apart in the packed form.
/// It is passed by reference: copying fields that were just stored would stall.
struct Row<P> {
    places: P,
    /// The distance between the places, if they are evenly spaced; else zero.
    stride: isize,
    first: usize,
    count: usize,
    step: usize,
}

/// The first of a sequence of items of `step` bytes, `stride` bytes apart.
fn strided(stride: isize, step: usize) -> Row<impl Places> {
    Row { places: move |i: usize| stride.wrapping_mul(i.cast_signed()), stride, first: 0, count: 1, step }
}

impl Datatype {
    /// Copies bytes `offset..offset + len` of the packed form of the items at `base` to `out`.
    ///
    /// # Safety
    /// Those bytes of the items are readable, `len` bytes at `out` are writable, and they do not overlap.
    #[inline]
    pub unsafe fn pack(&self, base: *const u8, offset: usize, out: *mut u8, len: usize) {
        // SAFETY: the caller's promise; packing does not write through `base`.
        unsafe { self.transfer::<PACK>(base.cast_mut(), offset, out, len) }
    }

    /// The inverse of [`pack`](Self::pack).
    ///
    /// # Safety
    /// Those bytes of the items are writable, `len` bytes at `from` are readable, and they do not overlap.
    #[inline]
    pub unsafe fn unpack(&self, base: *mut u8, offset: usize, from: *const u8, len: usize) {
        // SAFETY: the caller's promise; unpacking does not write through `from`.
        unsafe { self.transfer::<UNPACK>(base, offset, from.cast_mut(), len) }
    }

    /// Copies those bytes from the items at `from` to the items at `to`, without packing them.
    ///
    /// # Safety
    /// Those bytes of the former are readable, and of the latter writable.
    pub(crate) unsafe fn copy(&self, from: *const u8, to: *mut u8, offset: usize, len: usize) {
        // SAFETY: the caller's promise; this way does not write through `from`.
        unsafe { self.transfer::<ALIKE>(from.cast_mut(), offset, to, len) }
    }

    /// # Safety
    /// As for the one of the three methods above that goes this way.
    #[inline]
    unsafe fn transfer<const WAY: u8>(&self, memory: *mut u8, offset: usize, other: *mut u8, len: usize) {
        let (ends, shape) = (Ends::<WAY> { memory, other }, &self.node().map.shape);
        // SAFETY: the caller's promise, passed on. A type without data is dense, so `shape` has some below.
        unsafe {
            match self.dense(usize::MAX) {
                _ if len == 0 => {}
                Some(start) => ends.at(start.wrapping_add_unsigned(offset), 0).copy(len),
                None => ends.items(shape, strided(self.extent(), shape.size), offset, len),
            }
        }
    }
}

/// # Safety
/// For every method: the bytes that it names are valid at both ends.
impl<const WAY: u8> Ends<WAY> {
    #[inline(always)]
    fn at(self, memory: isize, packed: usize) -> Self {
        let other = if WAY == ALIKE { memory } else { packed.cast_signed() };
        Self { memory: self.memory.wrapping_offset(memory), other: self.other.wrapping_offset(other) }
    }

    /// Item `index` of `row`.
    #[inline(always)]
    fn nth(self, row: &Row<impl Places>, index: usize) -> Self {
        self.at((row.places)(row.first + index), index * row.step)
    }

    /// Copies bytes `offset..offset + len` of the sequence of items that `row` begins.
    #[inline(always)]
    unsafe fn items(mut self, item: &Shape, mut row: Row<impl Places>, offset: usize, mut len: usize) {
        // SAFETY: the end of an item, whole items, and the start of one make up the caller's range.
        unsafe {
            if offset > 0 {
                let (first, skip) = (offset / item.size, offset % item.size);
                let head = len.min(item.size - skip);
                self.at((row.places)(first), 0).part(item, skip, head);
                (self, row.first, len) = (self.at(0, head), first + 1, len - head);
            }
            row.count = len / item.size;
            self.row(item, &row);
            if let tail @ 1.. = len % item.size {
                self.nth(&row, row.count).part(item, 0, tail);
            }
        }
    }

    /// Copies bytes `offset..offset + len` of one item. Few cases keep the branches predictable.
    #[inline(always)]
    unsafe fn part(self, shape: &Shape, offset: usize, len: usize) {
        let ends = self.at(shape.offset, 0);
        let (run, once) = (ends.at(offset.cast_signed(), 0), &strided(0, len));
        // SAFETY: the caller's promise, passed on.
        unsafe {
            match (shape.form(), len) {
                (Some(form), _) => ends.nested_part(form, offset, len),
                (None, 8..=16) => run.each::<8, 8>(len, once),
                (None, 17..=32) => run.each::<16, 16>(len, once),
                (None, 33..=64) => run.each::<32, 32>(len, once),
                (None, 4..8) => run.each::<4, 4>(len, once),
                (None, _) => run.copy(len),
            }
        }
    }

    unsafe fn nested_part(self, form: &Form, offset: usize, len: usize) {
        // SAFETY: each call takes a piece of the caller's range.
        unsafe {
            match form {
                Form::Repeat { stride, item } => self.items(item, strided(*stride, item.size), offset, len),
                Form::Gather { offsets, item } => {
                    let row = Row { places: |i| offsets[i], stride: 0, first: 0, count: 1, step: item.size };
                    self.items(item, row, offset, len);
                }
                Form::List(parts) => {
                    let (first, end) = (parts.partition_point(|part| part.start <= offset) - 1, offset + len);
                    for Part { start, shape } in parts[first..].iter().take_while(|part| part.start < end) {
                        let (from, to) = (offset.max(*start), end.min(start + shape.size));
                        self.at(0, from - offset).part(shape, from - start, to - from);
                    }
                }
            }
        }
    }

    /// Copies whole items.
    unsafe fn row(self, item: &Shape, row: &Row<impl Places>) {
        let (ends, size) = (self.at(item.offset, 0), item.size);
        // SAFETY: every branch visits each byte of each item of the row once.
        unsafe {
            match item.form() {
                #[cfg(target_arch = "x86_64")]
                _ if Self::masks_pay(item, row) => ends.masked(item.mask, row),
                None => ends.runs(size, row),
                // Many small items are copied field by field, so that the inner loop is long and has one
                // size of run. A batch stays in the first-level cache between fields.
                Some(form) if size <= 256 && row.count >= 4 => {
                    let most = (16384 / (size + row.stride.unsigned_abs())).clamp(32, 256);
                    for done in (0..row.count).step_by(most) {
                        let (ends, count) = (ends.at(0, done * row.step), most.min(row.count - done));
                        let batch = Row { first: row.first + done, count, ..*row };
                        form.fields(size, |field, offset, start| ends.at(offset, start).row(field, &batch));
                    }
                }
                Some(Form::Repeat { stride, item }) => {
                    let inner = Row { count: size / item.size, ..strided(*stride, item.size) };
                    (0..row.count).for_each(|i| ends.nth(row, i).row(item, &inner));
                }
                Some(form) => (0..row.count).for_each(|i| ends.nth(row, i).nested_part(form, 0, size)),
            }
        }
    }

    /// Copies runs of `size` bytes, with the choice of instructions made outside the loop.
    #[inline(never)]
    unsafe fn runs(self, size: usize, row: &Row<impl Places>) {
        // SAFETY: each arm copies `size` bytes for each item of the row.
        unsafe {
            match size {
                1 => self.each::<1, 0>(size, row),
                2 => self.words::<2, 8>(row),
                3 => self.each::<2, 1>(size, row),
                4 => self.words::<4, 4>(row),
                5..8 => self.each::<4, 4>(size, row),
                8 => self.words::<8, 2>(row),
                9..16 => self.each::<8, 8>(size, row),
                16 => self.each::<16, 0>(size, row),
                17..=24 => self.each::<16, 8>(size, row),
                25..=32 => self.each::<16, 16>(size, row),
                33..=48 => self.each::<32, 16>(size, row),
                49..=64 => self.each::<48, 16>(size, row),
                65..=96 => self.each::<64, 32>(size, row),
                97..=128 => self.each::<96, 32>(size, row),
                _ => (0..row.count).for_each(|i| self.nth(row, i).copy(size)),
            }
        }
    }

    /// Copies each run as its first `HEAD` and its last `TAIL` bytes, in rising order of address.
    #[inline(always)]
    unsafe fn each<const HEAD: usize, const TAIL: usize>(self, size: usize, row: &Row<impl Places>) {
        // SAFETY: the pieces lie within the run, which has `HEAD` to `HEAD + TAIL` bytes.
        let copy = |ends: Self| unsafe {
            for at in 0..HEAD.div_ceil(16) {
                ends.at(16 * at.cast_signed(), 16 * at).copy(HEAD.min(16));
            }
            ends.at((size - TAIL).cast_signed(), size - TAIL).copy(TAIL);
        };
        let fours = if HEAD <= 16 { row.count / 4 } else { 0 };
        for four in 0..fours {
            (0..4).for_each(|i| copy(self.nth(row, 4 * four + i)));
        }
        for i in 4 * fours..row.count {
            copy(self.nth(row, i));
        }
    }

    /// Copies runs of `SIZE` bytes, of which `N` fill a vector. Packing writes whole vectors: its
    /// target is often in another core's cache, and each store waits in a short queue until that arrives.
    #[inline(always)]
    unsafe fn words<const SIZE: usize, const N: usize>(self, row: &Row<impl Places>) {
        let done = if WAY == PACK && row.step == SIZE { row.count - row.count % N } else { 0 };
        // SAFETY: every index is within the row, whose packed form has no gaps up to `done`.
        unsafe {
            for first in (0..done).step_by(N) {
                let words: [[u8; SIZE]; N] = std::array::from_fn(|i| *self.nth(row, first + i).memory.cast());
                let vector = bytemuck::pod_read_unaligned(words.as_flattened());
                self.other.add(first * SIZE).cast::<Vector>().write_unaligned(vector);
            }
            let rest = Row { first: row.first + done, count: row.count - done, ..*row };
            self.at(0, done * SIZE).each::<SIZE, 0>(SIZE, &rest);
        }
    }

    /// The source and the target.
    fn route(self) -> (*mut u8, *mut u8) {
        if WAY == UNPACK { (self.other, self.memory) } else { (self.memory, self.other) }
    }

    #[inline(always)]
    unsafe fn copy(self, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { std::ptr::copy(self.route().0, self.route().1, len) }
    }
}

/// Copies small items 64 bytes at a time with AVX-512. Masks keep every load and store off the holes.
#[cfg(target_arch = "x86_64")]
impl<const WAY: u8> Ends<WAY> {
    /// Whether this processor can, and it saves moves: an item has several runs, or a vector holds several
    /// items. Runs of 8 or 16 bytes move as fast without.
    fn masks_pay(item: &Shape, row: &Row<impl Places>) -> bool {
        let saves = || !item.is_run() || (!matches!(item.size, 8 | 16) && Self::group(item.mask, row) > 1);
        item.mask != 0 && saves() && is_x86_feature_detected!("avx512vbmi2")
    }

    /// How many items to take at once. A short row would not repay the joining of their masks.
    fn group(mask: u64, row: &Row<impl Places>) -> usize {
        let apart =
            row.stride >= (64 - mask.leading_zeros()) as isize && row.step == mask.count_ones() as usize;
        if apart && row.count >= 32 {
            mask.leading_zeros() as usize / row.stride.cast_unsigned() + 1
        } else {
            1
        }
    }

    /// Copies whole items that have the bytes of `mask`, if [`masks_pay`](Self::masks_pay).
    #[target_feature(enable = "avx512vbmi2,popcnt")]
    unsafe fn masked(self, mask: u64, row: &Row<impl Places>) {
        use std::arch::x86_64::*;
        let mut done = 0;
        for group in [Self::group(mask, row), 1] {
            let spread = (0..group).fold(0, |all, i| all | mask << (i.cast_signed() * row.stride));
            let packed = !0 >> spread.count_zeros();
            let [load, store] = [UNPACK, PACK].map(|way| if WAY == way { packed } else { spread });
            while done + group <= row.count {
                let (from, to) = self.nth(row, done).route();
                // SAFETY: the masks name the bytes of `group` items of the row, and no others are touched.
                unsafe {
                    let bytes = _mm512_maskz_loadu_epi8(load, from.cast());
                    let bytes = if WAY == PACK { _mm512_maskz_compress_epi8(load, bytes) } else { bytes };
                    let bytes = if WAY == UNPACK { _mm512_maskz_expand_epi8(store, bytes) } else { bytes };
                    _mm512_mask_storeu_epi8(to.cast(), store, bytes);
                }
                done += group;
            }
        }
    }
}
