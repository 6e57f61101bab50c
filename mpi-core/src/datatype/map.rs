//! The summary of a type map, and the four steps from which every constructor is built:
//! repeat, gather, concatenate and resize.

use std::ops::Range;

use super::Basic;
use super::shape::{List, Shape};
use super::signature::Signature;
use crate::{Error, Result, error};

/// How many constructors deep a datatype may be. Code that walks a type recurses this far.
pub const MAX_NESTING: usize = 1024;

#[derive(Clone)]
#[repr(C)]
pub(super) struct Map {
    pub shape: Shape,
    /// The one type of all the data. An empty map keeps that of the type it was made from.
    pub element: Option<Basic>,
    pub align: usize,
    /// From the lowest byte of data to just past the highest; `0..0` if there is none.
    pub data: Range<isize>,
    /// The lowest explicit lower bound. Explicit bounds override the data's, in every enclosing type too.
    lb: Option<isize>,
    /// The highest explicit upper bound.
    ub: Option<isize>,
    pub signature: Signature,
}

/// A finished datatype, as the constructors of others see it: its map, and its extent.
#[derive(Clone, Copy)]
pub(super) struct Part<'a>(pub &'a Map, pub isize);

/// The result of checked arithmetic on sizes and offsets.
pub(super) fn fits<T>(value: Option<T>) -> Result<T> {
    value.ok_or_else(too_large)
}

#[cold]
fn too_large() -> Error {
    error!(
        Count,
        "the size or extent of the data does not fit in 63 bits; check the counts and displacements"
    )
}

/// The offset of item `index`, where items are `stride` bytes apart.
pub(super) fn place(index: usize, stride: isize) -> Result<isize> {
    fits(isize::try_from(index).ok().and_then(|index| index.checked_mul(stride)))
}

/// The lowest and highest offsets of `count` items, one or more.
fn reach(count: usize, stride: isize) -> Result<(isize, isize)> {
    let last = place(count - 1, stride)?;
    Ok((last.min(0), last.max(0)))
}

fn checked_range(start: Option<isize>, end: Option<isize>) -> Result<Range<isize>> {
    let range = fits(start)?..fits(end)?;
    fits(range.end.checked_sub(range.start)).and(Ok(range))
}

impl Map {
    pub const fn basic(basic: Basic) -> Self {
        let holed = matches!(basic, Basic::ShortInt);
        let align = basic.scalar().size();
        Self {
            shape: if holed { Shape::SHORT_INT } else { Shape::run(0, basic.size()) },
            element: Some(basic),
            align: if holed { 4 } else { align },
            data: 0..if holed { 8 } else { basic.size().cast_signed() },
            lb: if matches!(basic, Basic::Lb) { Some(0) } else { None },
            ub: if matches!(basic, Basic::Ub) { Some(0) } else { None },
            signature: Signature::basic(basic),
        }
    }

    fn empty(element: Option<Basic>) -> Self {
        Self { element, lb: None, ..Self::basic(Basic::Lb) }
    }

    /// `count` items of `datatype`, one after another.
    pub fn items(Part(map, extent): Part, count: usize) -> Result<Self> {
        map.clone().repeat(count, extent)
    }

    /// `count` copies, `stride` bytes apart.
    pub fn repeat(self, count: usize, stride: isize) -> Result<Self> {
        match count {
            0 => Ok(Self::empty(self.element)),
            1 => Ok(self),
            _ => self.copies(count, reach(count, stride)?, |shape| shape.repeated(count, stride)),
        }
    }

    /// A copy at each of `offsets`.
    pub fn gather(self, offsets: Box<[isize]>) -> Result<Self> {
        match offsets.iter().min().zip(offsets.iter().max()) {
            Some((&low, &high)) => self.copies(offsets.len(), (low, high), |shape| shape.gathered(offsets)),
            None => Ok(Self::empty(self.element)),
        }
    }

    /// The same data, `by` bytes further on.
    pub fn shift(self, by: isize) -> Result<Self> {
        self.copies(1, (by, by), |shape| shape.shifted(by))
    }

    /// `count` copies, at offsets from `low` to `high`, whose bytes `arrange` places.
    fn copies(
        self,
        count: usize,
        (low, high): (isize, isize),
        arrange: impl FnOnce(Shape) -> Shape,
    ) -> Result<Self> {
        place(count, self.shape.size.cast_signed())?;
        Ok(Self {
            data: self.spread(low, high)?,
            lb: self.lb.map(|lb| fits(lb.checked_add(low))).transpose()?,
            ub: self.ub.map(|ub| fits(ub.checked_add(high))).transpose()?,
            signature: self.signature.repeated(count),
            shape: arrange(self.shape),
            ..self
        })
    }

    fn spread(&self, low: isize, high: isize) -> Result<Range<isize>> {
        if self.data.is_empty() {
            return Ok(0..0);
        }
        checked_range(self.data.start.checked_add(low), self.data.end.checked_add(high))
    }

    /// Where the data of `count` copies lies, `stride` bytes apart.
    pub fn span(&self, count: usize, stride: isize) -> Result<Range<isize>> {
        if count == 0 {
            return Ok(0..0);
        }
        let (low, high) = reach(count, stride)?;
        self.spread(low, high)
    }

    /// `maps`, one after another.
    pub fn concatenate(maps: impl IntoIterator<Item = Result<Self>>) -> Result<Self> {
        let (mut all, mut list) = (Self::empty(None), List::default());
        for map in maps {
            let map = map?;
            fits(all.signature.bytes.cast_signed().checked_add_unsigned(map.shape.size))?;
            if all.data.is_empty() {
                (all.data, all.element) = (map.data, map.element);
            } else if !map.data.is_empty() {
                let (start, end) = (all.data.start.min(map.data.start), all.data.end.max(map.data.end));
                all.data = checked_range(Some(start), Some(end))?;
                all.element = all.element.filter(|_| all.element == map.element);
            }
            all.align = all.align.max(map.align);
            all.lb = all.lb.into_iter().chain(map.lb).min();
            all.ub = all.ub.max(map.ub);
            all.signature = all.signature.then(map.signature);
            list.push(map.shape);
        }
        Ok(Self { shape: list.finish(), ..all })
    }

    /// Notes that the map has `old`'s element, even if it is empty.
    pub fn made_of(self, Part(old, _): Part) -> Self {
        Self { element: old.element, ..self }
    }

    /// The same data between explicit bounds.
    pub fn resize(self, lb: isize, extent: isize) -> Result<Self> {
        Ok(Self { lb: Some(lb), ub: Some(fits(lb.checked_add(extent))?), ..self })
    }

    /// Without an explicit upper bound, the extent is rounded up to the alignment (MPI 4.1 §5.1.6).
    pub fn lb_and_extent(&self) -> Result<(isize, isize)> {
        let data = (!self.data.is_empty()).then_some(&self.data);
        let lb = self.lb.or(data.map(|data| data.start).into_iter().chain(self.ub).min()).unwrap_or(0);
        let ub = self.ub.or(data.map(|data| data.end).max(self.lb)).unwrap_or(0);
        let extent = fits(ub.checked_sub(lb))?;
        let padding = if self.ub.is_some() { 0 } else { (-extent).rem_euclid(self.align.cast_signed()) };
        fits(ub.checked_add(padding))?;
        Ok((lb, fits(extent.checked_add(padding))?))
    }
}
