//! Receiving.

use super::{Incoming, Pattern, post};
use crate::prelude::*;
use crate::status::{no_process, report};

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
    match Pattern::new::<A>(source, tag) {
        Some(Pattern { from, tag }) => report(comm.recv(buffer, from, tag)?, wanted),
        None => report(no_process::<A>(), wanted),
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
    request: Out<MPI_Request<A>>,
) -> Result<()> {
    post(comm, request, |comm| {
        // SAFETY: the program leaves the buffer to us until the request is complete.
        Incoming::new::<A>(unsafe { buffer(buf, count, datatype) }?, source, tag).start::<A>(&comm.core)
    })
}

/// A persistent receive.
pub unsafe fn MPI_Recv_init<A: Abi, C: Count>(
    buf: *mut c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    source: c_int,
    tag: c_int,
    comm: MPI_Comm<A>,
    request: Out<MPI_Request<A>>,
) -> Result<()> {
    let core = comm.get()?.core.clone();
    // SAFETY: the program leaves the buffer to us whenever the request is active.
    let incoming = Incoming::new::<A>(unsafe { buffer(buf, count, datatype) }?, source, tag);
    incoming.check(&core)?;
    request.checked()?.set(crate::request::persistent(comm, move || incoming.clone().start::<A>(&core))?)
}
