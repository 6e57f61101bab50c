//! Several strided parts of one slice, in use at once.

use std::marker::PhantomData;
use std::ops::Range;

use shrimpi_core::{Buffer as Raw, Result, error};

use super::Sealed;
use super::buffer::spaced;
use crate::{Buffer, BufferMut, Data};

/// Evenly spaced blocks of a slice, which share no item with its other sections. So one column of a matrix can
/// be received while another is sent.
///
/// ```
/// # let world = shrimpi::init()?;
/// use shrimpi::Section;
///
/// let mut matrix = [1, 2, 0, 4, 5, 0]; // two rows of three
/// let column = |index| (index, 2, 1, 3);
/// let [edge, mut halo] = Section::split(&mut matrix, [column(0), column(2)])?;
/// world.sendrecv((&edge, 0, 0), (&mut halo, 0, 0))?;
/// assert_eq!(matrix, [1, 2, 1, 4, 5, 4]);
/// # Ok::<(), shrimpi::Error>(())
/// ```
pub struct Section<'a, T> {
    raw: Raw,
    borrows: PhantomData<&'a mut [T]>,
}

/// `(start, blocks, len, stride)`.
type Shape = (usize, usize, usize, usize);

impl<'a, T: Data> Section<'a, T> {
    /// A section for each `(start, blocks, len, stride)`: `blocks` blocks of `len` items, the first at `start` and
    /// each `stride` items after the last. Fails if any two share an item, or one reaches past the end.
    pub fn split<const N: usize>(slice: &'a mut [T], shapes: [Shape; N]) -> Result<[Self; N]> {
        let (base, room, mut sections) = (slice.as_mut_ptr(), slice.len(), Vec::new());
        for (index, &(start, blocks, len, stride)) in shapes.iter().enumerate() {
            let datatype = spaced::<T>(blocks, len, stride, room.saturating_sub(start))?;
            if let Some(other) = shapes[..index].iter().position(|&other| overlap(other, shapes[index])) {
                return Err(error!(Buffer, "sections {other} and {index} share an item"));
            }
            // SAFETY: its blocks are inside the slice, which stays borrowed, and are no other section's.
            let raw = unsafe { Raw::new(base.wrapping_add(start).cast(), 1, &datatype) }?;
            sections.push(Self { raw, borrows: PhantomData });
        }
        Ok(sections.try_into().unwrap_or_else(|_| unreachable!("there is one for each shape")))
    }
}

/// Both are known to fit a slice.
fn overlap(a: Shape, b: Shape) -> bool {
    let blocks = |(start, blocks, len, stride): Shape| {
        (0..if len == 0 { 0 } else { blocks })
            .map(move |block| start + block * stride..start + block * stride + len)
    };
    let mut others = blocks(b).peekable();
    blocks(a).any(|Range { start, end }| {
        while others.next_if(|other| other.end <= start).is_some() {}
        others.peek().is_some_and(|other| other.start < end)
    })
}

impl<T> Sealed for Section<'_, T> {}

impl<T: Data> Buffer for Section<'_, T> {
    type Item = T;

    unsafe fn raw(&self) -> Raw {
        self.raw.clone()
    }
}

impl<T: Data> BufferMut for Section<'_, T> {
    unsafe fn raw_mut(&mut self) -> Raw {
        self.raw.clone()
    }
}
