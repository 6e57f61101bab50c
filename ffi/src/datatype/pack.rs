//! Packing and unpacking.

use std::slice;

use shrimpi_core::Buffer;
use shrimpi_core::datatype::Datatype;

use super::contents::natural;
use crate::check;
use crate::prelude::*;

/// Calls `copy` with the address of the next `bytes` bytes of a packed buffer, if it has that many,
/// and moves `position` past them.
fn advance<P: Integer>(
    (packed, size, position): (*const c_void, P, Out<P>),
    bytes: usize,
    copy: impl FnOnce(*mut u8) -> Result<()>,
) -> Result<()> {
    let (size, start) = (natural(size, "size of the packed buffer")?, natural(position.get()?, "position")?);
    if start + bytes > size {
        return Err(fail!(
            MPI_ERR_TRUNCATE,
            "{bytes} bytes from position {start} reach past the end of a packed buffer of {size} bytes"
        ));
    } else if bytes == 0 {
        return Ok(());
    } else if packed.is_null() {
        return Err(fail!(MPI_ERR_ARG, "the packed buffer is null"));
    }
    copy(packed.cast::<u8>().cast_mut().wrapping_add(start))?;
    position.set(P::exactly(start + bytes)?)
}

/// Appends items to a packed buffer.
pub unsafe fn MPI_Pack<A: Abi, C: Count>(
    inbuf: *const c_void,
    incount: C,
    datatype: MPI_Datatype<A>,
    outbuf: *mut c_void,
    outsize: C,
    position: Out<C>,
    comm: MPI_Comm<A>,
) -> Result<()> {
    comm.get()?;
    // SAFETY: the caller vouches for its items, and `advance` finds room for their bytes.
    unsafe {
        let items = check::reads(buffer(inbuf, incount, datatype)?);
        advance((outbuf, outsize, position), items.len(), |out| {
            Ok(Buffer::bytes(out, items.len()).copy_from(&items)?)
        })
    }
}

/// Takes the next items from a packed buffer.
pub unsafe fn MPI_Unpack<A: Abi, C: Count>(
    inbuf: *const c_void,
    insize: C,
    position: Out<C>,
    outbuf: *mut c_void,
    outcount: C,
    datatype: MPI_Datatype<A>,
    comm: MPI_Comm<A>,
) -> Result<()> {
    comm.get()?;
    // SAFETY: the caller vouches for its items, and `advance` finds that many bytes.
    unsafe {
        let items = check::writes(buffer(outbuf, outcount, datatype)?);
        advance((inbuf, insize, position), items.len(), |from| {
            Ok(items.copy_from(&Buffer::bytes(from, items.len()))?)
        })
    }
}

/// The bytes that `MPI_Pack` needs for these items.
pub fn MPI_Pack_size<A: Abi, C: Count>(
    incount: C,
    datatype: MPI_Datatype<A>,
    comm: MPI_Comm<A>,
    size: Out<C>,
) -> Result<()> {
    let datatype = &comm.get().and(datatype.get())?.core;
    size.set(incount.count()?.checked_mul(datatype.size()).map_or_else(C::undefined, C::or_undefined))
}

fn external_size(datarep: In<c_char>, count: usize, datatype: &Datatype) -> Result<usize> {
    match &*datarep.text()? {
        "external32" => Ok(datatype.external_size(count)?),
        other => {
            Err(fail!(MPI_ERR_UNSUPPORTED_DATAREP, "the data representation {other:?} is not \"external32\""))
        }
    }
}

/// Appends items to a buffer in the portable form.
pub unsafe fn MPI_Pack_external<A: Abi, C: Count>(
    datarep: In<c_char>,
    inbuf: *const c_void,
    incount: C,
    datatype: MPI_Datatype<A>,
    outbuf: *mut c_void,
    outsize: AintOrCount,
    position: Out<AintOrCount>,
) -> Result<()> {
    // SAFETY: the caller vouches for its items.
    let (items, count) = (unsafe { buffer(inbuf, incount, datatype) }?, incount.count()?);
    let (datatype, bytes) = (items.datatype(), external_size(datarep, count, items.datatype())?);
    advance((outbuf, outsize, position), bytes, |out| {
        // SAFETY: the caller vouches for its items, and `advance` found room for their bytes.
        Ok(unsafe { datatype.pack_external(inbuf.cast(), count, slice::from_raw_parts_mut(out, bytes)) }?)
    })
}

/// Takes the next items from a buffer in the portable form.
pub unsafe fn MPI_Unpack_external<A: Abi, C: Count>(
    datarep: In<c_char>,
    inbuf: *const c_void,
    insize: AintOrCount,
    position: Out<AintOrCount>,
    outbuf: *mut c_void,
    outcount: C,
    datatype: MPI_Datatype<A>,
) -> Result<()> {
    // SAFETY: the caller vouches for its items.
    let (items, count) = (unsafe { buffer(outbuf, outcount, datatype) }?, outcount.count()?);
    let (datatype, bytes) = (items.datatype(), external_size(datarep, count, items.datatype())?);
    advance((inbuf, insize, position), bytes, |from| {
        // SAFETY: the caller vouches for its items, and `advance` found that many bytes.
        Ok(unsafe { datatype.unpack_external(outbuf.cast(), count, slice::from_raw_parts(from, bytes)) }?)
    })
}

/// The bytes that `MPI_Pack_external` needs for these items.
pub fn MPI_Pack_external_size<A: Abi, C: Count>(
    datarep: In<c_char>,
    incount: C,
    datatype: MPI_Datatype<A>,
    size: Out<AintOrCount>,
) -> Result<()> {
    size.set(external_size(datarep, incount.count()?, &datatype.get()?.core)?.cast_signed())
}
