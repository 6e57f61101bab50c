//! Where a part of the packed form lies: seek into a [`Shape`], then name its runs of bytes.

use std::ops::{ControlFlow, Range};

use super::Datatype;
use super::shape::{Form, Part, Shape};

/// `count` runs of `len` bytes, `stride` bytes apart, the first at `offset`. Neither number is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the sentence above names each")]
pub struct Runs {
    pub offset: isize,
    pub len: usize,
    pub stride: isize,
    pub count: usize,
}

impl Runs {
    /// The offset and the length of each run.
    pub fn each(self) -> impl Iterator<Item = (isize, usize)> {
        (0..self.count).map(move |i| (step(self.offset, i, self.stride), self.len))
    }
}

/// Is shown runs until it breaks.
trait Visit<B>: FnMut(Runs) -> ControlFlow<B> {}
impl<B, V: FnMut(Runs) -> ControlFlow<B>> Visit<B> for V {}

impl Datatype {
    /// Visits the runs that hold `bytes` of the packed form of an endless row of items, in that form's
    /// order, until `visit` breaks. Offsets are from the base address, and wrap. Runs may be adjacent.
    pub fn runs<B>(
        &self,
        bytes: Range<usize>,
        mut visit: impl FnMut(Runs) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        match self.dense(usize::MAX) {
            _ if bytes.is_empty() || self.size() == 0 => ControlFlow::Continue(()),
            Some(start) => walk(&Shape::run(start, bytes.end), 0, bytes, &mut visit),
            None => repeat(&self.node().map.shape, 0, self.extent(), bytes, &mut visit),
        }
    }
}

fn step(base: isize, index: usize, stride: isize) -> isize {
    base.wrapping_add(stride.wrapping_mul(index.cast_signed()))
}

/// What `bytes` has of the `size` bytes from `start` on, counted from there.
fn clip(bytes: &Range<usize>, start: usize, size: usize) -> Range<usize> {
    bytes.start.saturating_sub(start)..size.min(bytes.end - start)
}

/// Visits `bytes`, one or more, of a shape at `base`.
fn walk<B>(shape: &Shape, base: isize, bytes: Range<usize>, visit: &mut impl Visit<B>) -> ControlFlow<B> {
    let base = base.wrapping_add(shape.offset);
    match shape.form() {
        None => visit(Runs { offset: step(base, bytes.start, 1), len: bytes.len(), stride: 0, count: 1 }),
        Some(Form::Repeat { stride, item }) => repeat(item, base, *stride, bytes, visit),
        Some(Form::Gather { offsets, item }) => (bytes.start / item.size..bytes.end.div_ceil(item.size))
            .try_for_each(|i| {
                walk(item, step(base, 1, offsets[i]), clip(&bytes, i * item.size, item.size), visit)
            }),
        Some(Form::List(parts)) => parts[parts.partition_point(|part| part.start <= bytes.start) - 1..]
            .iter()
            .take_while(|part| part.start < bytes.end)
            .try_for_each(|Part { start, shape }| walk(shape, base, clip(&bytes, *start, shape.size), visit)),
    }
}

/// Visits `bytes` of copies of `item`, `stride` bytes apart.
fn repeat<B>(
    item: &Shape,
    base: isize,
    stride: isize,
    bytes: Range<usize>,
    visit: &mut impl Visit<B>,
) -> ControlFlow<B> {
    let (len, mut i) = (item.size, bytes.start / item.size);
    while i < bytes.end.div_ceil(len) {
        let (at, part) = (step(base, i, stride), clip(&bytes, i * len, len));
        if item.is_run() && part.len() == len {
            let count = bytes.end / len - i;
            visit(Runs { offset: at.wrapping_add(item.offset), len, stride, count })?;
            i += count;
        } else {
            walk(item, at, part, visit)?;
            i += 1;
        }
    }
    ControlFlow::Continue(())
}
