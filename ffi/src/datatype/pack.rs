//! Packing and unpacking.

use shrimpi_core::datatype::Datatype;

use crate::prelude::*;

/// A packed buffer, its size, and a position in it.
pub struct Packed<P>(pub Buf, pub P, pub Out<P>);

impl<P: Integer> Packed<P> {
    /// Calls `copy` with its next `len` bytes, if it has that many, and moves the position past them.
    fn advance(self, len: usize, copy: impl FnOnce(Buffer) -> shrimpi_core::Result<()>) -> Result {
        let Self(packed, size, position) = self;
        let size = size.natural(MPI_ERR_ARG, "size of the packed buffer")?;
        let start = position.get()?.natural(MPI_ERR_ARG, "position")?;
        ensure!(
            start + len <= size,
            MPI_ERR_TRUNCATE,
            "{len} bytes from position {start} reach past the end of a packed buffer of {size} bytes"
        );
        if len > 0 {
            ensure!(!packed.address().is_null(), MPI_ERR_ARG, "the packed buffer is null");
            // SAFETY: the program vouches for `size` bytes.
            copy(unsafe { Buffer::bytes(packed.address().wrapping_add(start), len) })?;
        }
        position.set(P::exactly(start + len)?)
    }
}

/// Appends items to a packed buffer.
pub fn MPI_Pack<C: Count>(input: Items, to: Packed<C>, comm: MPI_Comm) -> Result {
    let items = check::reads(comm.get().and_then(|_| input.buffer())?);
    to.advance(items.len(), |packed| packed.copy_from(&items))
}

/// Takes the next items from a packed buffer.
pub fn MPI_Unpack<C: Count>(from: Packed<C>, output: Items, comm: MPI_Comm) -> Result {
    let items = check::writes(comm.get().and_then(|_| output.buffer())?);
    from.advance(items.len(), |packed| items.copy_from(&packed))
}

/// The bytes that `MPI_Pack` needs for these items.
pub fn MPI_Pack_size<C: Count>(incount: C, datatype: MPI_Datatype, comm: MPI_Comm, size: Out<C>) -> Result {
    let datatype = &comm.get().and(datatype.get())?.core;
    size.set(incount.count()?.checked_mul(datatype.size()).map_or_else(C::undefined, C::or_undefined))
}

fn external_size(datarep: In<c_char>, count: usize, datatype: &Datatype) -> Result<usize> {
    let name = datarep.text()?;
    ensure!(
        name == "external32",
        MPI_ERR_UNSUPPORTED_DATAREP,
        "the data representation {name:?} is not \"external32\""
    );
    Ok(datatype.external_size(count)?)
}

/// Appends items to a buffer in the portable form.
pub fn MPI_Pack_external(datarep: In<c_char>, input: Items, to: Packed<AintOrCount>) -> Result {
    let (items, count) = (input.buffer()?, input.1.count()?);
    let len = external_size(datarep, count, items.datatype())?;
    // SAFETY: the program vouches for its items, and `advance` has found room for their bytes.
    to.advance(len, |packed| unsafe {
        let packed = std::slice::from_raw_parts_mut(packed.origin(), len);
        items.datatype().pack_external(input.0.address(), count, packed)
    })
}

/// Takes the next items from a buffer in the portable form.
pub fn MPI_Unpack_external(datarep: In<c_char>, from: Packed<AintOrCount>, output: Items) -> Result {
    let (items, count) = (output.buffer()?, output.1.count()?);
    let len = external_size(datarep, count, items.datatype())?;
    // SAFETY: the program vouches for its items, and `advance` has found that many bytes.
    from.advance(len, |packed| unsafe {
        let packed = std::slice::from_raw_parts(packed.origin(), len);
        items.datatype().unpack_external(output.0.address(), count, packed)
    })
}

/// The bytes that `MPI_Pack_external` needs for these items.
pub fn MPI_Pack_external_size<C: Count>(
    datarep: In<c_char>,
    incount: C,
    datatype: MPI_Datatype,
    size: Out<AintOrCount>,
) -> Result {
    size.set(external_size(datarep, incount.count()?, &datatype.get()?.core)?.cast_signed())
}
