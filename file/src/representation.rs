//! How numbers are stored in a file, where that is not as in memory (MPI 4.1 §14.5).

use std::ops::Range;

use shrimpi_core::datatype::{Basic, Datatype};
use shrimpi_core::{Buffer, Error, ErrorClass, Result, ensure};

use crate::Way;

/// The memory of a read or a write.
pub struct Memory {
    /// No slice of another buffer.
    pub buffer: Buffer,
    /// What a representation of the program's calls the buffer's datatype.
    pub handle: u32,
}

impl Memory {
    /// Copies `part` of the packed form to or from `bytes`, which must be as many.
    pub fn copy(&self, way: Way, part: Range<usize>, bytes: &mut [u8]) -> Result<()> {
        let is_alike = part.len() == bytes.len();
        ensure!(is_alike, Conversion, "the representation changes sizes, but has no function to convert");
        // SAFETY: the bytes are lent for this copy alone.
        let (part, bytes) =
            (self.buffer.slice(part.start, part.len()), unsafe { Buffer::of(&raw mut *bytes) });
        if way == Way::Read { part.copy_from(&bytes) } else { bytes.copy_from(&part) }
    }
}

/// A representation other than the native one.
pub trait Representation: Send + Sync {
    /// The bytes that `basic` takes in a file.
    fn size_of(&self, basic: Basic) -> Result<usize>;

    /// Converts `part` of the packed form of `memory` to or from `stored`. The part is whole items,
    /// or whole elements if they are all of one type that has no padding.
    fn convert(&self, way: Way, memory: &Memory, part: Range<usize>, stored: &mut [u8]) -> Result<()>;

    /// Whether it runs code of the program, which only the program's threads may.
    fn calls_back(&self) -> bool {
        false
    }
}

impl dyn Representation {
    /// The layout of `datatype` in a file. What is counted in items is scaled, and bytes stay bytes.
    pub(crate) fn stored(&self, datatype: &Datatype) -> Result<Datatype> {
        let types = datatype.types().iter().map(|old| self.stored(old)).collect::<Result<_>>()?;
        match (datatype.recipe(), datatype.as_basic().filter(|basic| basic.size() > 0)) {
            (Some(recipe), _) => Datatype::new(recipe.clone(), types),
            (_, Some(basic)) => Datatype::contiguous(self.size_of(basic)?, &Basic::Byte.into()),
            _ => Ok(datatype.clone()),
        }
    }
}

/// The least that is converted at a time: an element if that will do, or else an item.
pub(crate) fn grain(datatype: &Datatype) -> Datatype {
    let element = datatype.element().map(Datatype::basic);
    element.filter(|element| element.dense(2).is_some()).unwrap_or_else(|| datatype.clone())
}

/// The standard's portable representation.
pub struct External32;

impl Representation for External32 {
    fn size_of(&self, basic: Basic) -> Result<usize> {
        Datatype::basic(basic).external_size(1)
    }

    fn convert(&self, way: Way, memory: &Memory, part: Range<usize>, stored: &mut [u8]) -> Result<()> {
        let (buffer, grain) = (&memory.buffer, grain(memory.buffer.datatype()));
        let (first, count) = (part.start / grain.size(), part.len() / grain.size());
        // Elements are packed first. Items are converted where they lie.
        let mut packed = vec![0_u8; if grain == *buffer.datatype() { 0 } else { part.len() }];
        let in_place = buffer.origin().wrapping_offset(first.cast_signed() * grain.extent());
        let base = |packed: &mut [u8]| if packed.is_empty() { in_place } else { packed.as_mut_ptr() };
        let part = part.start..part.start + packed.len();
        // SAFETY: `base` has `count` grains: our own, or those of the buffer, which its maker keeps valid.
        let outcome = unsafe {
            match way {
                Way::Read => (grain.unpack_external(base(&mut packed), count, stored))
                    .and_then(|()| memory.copy(way, part, &mut packed)),
                Way::Write => (memory.copy(way, part, &mut packed))
                    .and_then(|()| grain.pack_external(base(&mut packed), count, stored)),
            }
        };
        outcome.map_err(|error| Error::new(ErrorClass::Conversion, error))
    }
}
