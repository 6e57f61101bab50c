//! Probing, and receiving what a matched probe has found.

use shrimpi_core::comm::Pattern;
use shrimpi_core::{Message, Request, Status};

pub use super::Address;
use crate::prelude::*;
use crate::request::started;
use crate::status::report;

/// What an `MPI_Message` names.
pub struct MessageObject {
    message: Message,
    origin: Origin,
}

/// Waits for a message.
pub fn MPI_Probe(from: Address, comm: MPI_Comm, status: Out<MPI_Status>) -> Result {
    let (comm, wanted) = (&comm.get()?.core, status.wanted()?);
    match from.pattern() {
        Some(Pattern { from, tag }) => report(comm.probe(from, tag)?, wanted),
        None => report(Status::NOBODY, wanted),
    }
}

/// Looks for a message.
pub fn MPI_Iprobe(from: Address, comm: MPI_Comm, flag: Out<c_int>, status: Out<MPI_Status>) -> Result {
    let (comm, wanted) = (&comm.get()?.core, status.wanted()?);
    let found = match from.pattern() {
        Some(Pattern { from, tag }) => comm.iprobe(from, tag)?,
        None => Some(Status::NOBODY),
    };
    flag.set(found.is_some().into())?;
    found.map_or(Ok(()), |status| report(status, wanted))
}

/// Waits for a message, and sets it aside for `MPI_Mrecv`.
pub fn MPI_Mprobe(
    from: Address,
    comm: MPI_Comm,
    message: New<MPI_Message>,
    status: Out<MPI_Status>,
) -> Result {
    claim(from, comm, true, message, status).map(drop)
}

/// Looks for a message, and sets it aside for `MPI_Mrecv`.
pub fn MPI_Improbe(
    from: Address,
    comm: MPI_Comm,
    flag: Out<c_int>,
    message: New<MPI_Message>,
    status: Out<MPI_Status>,
) -> Result {
    flag.checked()?.set(claim(from, comm, false, message, status)?.into())
}

/// Sets a message aside, and returns whether there was one.
fn claim(
    from: Address,
    comm: MPI_Comm,
    wait: bool,
    handle: Out<MPI_Message>,
    status: Out<MPI_Status>,
) -> Result<bool> {
    let (object, wanted) = (comm.get()?, status.wanted()?);
    let Some(Pattern { from, tag }) = from.pattern() else {
        handle.set(MPI_MESSAGE_NO_PROC)?;
        return report(Status::NOBODY, wanted).map(|()| true);
    };
    handle.set(Handle::NULL)?;
    let found = if wait { Some(object.core.mprobe(from, tag)?) } else { object.core.improbe(from, tag)? };
    let Some(message) = found else { return Ok(false) };
    report(message.status(), wanted)?;
    handle.create(MessageObject { message, origin: Origin::new(comm, object) }).map(|()| true)
}

/// Starts to receive a message that was set aside, and ends its handle.
fn start(received: Items, handle: Out<MPI_Message>) -> Result<(Request, Origin)> {
    let (runtime, buffer) = (running()?, received.buffer());
    if handle.get()? == MPI_MESSAGE_NO_PROC {
        buffer?;
        handle.set(Handle::NULL)?;
        return Ok((runtime.finished(shrimpi_core::Status::NOBODY), Origin::default()));
    }
    let origin = handle.get()?.get()?.origin;
    let buffer = check::writes(buffer.map_err(|error| error.at(origin))?);
    Ok((runtime.receive_message(handle.free()?.message, buffer), origin))
}

/// Receives a message that was set aside.
pub fn MPI_Mrecv(received: Items, message: Out<MPI_Message>, status: Out<MPI_Status>) -> Result {
    let (wanted, (operation, origin)) = (status.wanted()?, start(received, message)?);
    report(running()?.wait(operation), wanted).map_err(|error| error.at(origin))
}

/// Starts to receive a message that was set aside.
pub fn MPI_Imrecv(received: Items, message: Out<MPI_Message>, request: New<MPI_Request>) -> Result {
    let (request, (operation, origin)) = (request.checked()?, start(received, message)?);
    request.set(started(|| origin, operation)?)
}
