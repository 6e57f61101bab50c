//! Where the bytes of one item lie, with the types forgotten and adjacent runs merged.
//!
//! Sizes and offsets are checked for overflow by [`Map`](super::map::Map) before they come here.

use std::borrow::Cow;
use std::sync::Arc;

/// `size` bytes, arranged as `body` says, with every place in it moved by `offset`.
#[derive(Clone)]
#[repr(C)]
pub(super) struct Shape {
    pub size: usize,
    pub offset: isize,
    body: Body,
    /// A bit for each byte of data, if they lie in rising order within 64 bytes from `offset`; else zero.
    pub mask: u64,
}

#[derive(Clone)]
enum Body {
    Run,
    Predefined(&'static Form),
    Shared(Arc<Form>),
}

/// An arrangement of two or more shapes, none of them empty.
pub(super) enum Form {
    /// Copies of `item`, evenly spaced.
    Repeat { stride: isize, item: Shape },
    /// A copy of `item` at each offset.
    Gather { offsets: Box<[isize]>, item: Shape },
    /// Shapes that differ.
    List(Cow<'static, [Part]>),
}

impl Form {
    /// Visits the shapes that make up its `size` bytes, each with its offset and its start when packed.
    #[inline(always)]
    pub fn fields(&self, size: usize, mut visit: impl FnMut(&Shape, isize, usize)) {
        match self {
            Self::Repeat { stride, item } => (0..size / item.size)
                .for_each(|i| visit(item, stride.wrapping_mul(i.cast_signed()), i * item.size)),
            Self::Gather { offsets, item } => {
                offsets.iter().enumerate().for_each(|(i, offset)| visit(item, *offset, i * item.size))
            }
            Self::List(parts) => parts.iter().for_each(|part| visit(&part.shape, 0, part.start)),
        }
    }

    fn mask(&self, size: usize) -> u64 {
        let mut mask = 0_u64;
        if size <= 64 {
            self.fields(size, |field, offset, _| {
                let free = i64::from(64 - mask.leading_zeros())..=field.mask.leading_zeros().min(63).into();
                let at = offset.wrapping_add(field.offset) as i64;
                mask |= if free.contains(&at) { field.mask << at } else { 0 };
            });
        }
        // A field that did not fit has left its bits out.
        if mask.count_ones() as usize == size { mask } else { 0 }
    }
}

/// A shape, and where its bytes begin in the packed form of its list.
#[derive(Clone)]
pub(super) struct Part {
    pub start: usize,
    pub shape: Shape,
}

static SHORT_AND_INT: [Part; 2] =
    [Part { start: 0, shape: Shape::run(0, 2) }, Part { start: 2, shape: Shape::run(4, 4) }];
static SHORT_INT: Form = Form::List(Cow::Borrowed(&SHORT_AND_INT));

impl Shape {
    /// The one predefined type that has a hole in its middle.
    pub const SHORT_INT: Self = Self { size: 6, offset: 0, body: Body::Predefined(&SHORT_INT), mask: 0xf3 };

    pub const fn run(offset: isize, size: usize) -> Self {
        Self { size, offset, body: Body::Run, mask: if size < 64 { (1 << size) - 1 } else { 0 } }
    }

    fn nested(size: usize, form: Form) -> Self {
        Self { size, offset: 0, mask: form.mask(size), body: Body::Shared(Arc::new(form)) }
    }

    pub const fn is_run(&self) -> bool {
        matches!(self.body, Body::Run)
    }

    /// The arrangement, unless this is one run.
    #[inline]
    pub fn form(&self) -> Option<&Form> {
        match &self.body {
            Body::Run => None,
            Body::Predefined(form) => Some(form),
            Body::Shared(form) => Some(form),
        }
    }

    pub fn shifted(self, by: isize) -> Self {
        Self { offset: self.offset.wrapping_add(by), ..self }
    }

    /// `count` copies, `stride` bytes apart.
    pub fn repeated(self, count: usize, stride: isize) -> Self {
        let size = self.size * count;
        match self.form() {
            _ if size == 0 => Self::run(0, 0),
            _ if count == 1 => self,
            None if stride == self.size.cast_signed() => Self::run(self.offset, size),
            Some(form @ Form::Repeat { stride: inner, item })
                if inner.checked_mul((self.size / item.size).cast_signed()) == Some(stride) =>
            {
                Self { size, mask: form.mask(size), ..self }
            }
            _ => Self::nested(size, Form::Repeat { stride, item: self }),
        }
    }

    /// A copy at each of `offsets`.
    pub fn gathered(self, offsets: Box<[isize]>) -> Self {
        let mut steps = offsets.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]));
        let adjacent = steps.clone().filter(|&step| step == self.size.cast_signed()).count();
        let stride = steps.next().unwrap_or(0);
        if self.size == 0 || steps.all(|step| step == stride) {
            self.shifted(offsets.first().copied().unwrap_or(0)).repeated(offsets.len(), stride)
        } else if self.is_run() && adjacent > offsets.len() / 8 * 7 + 7 {
            // Few long runs of any length copy faster than many short ones of one length.
            let mut list = List::default();
            offsets.iter().for_each(|&offset| list.push(self.clone().shifted(offset)));
            list.finish()
        } else {
            Self::nested(self.size * offsets.len(), Form::Gather { offsets, item: self })
        }
    }

    /// Whether the two differ in their offset alone.
    fn is_like(&self, other: &Self) -> bool {
        self.size == other.size && self.form().map(std::ptr::from_ref) == other.form().map(std::ptr::from_ref)
    }
}

/// Shapes being put one after another.
#[derive(Default)]
pub(super) struct List {
    parts: Vec<Part>,
    size: usize,
}

impl List {
    pub fn push(&mut self, shape: Shape) {
        let start = self.size;
        self.size += shape.size;
        match self.parts.last_mut() {
            _ if shape.size == 0 => {}
            Some(Part { shape: last, .. })
                if last.is_run()
                    && shape.is_run()
                    && last.offset.wrapping_add_unsigned(last.size) == shape.offset =>
            {
                *last = Shape::run(last.offset, last.size + shape.size);
            }
            _ => self.parts.push(Part { start, shape }),
        }
    }

    pub fn finish(mut self) -> Shape {
        let Some(Part { shape: first, .. }) = self.parts.first() else { return Shape::run(0, 0) };
        if self.parts.iter().all(|part| part.shape.is_like(first)) {
            let offsets = self.parts.iter().map(|part| part.shape.offset).collect();
            return Shape { offset: 0, ..first.clone() }.gathered(offsets);
        }
        self.parts.shrink_to_fit();
        Shape::nested(self.size, Form::List(self.parts.into()))
    }
}
