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
use crate::request;

/// The blocking form.
#[inline(always)]
pub fn run<A: Abi>(call: impl Collective, comm: MPI_Comm<A>) -> Result<()> {
    Ok(comm.get()?.core.run(&call)?)
}

/// The non-blocking form.
#[inline(always)]
pub fn start<A: Abi>(call: impl Collective, comm: MPI_Comm<A>, request: New<MPI_Request<A>>) -> Result<()> {
    request.checked()?.set(request::started(comm, comm.get()?.core.start_apart(call)?)?)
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
    let prepared = comm.get()?.core.persistent(call)?;
    request.set(request::persistent(comm, move || Ok(prepared.start()))?)
}
