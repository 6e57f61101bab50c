//! Sending.
//!
//! Each mode is defined once, by a function that returns a [`Sending`]. The libraries export three
//! functions for it: `MPI_Send` hands that to [`run`], `MPI_Isend` to [`start`], and `MPI_Send_init`
//! to [`prepare`].

use shrimpi_core::{Comm, Request, SendMode};

use super::buffered::Attachment;
use super::{Outgoing, post};
use crate::prelude::*;
use crate::status::report;

/// A send that has yet to be started.
pub struct Sending(Mode, Outgoing);

#[derive(Clone, Copy)]
enum Mode {
    Standard,
    Synchronous,
    Ready,
    Buffered,
}

impl Mode {
    /// Starts a send. `standard` is what the engine is told of one in standard mode.
    #[inline(always)]
    fn start(
        self,
        outgoing: &Outgoing,
        comm: &Comm,
        attachment: &Attachment,
        standard: SendMode,
    ) -> Result<Request> {
        match self {
            Self::Standard => outgoing.start(comm, standard),
            _ => self.start_otherwise(outgoing, comm, attachment),
        }
    }

    // Out of line: only the standard mode is worth its own copies of the engine's fast path.
    #[inline(never)]
    fn start_otherwise(self, outgoing: &Outgoing, comm: &Comm, attachment: &Attachment) -> Result<Request> {
        match self {
            Self::Buffered => attachment.send(outgoing, comm).map(|()| Request::DONE),
            Self::Synchronous => outgoing.start(comm, SendMode::Synchronous),
            // The standard lets a ready send be a standard one.
            Self::Standard | Self::Ready => outgoing.start(comm, SendMode::Standard),
        }
    }
}

/// The blocking form.
#[inline(always)]
pub fn run<A: Abi>(Sending(mode, outgoing): Sending, comm: MPI_Comm<A>) -> Result<()> {
    let comm = comm.get()?;
    match mode.start(&outgoing, &comm.core, &comm.attachment, SendMode::Blocking)? {
        Request::DONE => Ok(()),
        operation => report::<A>(comm.core.runtime().wait(operation), None),
    }
}

/// The non-blocking form.
#[inline(always)]
pub fn start<A: Abi>(
    Sending(mode, outgoing): Sending,
    comm: MPI_Comm<A>,
    request: Out<MPI_Request<A>>,
) -> Result<()> {
    post(comm, request, |comm| mode.start(&outgoing, &comm.core, &comm.attachment, SendMode::Standard))
}

/// The persistent form.
pub fn prepare<A: Abi>(
    Sending(mode, outgoing): Sending,
    comm: MPI_Comm<A>,
    request: Out<MPI_Request<A>>,
) -> Result<()> {
    let (core, attachment) = comm.get().map(|comm| (comm.core.clone(), comm.attachment.clone()))?;
    outgoing.check(&core)?;
    let start = move || mode.start(&outgoing, &core, &attachment, SendMode::Standard);
    request.checked()?.set(crate::request::persistent(comm, start)?)
}

/// A send in standard mode.
#[inline(always)]
pub unsafe fn MPI_Send<A: Abi, C: Count>(
    buf: *const c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    dest: c_int,
    tag: c_int,
    _comm: MPI_Comm<A>,
) -> Result<Sending> {
    // SAFETY: the program keeps the buffer readable for as long as the send is active.
    Ok(Sending(Mode::Standard, Outgoing::new::<A>(unsafe { buffer(buf, count, datatype) }?, dest, tag)))
}

/// A send in synchronous mode.
pub unsafe fn MPI_Ssend<A: Abi, C: Count>(
    buf: *const c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    dest: c_int,
    tag: c_int,
    _comm: MPI_Comm<A>,
) -> Result<Sending> {
    // SAFETY: the program keeps the buffer readable for as long as the send is active.
    Ok(Sending(Mode::Synchronous, Outgoing::new::<A>(unsafe { buffer(buf, count, datatype) }?, dest, tag)))
}

/// A send in ready mode.
pub unsafe fn MPI_Rsend<A: Abi, C: Count>(
    buf: *const c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    dest: c_int,
    tag: c_int,
    _comm: MPI_Comm<A>,
) -> Result<Sending> {
    // SAFETY: the program keeps the buffer readable for as long as the send is active.
    Ok(Sending(Mode::Ready, Outgoing::new::<A>(unsafe { buffer(buf, count, datatype) }?, dest, tag)))
}

/// A send in buffered mode.
pub unsafe fn MPI_Bsend<A: Abi, C: Count>(
    buf: *const c_void,
    count: C,
    datatype: MPI_Datatype<A>,
    dest: c_int,
    tag: c_int,
    _comm: MPI_Comm<A>,
) -> Result<Sending> {
    // SAFETY: the program keeps the buffer readable for as long as the send is active.
    Ok(Sending(Mode::Buffered, Outgoing::new::<A>(unsafe { buffer(buf, count, datatype) }?, dest, tag)))
}
