//! The portable "external32" form: big-endian numbers of fixed sizes (MPI 4.1 §14.5.2).

use super::map::place;
use super::{Basic, Datatype, Kind, Recipe, Scalar};
use crate::wide::{LongDouble, Wide};
use crate::{Result, error};

const _: () = assert!(cfg!(target_endian = "little"), "external32 conversion assumes a little-endian host");

impl Basic {
    /// The size of each number in an element: here, and in the external form.
    fn number_sizes(self) -> (usize, usize) {
        let native = self.scalar().size();
        (native, native * self.external_size() / self.size())
    }

    /// The low `bytes` bytes of `number`, extended as this type's sign demands.
    fn extend(self, number: u128, bytes: usize) -> u128 {
        let spare = 128 - 8 * bytes;
        let top = number << spare;
        if self == Self::Long { (top.cast_signed() >> spare).cast_unsigned() } else { top >> spare }
    }
}

/// How many bytes are converted at a time: whole elements of any type.
const PIECE: usize = 1024;

impl Datatype {
    /// The bytes that `count` items take in the external form.
    pub fn external_size(&self, count: usize) -> Result<usize> {
        place(count, self.size().cast_signed())?;
        Ok(count * self.node().map.signature.external)
    }

    /// Writes `count` items to `out`, which has their [`external_size`](Self::external_size).
    ///
    /// Fails on a `long` that needs more than 32 bits, or a `wchar_t` that needs more than 16.
    ///
    /// # Safety
    /// `count` items at `base` are readable.
    pub unsafe fn pack_external(&self, base: *const u8, count: usize, mut out: &mut [u8]) -> Result<()> {
        self.each_piece(count, |basic, offset, piece| {
            // SAFETY: the piece lies within the caller's items.
            unsafe { self.pack(base, offset, piece.as_mut_ptr(), piece.len()) };
            let (native, external) = basic.number_sizes();
            for bytes in piece.chunks_exact(native) {
                let mut number = bytes.iter().rfold(0, |number, byte| number << 8 | u128::from(*byte));
                if basic.scalar() == Scalar::Extended {
                    number = LongDouble::to_quad(Wide(number));
                } else if basic.extend(number, native) != basic.extend(number, external) {
                    let (value, name) = (basic.extend(number, native).cast_signed(), basic.name());
                    return Err(error!(
                        ValueTooLarge,
                        "external32 stores {name} in {external} bytes, which cannot hold {value}; \
                         use a type of fixed size, such as MPI_INT64_T"
                    ));
                }
                let target = out.split_off_mut(..external).expect("the caller gave room for every item");
                target.copy_from_slice(&number.to_be_bytes()[16 - external..]);
            }
            Ok(())
        })
    }

    /// The inverse of [`pack_external`](Self::pack_external).
    ///
    /// # Safety
    /// `count` items at `base` are writable.
    pub unsafe fn unpack_external(&self, base: *mut u8, count: usize, mut from: &[u8]) -> Result<()> {
        self.each_piece(count, |basic, offset, piece| {
            let (native, external) = basic.number_sizes();
            for target in piece.chunks_exact_mut(native) {
                let bytes = from.split_off(..external).expect("the caller gave the bytes of every item");
                let number = bytes.iter().fold(0, |number, byte| number << 8 | u128::from(*byte));
                let number = match basic.scalar() {
                    Scalar::Extended => LongDouble::from_quad(number).0,
                    _ => basic.extend(number, external),
                };
                target.copy_from_slice(&number.to_le_bytes()[..native]);
            }
            // SAFETY: the piece lies within the caller's items.
            unsafe { self.unpack(base, offset, piece.as_ptr(), piece.len()) };
            Ok(())
        })
    }

    /// Cuts the packed form of `count` items into pieces of one type, and calls `visit` with the type,
    /// the offset and a scratch buffer of the length of each.
    fn each_piece(
        &self,
        count: usize,
        mut visit: impl FnMut(Basic, usize, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let (mut scratch, mut offset) = ([0; PIECE], 0);
        self.each_run(count * self.size(), &mut |basic, bytes| {
            for done in (0..bytes).step_by(PIECE) {
                visit(basic, offset + done, &mut scratch[..PIECE.min(bytes - done)])?;
            }
            offset += bytes;
            Ok(())
        })
    }

    /// Calls `visit` with the type and length of each run of one type in `bytes` bytes of whole items.
    fn each_run(&self, bytes: usize, visit: &mut dyn FnMut(Basic, usize) -> Result<()>) -> Result<()> {
        match (self.element().map(|basic| (basic, basic.kind())), self.recipe()) {
            _ if bytes == 0 => Ok(()),
            (Some((pair, Kind::Pair(value, index))), _) => (0..bytes / pair.size())
                .try_for_each(|_| [value, index].into_iter().try_for_each(|half| visit(half, half.size()))),
            (Some((basic, _)), _) => visit(basic, bytes),
            (None, Some(Recipe::Struct { lengths, .. })) => (0..bytes / self.size())
                .flat_map(|_| self.types().iter().zip(lengths))
                .try_for_each(|(old, length)| old.each_run(length * old.size(), visit)),
            (None, _) => self.types().iter().try_for_each(|old| old.each_run(bytes, visit)),
        }
    }
}
