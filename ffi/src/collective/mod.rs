//! Collectives. Each is defined once, by a function that turns its C arguments into the core's call
//! and returns `Result<impl Collective>`. The libraries export three functions for it: `MPI_Bcast`
//! hands the call to [`run`], `MPI_Ibcast` to [`start`], and `MPI_Bcast_init` to [`prepare`].

mod alias;
mod arguments;
pub mod gather;
pub mod neighbour;
pub mod reduce;
pub mod scatter;

use shrimpi_core::collective::Collective;

use crate::prelude::*;
use crate::{check, request};

/// The communicator of `call`, which is about to use its buffers.
#[inline(always)]
fn used<'call, A: Abi>(call: &impl Collective, comm: MPI_Comm<A>) -> Result<&'call shrimpi_core::Comm> {
    let comm = &comm.get()?.core;
    if check::is_watched() && call.check(comm).is_ok() {
        check::collective(call, comm);
    }
    Ok(comm)
}

/// The blocking form.
#[inline(always)]
pub fn run<A: Abi>(call: impl Collective, comm: MPI_Comm<A>) -> Result<()> {
    Ok(used(&call, comm)?.run(&call)?)
}

/// The non-blocking form.
#[inline(always)]
pub fn start<A: Abi>(call: impl Collective, comm: MPI_Comm<A>, request: New<MPI_Request<A>>) -> Result<()> {
    request.checked()?.set(request::started(comm, used(&call, comm)?.start_apart(call)?)?)
}

/// The persistent form. No hint makes a difference to it.
pub fn prepare<A: Abi>(
    call: impl Collective,
    comm: MPI_Comm<A>,
    info: MPI_Info<A>,
    request: New<MPI_Request<A>>,
) -> Result<()> {
    if !info.is_null() {
        info.get()?;
    }
    let request = request.checked()?;
    let prepared = used(&call, comm)?.persistent(call)?;
    request.set(request::persistent(comm, move || Ok(prepared.start()))?)
}
