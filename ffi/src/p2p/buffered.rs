//! Attaching, flushing and detaching the buffers of buffered sends.

use std::sync::LazyLock;

use shrimpi_core::comm::SendBuffer;

use super::post;
use crate::environment::running;
use crate::errors::handler::Origin;
use crate::prelude::*;
use crate::request::started_at;

static OF_PROCESS: LazyLock<SendBuffer> = LazyLock::new(SendBuffer::default);

/// Where a buffered send on `comm` looks for a buffer, in order.
pub(super) fn places(comm: &crate::comm::CommObject) -> Box<[SendBuffer; 3]> {
    Box::new([&comm.attachment, comm.session.as_ref().unwrap_or(&OF_PROCESS), &OF_PROCESS].map(Clone::clone))
}

fn attach<A: Abi>(place: &SendBuffer, base: *mut c_void, size: i64) -> Result<()> {
    let size = match usize::try_from(size) {
        _ if A::is(base, MPI_BUFFER_AUTOMATIC) => None,
        Ok(1..) if base.is_null() => return Err(fail!(MPI_ERR_BUFFER, "the buffer is null")),
        Ok(size) => Some(size),
        Err(_) => return Err(fail!(MPI_ERR_ARG, "the size {size} is negative")),
    };
    Ok(place.attach(base.expose_provenance(), size)?)
}

/// With nothing attached, the address is null and the size 0.
fn detach<C: Count>(place: &SendBuffer, base: OutPointer, size: Out<C>) -> Result<()> {
    let (address, bytes) = place.attached().unwrap_or_default();
    base.set(std::ptr::with_exposed_provenance_mut(address))?;
    size.set(C::or_undefined(bytes.unwrap_or(0)))?;
    place.detach(running()?);
    Ok(())
}

fn flush(place: &SendBuffer) -> Result<()> {
    let runtime = running()?;
    Ok(runtime.wait(place.flush(runtime)).ok().map(drop)?)
}

/// Gives the process a buffer.
pub fn MPI_Buffer_attach<A: Abi, C: Count>(buffer: *mut c_void, size: C) -> Result<()> {
    attach::<A>(&OF_PROCESS, buffer, size.wide())
}

/// Takes the process's buffer back, once its messages have left.
pub fn MPI_Buffer_detach<C: Count>(buffer_addr: OutPointer, size: Out<C>) -> Result<()> {
    detach(&OF_PROCESS, buffer_addr, size)
}

/// Waits for the messages in the process's buffer to leave.
pub fn MPI_Buffer_flush() -> Result<()> {
    flush(&OF_PROCESS)
}

/// Starts to wait for the messages in the process's buffer to leave.
pub fn MPI_Buffer_iflush<A: Abi>(request: New<MPI_Request<A>>) -> Result<()> {
    request.checked()?.set(started_at(Origin::default, OF_PROCESS.flush(running()?))?)
}

/// Gives a communicator a buffer of its own.
pub fn MPI_Comm_attach_buffer<A: Abi, C: Count>(
    comm: MPI_Comm<A>,
    buffer: *mut c_void,
    size: C,
) -> Result<()> {
    attach::<A>(&comm.get()?.attachment, buffer, size.wide())
}

/// Takes a communicator's buffer back, once its messages have left.
pub fn MPI_Comm_detach_buffer<A: Abi, C: Count>(
    comm: MPI_Comm<A>,
    buffer_addr: OutPointer,
    size: Out<C>,
) -> Result<()> {
    detach(&comm.get()?.attachment, buffer_addr, size)
}

/// Waits for the messages in a communicator's buffer to leave.
pub fn MPI_Comm_flush_buffer<A: Abi>(comm: MPI_Comm<A>) -> Result<()> {
    flush(&comm.get()?.attachment)
}

/// Starts to wait for the messages in a communicator's buffer to leave.
pub fn MPI_Comm_iflush_buffer<A: Abi>(comm: MPI_Comm<A>, request: New<MPI_Request<A>>) -> Result<()> {
    post(comm, request, |comm| Ok(comm.attachment.flush(comm.core.runtime())))
}

/// Gives a session a buffer for its communicators.
pub fn MPI_Session_attach_buffer<A: Abi, C: Count>(
    session: MPI_Session<A>,
    buffer: *mut c_void,
    size: C,
) -> Result<()> {
    attach::<A>(&session.get()?.attachment, buffer, size.wide())
}

/// Takes a session's buffer back, once its messages have left.
pub fn MPI_Session_detach_buffer<A: Abi, C: Count>(
    session: MPI_Session<A>,
    buffer_addr: OutPointer,
    size: Out<C>,
) -> Result<()> {
    detach(&session.get()?.attachment, buffer_addr, size)
}

/// Waits for the messages in a session's buffer to leave.
pub fn MPI_Session_flush_buffer<A: Abi>(session: MPI_Session<A>) -> Result<()> {
    flush(&session.get()?.attachment)
}

/// Starts to wait for the messages in a session's buffer to leave.
pub fn MPI_Session_iflush_buffer<A: Abi>(
    session: MPI_Session<A>,
    request: New<MPI_Request<A>>,
) -> Result<()> {
    request.checked()?.set(started_at(|| Origin::of(session), session.get()?.attachment.flush(running()?))?)
}
