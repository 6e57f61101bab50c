//! Data buffers: an address, a count and a datatype.

use shrimpi_core::Buffer;
use shrimpi_core::datatype::Datatype;

use crate::prelude::*;

/// No data can lie below this address. Null is there, and the standard ABI's special pointers.
const FIRST_PAGE: usize = 4096;

/// `count` items of `datatype` at `base`, checked. `MPI_IN_PLACE` is refused.
///
/// # Safety
/// See [`Buffer`].
#[inline(always)]
pub unsafe fn buffer<A: Abi>(
    base: *const c_void,
    count: impl Integer,
    datatype: MPI_Datatype<A>,
) -> Result<Buffer> {
    let count = count.count()?;
    let datatype = match datatype.committed() {
        Ok(datatype) => datatype,
        // MPICH lets no items have no type, and programs built for it do so.
        Err(_) if count == 0 && datatype.is_null() => return Ok(Buffer::empty()),
        Err(error) => return Err(error),
    };
    // One comparison finds null and the special pointers of both ABIs, which lie from -2 to 2.
    if base.addr().wrapping_add(2) <= 4 {
        check_special(base.addr(), count, datatype)?;
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { Buffer::new(base.cast(), count, datatype) }?)
}

#[cold]
fn check_special(base: usize, count: usize, datatype: &Datatype) -> Result<()> {
    match base {
        _ if count == 0 || datatype.size() == 0 => Ok(()),
        // `MPI_BOTTOM`, with a datatype that holds addresses.
        0 if datatype.true_lb() >= FIRST_PAGE as isize => Ok(()),
        0 => Err(fail!(MPI_ERR_BUFFER, "the buffer is null, and the count is {count}")),
        _ => Err(fail!(MPI_ERR_BUFFER, "MPI_IN_PLACE cannot stand for this buffer")),
    }
}
