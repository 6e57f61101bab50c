//! Files: reading and writing.
//!
//! Each definition stands for a read and a write, with those words for "access" in its name. One that
//! gives an [`Access`] has a form for each driver here: `MPI_File_read_at` hands that to [`run`],
//! `MPI_File_iread_at` to [`start`], `MPI_File_read_at_all` to [`run_all`], and so on.

use shrimpi_core::Status;
pub use shrimpi_file::Way;
use shrimpi_file::{Memory, Place};

use super::together;
use crate::prelude::*;
use crate::request::started;
use crate::status::report;

/// A read or a write, as the program has described it.
pub struct Access(Way, Place, Items);

impl Access {
    fn checked(self) -> Result<shrimpi_file::Access> {
        let Self(way, place, items) = self;
        let buffer = if matches!(way, Way::Read) { check::writes } else { check::reads }(items.buffer()?);
        Ok(shrimpi_file::Access { way, place, memory: Memory { buffer, handle: items.2.bits() as u32 } })
    }
}

/// Tells the program how many bytes a call has moved. A null status is ignored, as MPICH does.
fn tell(outcome: Result<usize>, status: Out<MPI_Status>) -> Result {
    let len = *outcome.as_ref().unwrap_or(&0);
    report(Status { len, ..Status::default() }, status.wanted().ok().flatten()).and(outcome.map(drop))
}

/// The blocking form.
pub fn run(access: Access, fh: MPI_File, status: Out<MPI_Status>) -> Result {
    let file = fh.core()?;
    tell(access.checked().and_then(|access| Ok(file.run(access)?)), status)
}

/// The collective form.
pub fn run_all(access: Access, fh: MPI_File, status: Out<MPI_Status>) -> Result {
    let file = fh.core()?;
    tell(together(access.checked(), |access| file.run_all(access)), status)
}

/// The non-blocking form.
pub fn start(access: Access, fh: MPI_File, request: New<MPI_Request>) -> Result {
    request.checked()?.set(started(|| Origin::of(fh), fh.core()?.start(access.checked()?)?)?)
}

/// The non-blocking collective form.
pub fn start_all(access: Access, fh: MPI_File, request: New<MPI_Request>) -> Result {
    let (file, access) = (fh.core()?, request.checked().and(access.checked()));
    request.set(started(|| Origin::of(fh), together(access, |access| file.start_all(access))?)?)
}

/// The beginning of the split form.
pub fn begin(access: Access, fh: MPI_File) -> Result {
    let file = fh.core()?;
    together(access.checked(), |access| file.begin(access))
}

/// At an offset of the view.
pub fn MPI_File_access_at(way: Way, _fh: MPI_File, offset: MPI_Offset, data: Items) -> Access {
    Access(way, Place::At(offset), data)
}

/// At this rank's own pointer.
pub fn MPI_File_access(way: Way, _fh: MPI_File, data: Items) -> Access {
    Access(way, Place::Own, data)
}

/// At the shared pointer. Its collective forms are named "ordered".
pub fn MPI_File_access_shared(way: Way, _fh: MPI_File, data: Items) -> Access {
    Access(way, Place::Shared, data)
}

/// Ends a split form.
#[doc(alias("MPI_File_access_at_all_end", "MPI_File_access_ordered_end"))]
pub fn MPI_File_access_all_end(way: Way, fh: MPI_File, _buf: Buf, status: Out<MPI_Status>) -> Result {
    tell(Ok(fh.core()?.end(way)?), status)
}
