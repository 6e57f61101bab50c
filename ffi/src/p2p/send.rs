//! Sending.
//!
//! Each mode is defined once, by a function that returns a [`Sending`]. The libraries export three
//! functions for it: `MPI_Send` hands that to [`run`], `MPI_Isend` to [`start`], and `MPI_Send_init`
//! to [`prepare`].

use shrimpi_core::comm::{self, Outgoing, Prepared};

use super::{buffered, outgoing, post};
use crate::comm::CommObject;
use crate::prelude::*;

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
    #[inline(always)]
    fn on(self, comm: &CommObject) -> comm::Mode {
        match self {
            // The standard lets a ready send be a standard one.
            Self::Standard | Self::Ready => comm::Mode::Standard,
            Self::Synchronous => comm::Mode::Synchronous,
            Self::Buffered => comm::Mode::Buffered(buffered::places(comm)),
        }
    }
}

/// The blocking form.
#[inline(always)]
pub fn run<A: Abi>(Sending(mode, outgoing): Sending, comm: MPI_Comm<A>) -> Result<()> {
    let comm = comm.get()?;
    Ok(outgoing.run(&comm.core, &mode.on(comm))?)
}

/// The non-blocking form.
#[inline(always)]
pub fn start<A: Abi>(
    Sending(mode, outgoing): Sending,
    comm: MPI_Comm<A>,
    request: Out<MPI_Request<A>>,
) -> Result<()> {
    post(
        comm,
        request,
        #[inline(always)]
        |comm| Ok(outgoing.start(&comm.core, &mode.on(comm))?),
    )
}

/// The persistent form.
pub fn prepare<A: Abi>(
    Sending(mode, outgoing): Sending,
    comm: MPI_Comm<A>,
    request: Out<MPI_Request<A>>,
) -> Result<()> {
    let object = comm.get()?;
    let send = Prepared::send(&object.core, outgoing, mode.on(object))?;
    request.checked()?.set(crate::request::persistent(comm, move || Ok(send.start()?))?)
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
    Ok(Sending(Mode::Standard, outgoing::<A>(unsafe { buffer(buf, count, datatype) }?, dest, tag)))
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
    Ok(Sending(Mode::Synchronous, outgoing::<A>(unsafe { buffer(buf, count, datatype) }?, dest, tag)))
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
    Ok(Sending(Mode::Ready, outgoing::<A>(unsafe { buffer(buf, count, datatype) }?, dest, tag)))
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
    Ok(Sending(Mode::Buffered, outgoing::<A>(unsafe { buffer(buf, count, datatype) }?, dest, tag)))
}
