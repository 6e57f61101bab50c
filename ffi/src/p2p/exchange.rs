//! Sending and receiving at once.

use std::sync::Arc;

use shrimpi_core::{Buffer, Comm, Request, Runtime, SendMode, Status};

use super::{Incoming, Outgoing, Pattern, post};
use crate::buffer::Staging;
use crate::prelude::*;
use crate::status::report;

/// A send and a receive that have both been started.
struct Exchange {
    send: Request,
    receive: Request,
    /// If the receive was diverted from the send's buffer: our memory, as a buffer, and the send's.
    diverted: Option<(Staging, Buffer, Buffer)>,
}

impl Exchange {
    /// Starts both, or neither. With `replace` they have the same buffer.
    fn start<A: Abi>(comm: &Comm, outgoing: Outgoing, mut incoming: Incoming, replace: bool) -> Result<Self> {
        incoming.check(comm)?;
        // The send goes first, so that posting the receive overlaps its flight.
        let (send, mut diverted) = (outgoing.start(comm, SendMode::Standard)?, None);
        // A small message has left already, and its buffer can take the reply directly.
        if replace && send != Request::DONE {
            // SAFETY: the exchange keeps the staging until it has finished with the buffer.
            let (staging, staged) = unsafe { Staging::new(incoming.buffer.len()) };
            incoming.buffer = staged.clone();
            diverted = Some((staging, staged, outgoing.buffer));
        }
        Ok(Self { send, receive: incoming.start::<A>(comm)?, diverted })
    }

    /// The receive's status, with the error of either.
    fn end(&self, mut received: Status, sent: Status) -> Status {
        let copied = self
            .diverted
            .as_ref()
            .map(|(_, staged, target)| target.copy_from(&staged.slice(0, received.len)));
        received.error = received.error.or(sent.error).or(copied.and_then(Result::err));
        received
    }

    fn wait(self, runtime: &Runtime) -> Status {
        self.end(runtime.wait(self.receive), runtime.wait(self.send))
    }

    /// One request for both.
    fn detach(self, runtime: &Arc<Runtime>) -> Request {
        if self.send == Request::DONE {
            return self.receive;
        }
        let own = runtime.clone();
        runtime.spawn(
            async move { self.end(own.completion(self.receive).await, own.completion(self.send).await) },
        )
    }
}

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
    let (outgoing, incoming) =
        (Outgoing::new::<A>(sent, dest, sendtag), Incoming::new::<A>(received, source, recvtag));
    let status = match (outgoing.to, incoming.pattern) {
        (Some(to), Some(Pattern { from, tag })) => {
            comm.sendrecv((&outgoing.buffer, to, sendtag), (incoming.buffer, from, tag))?
        }
        _ => Exchange::start::<A>(comm, outgoing, incoming, false)?.wait(comm.runtime()),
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
    request: Out<MPI_Request<A>>,
) -> Result<()> {
    // SAFETY: the program leaves both buffers to us until the request is complete.
    let (sent, received) =
        unsafe { (buffer(sendbuf, sendcount, sendtype)?, buffer(recvbuf, recvcount, recvtype)?) };
    let (outgoing, incoming) =
        (Outgoing::new::<A>(sent, dest, sendtag), Incoming::new::<A>(received, source, recvtag));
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
        (Outgoing::new::<A>(both.clone(), dest, sendtag), Incoming::new::<A>(both, source, recvtag));
    report(Exchange::start::<A>(comm, outgoing, incoming, true)?.wait(comm.runtime()), wanted)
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
    request: Out<MPI_Request<A>>,
) -> Result<()> {
    // SAFETY: the program leaves the buffer to us until the request is complete.
    let both = unsafe { buffer(buf, count, datatype) }?;
    let (outgoing, incoming) =
        (Outgoing::new::<A>(both.clone(), dest, sendtag), Incoming::new::<A>(both, source, recvtag));
    post_exchange(comm, outgoing, incoming, true, request)
}

fn post_exchange<A: Abi>(
    comm: MPI_Comm<A>,
    outgoing: Outgoing,
    incoming: Incoming,
    replace: bool,
    request: Out<MPI_Request<A>>,
) -> Result<()> {
    post(comm, request, |comm| {
        Ok(Exchange::start::<A>(&comm.core, outgoing, incoming, replace)?.detach(comm.core.runtime()))
    })
}
