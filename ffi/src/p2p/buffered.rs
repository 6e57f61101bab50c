//! Attaching, flushing and detaching the buffers of buffered sends.

use std::sync::LazyLock;

use shrimpi_core::comm::SendBuffer;

use super::post;
use crate::environment::running;
use crate::errors::handler::Origin;
use crate::prelude::*;
use crate::request::started_at;

pub(super) static OF_PROCESS: LazyLock<SendBuffer> = LazyLock::new(SendBuffer::default);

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
pub fn MPI_Buffer_detach<C: Count>(buffer: OutPointer, size: Out<C>) -> Result<()> {
    detach(&OF_PROCESS, buffer, size)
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
    buffer: OutPointer,
    size: Out<C>,
) -> Result<()> {
    detach(&comm.get()?.attachment, buffer, size)
}

/// Waits for the messages in a communicator's buffer to leave.
pub fn MPI_Comm_flush_buffer<A: Abi>(comm: MPI_Comm<A>) -> Result<()> {
    flush(&comm.get()?.attachment)
}

/// Starts to wait for the messages in a communicator's buffer to leave.
pub fn MPI_Comm_iflush_buffer<A: Abi>(comm: MPI_Comm<A>, request: New<MPI_Request<A>>) -> Result<()> {
    post(comm, request, |comm| Ok(comm.attachment.flush(comm.core.runtime())))
}
