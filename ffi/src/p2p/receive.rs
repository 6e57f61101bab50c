//! Receiving.

use shrimpi_core::Status;
use shrimpi_core::comm::{Incoming, Pattern, Prepared};

use super::{incoming, pattern, post};
use crate::check;
use crate::prelude::*;
use crate::status::report;

/// Receives.
#[inline]
pub unsafe fn MPI_Recv<A: Abi, C: Count>(
    buf: *mut c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    source: c_int,
    tag: c_int,
    comm: MPI_Comm<A>,
    status: Out<MPI_Status<A>>,
) -> Result<()> {
    let (comm, wanted) = (&comm.get()?.core, status.wanted()?);
    // SAFETY: the program leaves the buffer to us for the call.
    let buffer = unsafe { buffer(buf, count, datatype) }?;
    match pattern::<A>(source, tag) {
        Some(Pattern { from, tag }) => report(comm.recv(check::writes(buffer), from, tag)?, wanted),
        None => report(Status::NOBODY, wanted),
    }
}

/// Starts a receive.
#[inline]
pub unsafe fn MPI_Irecv<A: Abi, C: Count>(
    buf: *mut c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    source: c_int,
    tag: c_int,
    comm: MPI_Comm<A>,
    request: New<MPI_Request<A>>,
) -> Result<()> {
    post(
        comm,
        request,
        #[inline(always)]
        |comm| {
            // SAFETY: the program leaves the buffer to us until the request is complete.
            let Incoming { buffer, pattern } =
                incoming::<A>(unsafe { buffer(buf, count, datatype) }?, source, tag);
            Ok(Incoming { buffer: check::withhold(buffer), pattern }.start(&comm.core)?)
        },
    )
}

/// A persistent receive.
pub unsafe fn MPI_Recv_init<A: Abi, C: Count>(
    buf: *mut c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    source: c_int,
    tag: c_int,
    comm: MPI_Comm<A>,
    request: New<MPI_Request<A>>,
) -> Result<()> {
    let core = &comm.get()?.core;
    // SAFETY: the program leaves the buffer to us whenever the request is active.
    let receive =
        Prepared::receive(core, incoming::<A>(unsafe { buffer(buf, count, datatype) }?, source, tag))?;
    request.checked()?.set(crate::request::persistent(comm, move || Ok(receive.start()?))?)
}
