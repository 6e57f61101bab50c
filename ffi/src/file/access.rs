//! Files: reading and writing.
//!
//! Each definition stands for two functions, with "read" and "write" for "access" in its name.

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
    Ok(Access { way: W::WAY, place, memory: Memory { buffer, handle: datatype.bits() as u32 } })
}

/// Tells the program how many bytes a call has moved. A null status is ignored, as MPICH does.
fn tell<A: Abi>(outcome: Result<usize>, status: Out<MPI_Status<A>>) -> Result<()> {
    let len = *outcome.as_ref().unwrap_or(&0);
    report(Status { len, ..Status::default() }, status.wanted().ok().flatten()).and(outcome.map(drop))
}

fn run<A: Abi>(fh: MPI_File<A>, access: Result<Access>, status: Out<MPI_Status<A>>) -> Result<()> {
    let file = fh.core()?;
    tell(access.and_then(|access| Ok(file.run(access)?)), status)
}

fn run_all<A: Abi>(fh: MPI_File<A>, access: Result<Access>, status: Out<MPI_Status<A>>) -> Result<()> {
    let file = fh.core()?;
    tell(together(access, |access| file.run_all(access)), status)
}

fn start<A: Abi>(fh: MPI_File<A>, access: Result<Access>, request: New<MPI_Request<A>>) -> Result<()> {
    request.checked()?.set(started_at(|| Origin::of(fh), fh.core()?.start(access?)?)?)
}

fn start_all<A: Abi>(fh: MPI_File<A>, access: Result<Access>, request: New<MPI_Request<A>>) -> Result<()> {
    let file = fh.core()?;
    request.set(started_at(
        || Origin::of(fh),
        together(request.checked().and(access), |access| file.start_all(access))?,
    )?)
}

fn begin<A: Abi>(fh: MPI_File<A>, access: Result<Access>) -> Result<()> {
    let file = fh.core()?;
    together(access, |access| file.begin(access))
}

/// At an offset of the view.
pub unsafe fn MPI_File_access_at<A: Abi, C: Count, W: Data>(
    fh: MPI_File<A>,
    offset: MPI_Offset,
    buf: W,
    count: C,
    datatype: MPI_Datatype<A>,
    status: Out<MPI_Status<A>>,
) -> Result<()> {
    // SAFETY: the caller vouches for the buffer.
    run(fh, unsafe { access(Place::At(offset), buf, count, datatype) }, status)
}

/// The same, without waiting.
pub unsafe fn MPI_File_iaccess_at<A: Abi, C: Count, W: Data>(
    fh: MPI_File<A>,
    offset: MPI_Offset,
    buf: W,
    count: C,
    datatype: MPI_Datatype<A>,
    request: New<MPI_Request<A>>,
) -> Result<()> {
    // SAFETY: the caller vouches for the buffer.
    start(fh, unsafe { access(Place::At(offset), buf, count, datatype) }, request)
}

/// The same, collectively.
pub unsafe fn MPI_File_access_at_all<A: Abi, C: Count, W: Data>(
    fh: MPI_File<A>,
    offset: MPI_Offset,
    buf: W,
    count: C,
    datatype: MPI_Datatype<A>,
    status: Out<MPI_Status<A>>,
) -> Result<()> {
    // SAFETY: the caller vouches for the buffer.
    run_all(fh, unsafe { access(Place::At(offset), buf, count, datatype) }, status)
}

/// The same, collectively and without waiting.
pub unsafe fn MPI_File_iaccess_at_all<A: Abi, C: Count, W: Data>(
    fh: MPI_File<A>,
    offset: MPI_Offset,
    buf: W,
    count: C,
    datatype: MPI_Datatype<A>,
    request: New<MPI_Request<A>>,
) -> Result<()> {
    // SAFETY: the caller vouches for the buffer.
    start_all(fh, unsafe { access(Place::At(offset), buf, count, datatype) }, request)
}

/// Begins the same as a split call.
pub unsafe fn MPI_File_access_at_all_begin<A: Abi, C: Count, W: Data>(
    fh: MPI_File<A>,
    offset: MPI_Offset,
    buf: W,
    count: C,
    datatype: MPI_Datatype<A>,
) -> Result<()> {
    // SAFETY: the caller vouches for the buffer.
    begin(fh, unsafe { access(Place::At(offset), buf, count, datatype) })
}

/// Ends it.
pub fn MPI_File_access_at_all_end<A: Abi, W: Data>(
    fh: MPI_File<A>,
    _buf: W,
    status: Out<MPI_Status<A>>,
) -> Result<()> {
    tell(Ok(fh.core()?.end(W::WAY)?), status)
}

/// At this rank's own pointer.
pub unsafe fn MPI_File_access<A: Abi, C: Count, W: Data>(
    fh: MPI_File<A>,
    buf: W,
    count: C,
    datatype: MPI_Datatype<A>,
    status: Out<MPI_Status<A>>,
) -> Result<()> {
    // SAFETY: the caller vouches for the buffer.
    run(fh, unsafe { access(Place::Own, buf, count, datatype) }, status)
}

/// The same, without waiting.
pub unsafe fn MPI_File_iaccess<A: Abi, C: Count, W: Data>(
    fh: MPI_File<A>,
    buf: W,
    count: C,
    datatype: MPI_Datatype<A>,
    request: New<MPI_Request<A>>,
) -> Result<()> {
    // SAFETY: the caller vouches for the buffer.
    start(fh, unsafe { access(Place::Own, buf, count, datatype) }, request)
}

/// The same, collectively.
pub unsafe fn MPI_File_access_all<A: Abi, C: Count, W: Data>(
    fh: MPI_File<A>,
    buf: W,
    count: C,
    datatype: MPI_Datatype<A>,
    status: Out<MPI_Status<A>>,
) -> Result<()> {
    // SAFETY: the caller vouches for the buffer.
    run_all(fh, unsafe { access(Place::Own, buf, count, datatype) }, status)
}

/// The same, collectively and without waiting.
pub unsafe fn MPI_File_iaccess_all<A: Abi, C: Count, W: Data>(
    fh: MPI_File<A>,
    buf: W,
    count: C,
    datatype: MPI_Datatype<A>,
    request: New<MPI_Request<A>>,
) -> Result<()> {
    // SAFETY: the caller vouches for the buffer.
    start_all(fh, unsafe { access(Place::Own, buf, count, datatype) }, request)
}

/// Begins the same as a split call.
pub unsafe fn MPI_File_access_all_begin<A: Abi, C: Count, W: Data>(
    fh: MPI_File<A>,
    buf: W,
    count: C,
    datatype: MPI_Datatype<A>,
) -> Result<()> {
    // SAFETY: the caller vouches for the buffer.
    begin(fh, unsafe { access(Place::Own, buf, count, datatype) })
}

/// Ends it.
pub fn MPI_File_access_all_end<A: Abi, W: Data>(
    fh: MPI_File<A>,
    _buf: W,
    status: Out<MPI_Status<A>>,
) -> Result<()> {
    tell(Ok(fh.core()?.end(W::WAY)?), status)
}

/// At the shared pointer.
pub unsafe fn MPI_File_access_shared<A: Abi, C: Count, W: Data>(
    fh: MPI_File<A>,
    buf: W,
    count: C,
    datatype: MPI_Datatype<A>,
    status: Out<MPI_Status<A>>,
) -> Result<()> {
    // SAFETY: the caller vouches for the buffer.
    run(fh, unsafe { access(Place::Shared, buf, count, datatype) }, status)
}

/// The same, without waiting.
pub unsafe fn MPI_File_iaccess_shared<A: Abi, C: Count, W: Data>(
    fh: MPI_File<A>,
    buf: W,
    count: C,
    datatype: MPI_Datatype<A>,
    request: New<MPI_Request<A>>,
) -> Result<()> {
    // SAFETY: the caller vouches for the buffer.
    start(fh, unsafe { access(Place::Shared, buf, count, datatype) }, request)
}

/// The same, collectively and in the order of the ranks.
pub unsafe fn MPI_File_access_ordered<A: Abi, C: Count, W: Data>(
    fh: MPI_File<A>,
    buf: W,
    count: C,
    datatype: MPI_Datatype<A>,
    status: Out<MPI_Status<A>>,
) -> Result<()> {
    // SAFETY: the caller vouches for the buffer.
    run_all(fh, unsafe { access(Place::Shared, buf, count, datatype) }, status)
}

/// Begins the same as a split call.
pub unsafe fn MPI_File_access_ordered_begin<A: Abi, C: Count, W: Data>(
    fh: MPI_File<A>,
    buf: W,
    count: C,
    datatype: MPI_Datatype<A>,
) -> Result<()> {
    // SAFETY: the caller vouches for the buffer.
    begin(fh, unsafe { access(Place::Shared, buf, count, datatype) })
}

/// Ends it.
pub fn MPI_File_access_ordered_end<A: Abi, W: Data>(
    fh: MPI_File<A>,
    _buf: W,
    status: Out<MPI_Status<A>>,
) -> Result<()> {
    tell(Ok(fh.core()?.end(W::WAY)?), status)
}
