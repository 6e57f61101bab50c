//! Data buffers.

use shrimpi_core::datatype::Datatype;

use crate::prelude::*;

/// No data can lie below this address. Null is there, and the standard ABI's special pointers.
pub const FIRST_PAGE: isize = 4096;

/// The three arguments that describe a buffer: its address, a count and a datatype.
#[derive(Clone, Copy)]
pub struct Items(pub Buf, pub MPI_Count, pub MPI_Datatype);

impl Items {
    /// The buffer, checked. `MPI_IN_PLACE` is refused.
    #[inline(always)]
    pub fn buffer(self) -> Result<Buffer> {
        let Self(base, count, datatype) = self;
        let count = count.count()?;
        let datatype = match datatype.committed() {
            Ok(datatype) => datatype,
            // MPICH lets no items have no type, and programs built for it do so.
            Err(_) if count == 0 && datatype.is_null() => return Ok(Buffer::empty()),
            Err(error) => return Err(error),
        };
        if base.is_special() {
            check_special(base, count, datatype)?;
        }
        // SAFETY: a `Buf` comes with the program's promise that it holds these items while they are in use.
        Ok(unsafe { Buffer::new(base.address(), count, datatype) }?)
    }

    /// The buffer, unless it is in place, which makes the other two meaningless.
    #[inline(always)]
    pub fn optional(self) -> Result<Option<Buffer>> {
        if self.0.is_in_place() { Ok(None) } else { self.buffer().map(Some) }
    }
}

#[cold]
fn check_special(base: Buf, count: usize, datatype: &Datatype) -> Result {
    match base.address().addr() {
        _ if count == 0 || datatype.size() == 0 => Ok(()),
        // `MPI_BOTTOM`, with a datatype that holds addresses.
        0 if datatype.true_lb() >= FIRST_PAGE => Ok(()),
        0 => Err(fail!(MPI_ERR_BUFFER, "the buffer is null, and the count is {count}")),
        _ => Err(fail!(MPI_ERR_BUFFER, "MPI_IN_PLACE cannot stand for this buffer")),
    }
}
