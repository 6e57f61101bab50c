//! Sending.
//!
//! Each mode is defined once, by a function that returns a [`Sending`]. The libraries export three
//! functions for it: `MPI_Send` hands that to [`run`], `MPI_Isend` to [`start`], and `MPI_Send_init`
//! to [`prepare`].

use shrimpi_core::comm::{Mode, Outgoing};

pub use super::Address;
use crate::prelude::*;
use crate::request::{persistent, started};

/// A send that has yet to be started.
pub struct Sending(Mode, Outgoing);

/// The blocking form.
#[inline(always)]
pub fn run(Sending(mode, outgoing): Sending, comm: MPI_Comm) -> Result {
    Ok(outgoing.run(&comm.get()?.core, &mode)?)
}

/// The non-blocking form.
#[inline(always)]
pub fn start(Sending(mode, outgoing): Sending, comm: MPI_Comm, request: New<MPI_Request>) -> Result {
    let (object, request) = (comm.get()?, request.checked()?);
    request.set(started(|| Origin::new(comm, object), outgoing.start(&object.core, &mode)?)?)
}

/// The persistent form.
pub fn prepare(Sending(mode, outgoing): Sending, comm: MPI_Comm, request: New<MPI_Request>) -> Result {
    let core = comm.get()?.core.clone();
    // Every communicator has a rank 0, which lets the tag be checked all the same.
    core.address(outgoing.to.unwrap_or(0), outgoing.tag)?;
    request.create(persistent(comm, None, move || Ok(outgoing.start(&core, &mode)?)))
}

/// A send in standard mode.
#[inline(always)]
pub fn MPI_Send(data: Items, to: Address, _comm: MPI_Comm) -> Result<Sending> {
    Ok(Sending(Mode::Standard, to.outgoing(data.buffer()?)))
}

/// A send in synchronous mode.
pub fn MPI_Ssend(data: Items, to: Address, _comm: MPI_Comm) -> Result<Sending> {
    Ok(Sending(Mode::Synchronous, to.outgoing(data.buffer()?)))
}

/// A send in ready mode, which the standard lets be a standard one.
pub fn MPI_Rsend(data: Items, to: Address, comm: MPI_Comm) -> Result<Sending> {
    MPI_Send(data, to, comm)
}

/// A send in buffered mode.
pub fn MPI_Bsend(data: Items, to: Address, comm: MPI_Comm) -> Result<Sending> {
    let outgoing = to.outgoing(data.buffer()?);
    Ok(Sending(Mode::Buffered(super::buffered::places(comm.get()?)), outgoing))
}
