//! Files: reading and writing.
//!
//! Each definition stands for a read and a write, with those words for "access" in its name. One that
//! gives an [`Access`] has a form for each driver here: `MPI_File_read_at` hands that to [`run`],
//! `MPI_File_iread_at` to [`start`], `MPI_File_read_at_all` to [`run_all`], and so on.

use shrimpi_core::Status;
use shrimpi_file::{Access, Memory, Place, Way};

use super::together;
use crate::errors::handler::Origin;
use crate::prelude::*;
use crate::request::started_at;
use crate::status::report;

/// The pointer to a buffer, whose type tells a read from a write.
pub trait Data: Copy {
    /// Which it is.
    const WAY: Way;
    /// The address.
    fn address(self) -> *const c_void;
}

impl Data for *mut c_void {
    const WAY: Way = Way::Read;

    fn address(self) -> *const c_void {
        self
    }
}

impl Data for *const c_void {
    const WAY: Way = Way::Write;

    fn address(self) -> *const c_void {
        self
    }
}

/// # Safety
/// See [`buffer`].
unsafe fn access<A: Abi, W: Data>(
    place: Place,
    buf: W,
    count: impl Count,
    datatype: MPI_Datatype<A>,
) -> Result<Access> {
    // SAFETY: the caller's promise.
    let buffer = unsafe { buffer(buf.address(), count, datatype) }?;
    let buffer =
        if matches!(W::WAY, Way::Read) { crate::check::writes(buffer) } else { crate::check::reads(buffer) };
    Ok(Access { way: W::WAY, place, memory: Memory { buffer, handle: datatype.bits() as u32 } })
}

/// Tells the program how many bytes a call has moved. A null status is ignored, as MPICH does.
fn tell<A: Abi>(outcome: Result<usize>, status: Out<MPI_Status<A>>) -> Result<()> {
    let len = *outcome.as_ref().unwrap_or(&0);
    report(Status { len, ..Status::default() }, status.wanted().ok().flatten()).and(outcome.map(drop))
}

/// The blocking form.
pub fn run<A: Abi>(fh: MPI_File<A>, access: Result<Access>, status: Out<MPI_Status<A>>) -> Result<()> {
    let file = fh.core()?;
    tell(access.and_then(|access| Ok(file.run(access)?)), status)
}

/// The collective form.
pub fn run_all<A: Abi>(fh: MPI_File<A>, access: Result<Access>, status: Out<MPI_Status<A>>) -> Result<()> {
    let file = fh.core()?;
    tell(together(access, |access| file.run_all(access)), status)
}

/// The non-blocking form.
pub fn start<A: Abi>(fh: MPI_File<A>, access: Result<Access>, request: New<MPI_Request<A>>) -> Result<()> {
    request.checked()?.set(started_at(|| Origin::of(fh), fh.core()?.start(access?)?)?)
}

/// The non-blocking collective form.
pub fn start_all<A: Abi>(
    fh: MPI_File<A>,
    access: Result<Access>,
    request: New<MPI_Request<A>>,
) -> Result<()> {
    let file = fh.core()?;
    request.set(started_at(
        || Origin::of(fh),
        together(request.checked().and(access), |access| file.start_all(access))?,
    )?)
}

/// The beginning of the split form.
pub fn begin<A: Abi>(fh: MPI_File<A>, access: Result<Access>) -> Result<()> {
    let file = fh.core()?;
    together(access, |access| file.begin(access))
}

/// At an offset of the view.
pub unsafe fn MPI_File_access_at<A: Abi, C: Count, W: Data>(
    _fh: MPI_File<A>,
    offset: MPI_Offset,
    buf: W,
    count: C,
    datatype: MPI_Datatype<A>,
) -> Result<Access> {
    // SAFETY: the caller vouches for the buffer.
    unsafe { access(Place::At(offset), buf, count, datatype) }
}

/// Ends its split form.
pub fn MPI_File_access_at_all_end<A: Abi, W: Data>(
    fh: MPI_File<A>,
    _buf: W,
    status: Out<MPI_Status<A>>,
) -> Result<()> {
    tell(Ok(fh.core()?.end(W::WAY)?), status)
}

/// At this rank's own pointer.
pub unsafe fn MPI_File_access<A: Abi, C: Count, W: Data>(
    _fh: MPI_File<A>,
    buf: W,
    count: C,
    datatype: MPI_Datatype<A>,
) -> Result<Access> {
    // SAFETY: the caller vouches for the buffer.
    unsafe { access(Place::Own, buf, count, datatype) }
}

/// Ends its split form.
pub fn MPI_File_access_all_end<A: Abi, W: Data>(
    fh: MPI_File<A>,
    _buf: W,
    status: Out<MPI_Status<A>>,
) -> Result<()> {
    tell(Ok(fh.core()?.end(W::WAY)?), status)
}

/// At the shared pointer. Its collective forms are named "ordered".
pub unsafe fn MPI_File_access_shared<A: Abi, C: Count, W: Data>(
    _fh: MPI_File<A>,
    buf: W,
    count: C,
    datatype: MPI_Datatype<A>,
) -> Result<Access> {
    // SAFETY: the caller vouches for the buffer.
    unsafe { access(Place::Shared, buf, count, datatype) }
}

/// Ends its split form.
pub fn MPI_File_access_ordered_end<A: Abi, W: Data>(
    fh: MPI_File<A>,
    _buf: W,
    status: Out<MPI_Status<A>>,
) -> Result<()> {
    tell(Ok(fh.core()?.end(W::WAY)?), status)
}
