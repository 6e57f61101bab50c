//! Collectives. Each is defined once, by a function that turns its C arguments into the core's call
//! and returns `Result<impl Collective>`. The libraries export three functions for it: `MPI_Bcast`
//! hands the call to [`run`], `MPI_Ibcast` to [`start`], and `MPI_Bcast_init` to [`prepare`].

mod alias;
mod arguments;
pub mod gather;
pub mod neighbour;
pub mod reduce;
pub mod scatter;
mod uses;

pub use shrimpi_core::collective::Collective;

use self::alias::guarded;
use self::arguments::{Many, Rooted};
pub use self::arguments::{Typed, Varying};
use crate::prelude::*;
use crate::request::{persistent, started};

/// The communicator of `call`, which is about to use its buffers.
#[inline(always)]
fn used<'call>(call: &impl Collective, comm: MPI_Comm) -> Result<&'call Comm> {
    let comm = &comm.get()?.core;
    if check::is_watched() && call.check(comm).is_ok() {
        uses::visit(call.as_call(), comm, &mut |buffer, is_write| drop(check::note(buffer, is_write)));
    }
    Ok(comm)
}

/// The blocking form.
#[inline(always)]
pub fn run(call: impl Collective, comm: MPI_Comm) -> Result {
    Ok(used(&call, comm)?.run(&call)?)
}

/// The non-blocking form.
#[inline(always)]
pub fn start(call: impl Collective, comm: MPI_Comm, request: New<MPI_Request>) -> Result {
    request.checked()?.set(started(|| Origin::of(comm), used(&call, comm)?.start_apart(call)?)?)
}

/// The persistent form. No hint makes a difference to it.
pub fn prepare(call: impl Collective, comm: MPI_Comm, info: MPI_Info, request: New<MPI_Request>) -> Result {
    let request = info.optional().and(request.checked())?;
    let prepared = used(&call, comm)?.persistent(call)?;
    request.create(persistent(comm, None, move || Ok(prepared())))
}
