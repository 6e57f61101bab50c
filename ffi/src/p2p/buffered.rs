//! Attaching, flushing and detaching the buffers of buffered sends.

use std::sync::LazyLock;

use shrimpi_core::comm::SendBuffer;

use crate::prelude::*;
use crate::request::started;

static OF_PROCESS: LazyLock<SendBuffer> = LazyLock::new(SendBuffer::default);

/// A kind of object that can have a buffer of its own.
pub trait Buffered: Handled + AsRef<SendBuffer> {}

impl<T: Handled + AsRef<SendBuffer>> Buffered for T {}

/// Where a buffered send on `comm` looks for a buffer, in order.
pub(super) fn places(comm: &CommObject) -> Box<[SendBuffer; 3]> {
    Box::new([comm.as_ref(), comm.session.as_ref().unwrap_or(&OF_PROCESS), &OF_PROCESS].map(Clone::clone))
}

fn attach(place: &SendBuffer, base: *mut c_void, size: MPI_Count) -> Result {
    let size = match usize::try_from(size) {
        _ if base.cast_const() == MPI_BUFFER_AUTOMATIC => None,
        Ok(1..) if base.is_null() => return Err(fail!(MPI_ERR_BUFFER, "the buffer is null")),
        Ok(size) => Some(size),
        Err(_) => return Err(fail!(MPI_ERR_ARG, "the size {size} is negative")),
    };
    Ok(place.attach(base.expose_provenance(), size)?)
}

/// With nothing attached, the address is null and the size 0.
fn detach<C: Count>(place: &SendBuffer, base: OutPointer, size: Out<C>) -> Result {
    let (address, bytes) = place.attached().unwrap_or_default();
    base.set(std::ptr::with_exposed_provenance_mut(address))?;
    size.set(C::or_undefined(bytes.unwrap_or(0)))?;
    running().map(|runtime| place.detach(runtime))
}

fn flush(place: &SendBuffer) -> Result {
    let runtime = running()?;
    Ok(runtime.wait(place.flush(runtime)).ok().map(drop)?)
}

/// Gives the process a buffer.
pub fn MPI_Buffer_attach<C: Count>(buffer: *mut c_void, size: C) -> Result {
    attach(&OF_PROCESS, buffer, size.into())
}

/// Takes the process's buffer back, once its messages have left.
pub fn MPI_Buffer_detach<C: Count>(buffer_addr: OutPointer, size: Out<C>) -> Result {
    detach(&OF_PROCESS, buffer_addr, size)
}

/// Waits for the messages in the process's buffer to leave.
pub fn MPI_Buffer_flush() -> Result {
    flush(&OF_PROCESS)
}

/// Starts to wait for the messages in the process's buffer to leave.
pub fn MPI_Buffer_iflush(request: New<MPI_Request>) -> Result {
    request.checked()?.set(started(Origin::default, OF_PROCESS.flush(running()?))?)
}

/// Gives a communicator a buffer, or a session one for its communicators.
pub fn MPI_Kind_attach_buffer<C: Count, T: Buffered>(
    object: Handle<T>,
    buffer: *mut c_void,
    size: C,
) -> Result {
    attach(object.get()?.as_ref(), buffer, size.into())
}

/// Takes that back, once its messages have left.
pub fn MPI_Kind_detach_buffer<C: Count, T: Buffered>(
    object: Handle<T>,
    buffer_addr: OutPointer,
    size: Out<C>,
) -> Result {
    detach(object.get()?.as_ref(), buffer_addr, size)
}

/// Waits for its messages to leave.
pub fn MPI_Kind_flush_buffer<T: Buffered>(object: Handle<T>) -> Result {
    flush(object.get()?.as_ref())
}

/// Starts to wait for its messages to leave.
pub fn MPI_Kind_iflush_buffer<T: Buffered>(object: Handle<T>, request: New<MPI_Request>) -> Result {
    request
        .checked()?
        .set(started(|| Origin::of(object), SendBuffer::flush(object.get()?.as_ref(), running()?))?)
}
