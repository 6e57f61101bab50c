//! Probing, and receiving what a matched probe has found.

use shrimpi_core::comm::{Incoming, Pattern};
use shrimpi_core::{Buffer, Message, Request, Status};

use super::pattern;
use crate::environment::running;
use crate::errors::handler::Origin;
use crate::prelude::*;
use crate::request::started_at;
use crate::status::report;

/// What an `MPI_Message` names.
pub struct MessageObject {
    message: Message,
    origin: Origin,
}

// The null handle is that of requests in the MPICH ABI; this number is no other kind's.
crate::handle::object!(MessageObject, "message", MPI_MESSAGE_NULL, MPI_ERR_REQUEST, 12);

/// Waits for a message.
pub fn MPI_Probe<A: Abi>(
    source: c_int,
    tag: c_int,
    comm: MPI_Comm<A>,
    status: Out<MPI_Status<A>>,
) -> Result<()> {
    let (comm, wanted) = (&comm.get()?.core, status.wanted()?);
    match pattern::<A>(source, tag) {
        Some(Pattern { from, tag }) => report(comm.probe(from, tag)?, wanted),
        None => report(Status::NOBODY, wanted),
    }
}

/// Looks for a message.
pub fn MPI_Iprobe<A: Abi>(
    source: c_int,
    tag: c_int,
    comm: MPI_Comm<A>,
    flag: Out<c_int>,
    status: Out<MPI_Status<A>>,
) -> Result<()> {
    let (comm, wanted) = (&comm.get()?.core, status.wanted()?);
    let found = match pattern::<A>(source, tag) {
        Some(Pattern { from, tag }) => comm.iprobe(from, tag)?,
        None => Some(Status::NOBODY),
    };
    flag.set(found.is_some().into())?;
    found.map_or(Ok(()), |status| report(status, wanted))
}

/// Waits for a message, and sets it aside for `MPI_Mrecv`.
pub fn MPI_Mprobe<A: Abi>(
    source: c_int,
    tag: c_int,
    comm: MPI_Comm<A>,
    message: New<MPI_Message<A>>,
    status: Out<MPI_Status<A>>,
) -> Result<()> {
    claim(pattern::<A>(source, tag), comm, true, message, status).map(drop)
}

/// Looks for a message, and sets it aside for `MPI_Mrecv`.
pub fn MPI_Improbe<A: Abi>(
    source: c_int,
    tag: c_int,
    comm: MPI_Comm<A>,
    flag: Out<c_int>,
    message: New<MPI_Message<A>>,
    status: Out<MPI_Status<A>>,
) -> Result<()> {
    flag.checked()?.set(claim(pattern::<A>(source, tag), comm, false, message, status)?.into())
}

/// Sets a message aside, and returns whether there was one.
fn claim<A: Abi>(
    pattern: Option<Pattern>,
    comm: MPI_Comm<A>,
    wait: bool,
    handle: Out<MPI_Message<A>>,
    status: Out<MPI_Status<A>>,
) -> Result<bool> {
    let (object, wanted) = (comm.get()?, status.wanted()?);
    let Some(Pattern { from, tag }) = pattern else {
        handle.set(Handle::of(MPI_MESSAGE_NO_PROC))?;
        return report(Status::NOBODY, wanted).map(|()| true);
    };
    handle.set(Handle::null())?;
    let found = if wait { Some(object.core.mprobe(from, tag)?) } else { object.core.improbe(from, tag)? };
    let Some(message) = found else { return Ok(false) };
    report(message.status(), wanted)?;
    handle.create(MessageObject { message, origin: Origin::new(comm, object) }).map(|()| true)
}

/// Starts to receive a message that was set aside, and ends its handle.
fn start<A: Abi>(buffer: Result<Buffer>, handle: Out<MPI_Message<A>>) -> Result<(Request, Origin)> {
    let runtime = running()?;
    if handle.get()?.is(MPI_MESSAGE_NO_PROC) {
        buffer?;
        handle.set(Handle::null())?;
        return Ok((Incoming::from_nobody(runtime), Origin::default()));
    }
    let origin = handle.get()?.get()?.origin;
    let buffer = crate::check::writes(buffer.map_err(|error| error.at(origin))?);
    Ok((runtime.receive_message(handle.free()?.message, buffer), origin))
}

/// Receives a message that was set aside.
pub unsafe fn MPI_Mrecv<A: Abi, C: Count>(
    buf: *mut c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    message: Out<MPI_Message<A>>,
    status: Out<MPI_Status<A>>,
) -> Result<()> {
    let wanted = status.wanted()?;
    // SAFETY: the program leaves the buffer to us for the call.
    let (operation, origin) = start(unsafe { buffer(buf, count, datatype) }, message)?;
    report(running()?.wait(operation), wanted).map_err(|error| error.at(origin))
}

/// Starts to receive a message that was set aside.
pub unsafe fn MPI_Imrecv<A: Abi, C: Count>(
    buf: *mut c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    message: Out<MPI_Message<A>>,
    request: New<MPI_Request<A>>,
) -> Result<()> {
    let request = request.checked()?;
    // SAFETY: the program leaves the buffer to us until the request is complete.
    let (operation, origin) = start(unsafe { buffer(buf, count, datatype) }, message)?;
    request.set(started_at(|| origin, operation)?)
}
