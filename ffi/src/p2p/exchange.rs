//! Sending and receiving at once.

use shrimpi_core::comm::{Incoming, Outgoing, Pattern, Swap};

use super::{incoming, outgoing, post};
use crate::prelude::*;
use crate::status::report;

/// Sends and receives.
#[inline]
pub unsafe fn MPI_Sendrecv<A: Abi, C: Count>(
    sendbuf: *const c_void,
    sendcount: C,
    sendtype: MPI_Datatype<A>,
    dest: c_int,
    sendtag: c_int,
    recvbuf: *mut c_void,
    recvcount: C,
    recvtype: MPI_Datatype<A>,
    source: c_int,
    recvtag: c_int,
    comm: MPI_Comm<A>,
    status: Out<MPI_Status<A>>,
) -> Result<()> {
    let (comm, wanted) = (&comm.get()?.core, status.wanted()?);
    // SAFETY: the program leaves both buffers to us for the call.
    let (sent, received) =
        unsafe { (buffer(sendbuf, sendcount, sendtype)?, buffer(recvbuf, recvcount, recvtype)?) };
    let (outgoing, incoming) = (outgoing::<A>(sent, dest, sendtag), incoming::<A>(received, source, recvtag));
    let status = match (outgoing.to, incoming.pattern) {
        (Some(to), Some(Pattern { from, tag })) => {
            comm.sendrecv((&outgoing.buffer, to, sendtag), (incoming.buffer, from, tag))?
        }
        _ => Swap::start(comm, outgoing, incoming, false)?.wait(),
    };
    report(status, wanted)
}

/// Starts a send and a receive.
pub unsafe fn MPI_Isendrecv<A: Abi, C: Count>(
    sendbuf: *const c_void,
    sendcount: C,
    sendtype: MPI_Datatype<A>,
    dest: c_int,
    sendtag: c_int,
    recvbuf: *mut c_void,
    recvcount: C,
    recvtype: MPI_Datatype<A>,
    source: c_int,
    recvtag: c_int,
    comm: MPI_Comm<A>,
    request: New<MPI_Request<A>>,
) -> Result<()> {
    // SAFETY: the program leaves both buffers to us until the request is complete.
    let (sent, received) =
        unsafe { (buffer(sendbuf, sendcount, sendtype)?, buffer(recvbuf, recvcount, recvtype)?) };
    let (outgoing, incoming) = (outgoing::<A>(sent, dest, sendtag), incoming::<A>(received, source, recvtag));
    post_exchange(comm, outgoing, incoming, false, request)
}

/// Sends a buffer and receives into it.
pub unsafe fn MPI_Sendrecv_replace<A: Abi, C: Count>(
    buf: *mut c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    dest: c_int,
    sendtag: c_int,
    source: c_int,
    recvtag: c_int,
    comm: MPI_Comm<A>,
    status: Out<MPI_Status<A>>,
) -> Result<()> {
    let (comm, wanted) = (&comm.get()?.core, status.wanted()?);
    // SAFETY: the program leaves the buffer to us for the call.
    let both = unsafe { buffer(buf, count, datatype) }?;
    let (outgoing, incoming) =
        (outgoing::<A>(both.clone(), dest, sendtag), incoming::<A>(both, source, recvtag));
    report(Swap::start(comm, outgoing, incoming, true)?.wait(), wanted)
}

/// Starts to send a buffer and to receive into it.
pub unsafe fn MPI_Isendrecv_replace<A: Abi, C: Count>(
    buf: *mut c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    dest: c_int,
    sendtag: c_int,
    source: c_int,
    recvtag: c_int,
    comm: MPI_Comm<A>,
    request: New<MPI_Request<A>>,
) -> Result<()> {
    // SAFETY: the program leaves the buffer to us until the request is complete.
    let both = unsafe { buffer(buf, count, datatype) }?;
    let (outgoing, incoming) =
        (outgoing::<A>(both.clone(), dest, sendtag), incoming::<A>(both, source, recvtag));
    post_exchange(comm, outgoing, incoming, true, request)
}

fn post_exchange<A: Abi>(
    comm: MPI_Comm<A>,
    outgoing: Outgoing,
    incoming: Incoming,
    replace: bool,
    request: Out<MPI_Request<A>>,
) -> Result<()> {
    post(comm, request, |comm| Ok(Swap::start(&comm.core, outgoing, incoming, replace)?.detach()))
}
