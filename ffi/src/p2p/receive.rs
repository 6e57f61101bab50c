//! Receiving.

use shrimpi_core::Status;
use shrimpi_core::comm::{Incoming, Pattern};

pub use super::Address;
use crate::prelude::*;
use crate::request::{persistent, started};
use crate::status::report;

/// Receives.
#[inline(always)]
pub fn MPI_Recv(received: Items, from: Address, comm: MPI_Comm, status: Out<MPI_Status>) -> Result {
    let (comm, wanted, buffer) = (&comm.get()?.core, status.wanted()?, received.buffer()?);
    match from.pattern() {
        Some(Pattern { from, tag }) => report(comm.recv(check::writes(buffer), from, tag)?, wanted),
        None => report(Status::NOBODY, wanted),
    }
}

/// Starts a receive.
#[inline(always)]
pub fn MPI_Irecv(received: Items, from: Address, comm: MPI_Comm, request: New<MPI_Request>) -> Result {
    let (object, request) = (comm.get()?, request.checked()?);
    let Incoming { buffer, pattern } = from.incoming(received.buffer()?);
    let operation = Incoming { buffer: check::withhold(buffer), pattern }.start(&object.core)?;
    request.set(started(|| Origin::new(comm, object), operation)?)
}

/// A persistent receive.
pub fn MPI_Recv_init(received: Items, from: Address, comm: MPI_Comm, request: New<MPI_Request>) -> Result {
    let (core, incoming) = (comm.get()?.core.clone(), from.incoming(received.buffer()?));
    incoming.check(&core)?;
    request.create(persistent(comm, None, move || Ok(incoming.clone().start(&core)?)))
}
