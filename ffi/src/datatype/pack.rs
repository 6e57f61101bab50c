//! Packing and unpacking.

use std::slice;

use shrimpi_core::datatype::Datatype;

use super::contents::natural;
use crate::prelude::*;

/// The bytes of data in `count` items at `buffer`, if that can be a buffer.
pub(crate) fn data_bytes<A: Abi>(buffer: *const c_void, count: usize, datatype: &Datatype) -> Result<usize> {
    let bytes = packed_size(count, datatype)?;
    if bytes > 0 && A::is(buffer, MPI_IN_PLACE) {
        return Err(fail!(MPI_ERR_BUFFER, "this function does not take MPI_IN_PLACE"));
    }
    // Null is `MPI_BOTTOM`, which makes sense only with a datatype of addresses.
    if bytes > 0 && buffer.is_null() && datatype.true_lb() == 0 {
        return Err(fail!(MPI_ERR_BUFFER, "the buffer is null, but the count is {count}"));
    }
    Ok(bytes)
}

fn packed_size(count: usize, datatype: &Datatype) -> Result<usize> {
    let bytes = count.checked_mul(datatype.size()).filter(|bytes| isize::try_from(*bytes).is_ok());
    bytes.ok_or_else(|| fail!(MPI_ERR_COUNT, "{count} items of {datatype} are more than memory holds"))
}

/// Calls `copy` with the address of the next `bytes` bytes of a packed buffer, if it has that many,
/// and moves `position` past them.
fn advance<P: Integer>(
    (buffer, size, position): (*const c_void, P, Out<P>),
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
    } else if buffer.is_null() {
        return Err(fail!(MPI_ERR_ARG, "the packed buffer is null"));
    }
    copy(buffer.cast::<u8>().cast_mut().wrapping_add(start))?;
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
    let datatype = comm.get().and(datatype.committed())?;
    let bytes = data_bytes::<A>(inbuf, incount.count()?, datatype)?;
    advance((outbuf, outsize, position), bytes, |out| {
        // SAFETY: the caller vouches for its items, and `advance` found room for their bytes.
        unsafe { datatype.pack(inbuf.cast(), 0, out, bytes) };
        Ok(())
    })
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
    let datatype = comm.get().and(datatype.committed())?;
    let bytes = data_bytes::<A>(outbuf, outcount.count()?, datatype)?;
    advance((inbuf, insize, position), bytes, |from| {
        // SAFETY: the caller vouches for its items, and `advance` found that many bytes.
        unsafe { datatype.unpack(outbuf.cast(), 0, from, bytes) };
        Ok(())
    })
}

/// The bytes that `MPI_Pack` needs for these items.
pub fn MPI_Pack_size<A: Abi, C: Count>(
    incount: C,
    datatype: MPI_Datatype<A>,
    comm: MPI_Comm<A>,
    size: Out<C>,
) -> Result<()> {
    let datatype = &comm.get().and(datatype.get())?.core;
    size.set(C::or_undefined(packed_size(incount.count()?, datatype)?))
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
    let (count, datatype) = (incount.count()?, datatype.committed()?);
    let bytes = data_bytes::<A>(inbuf, count, datatype).and(external_size(datarep, count, datatype))?;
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
    let (count, datatype) = (outcount.count()?, datatype.committed()?);
    let bytes = data_bytes::<A>(outbuf, count, datatype).and(external_size(datarep, count, datatype))?;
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
