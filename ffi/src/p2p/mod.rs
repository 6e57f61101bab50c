//! Point-to-point communication: the two ends of a message, translated once for every way to use them.

pub mod buffered;
pub mod exchange;
pub mod partitioned;
pub mod probe;
pub mod receive;
pub mod send;

use shrimpi_core::comm::{Incoming, Outgoing, Pattern};
use shrimpi_core::{Buffer, Request};

use crate::check;
use crate::comm::CommObject;
use crate::prelude::*;

/// A negative rank becomes a huge one, which the core refuses.
#[inline(always)]
fn outgoing<A: Abi>(buffer: Buffer, to: c_int, tag: c_int) -> Outgoing {
    let to = (to != A::int(MPI_PROC_NULL)).then_some(to as usize);
    Outgoing { buffer: if to.is_some() { check::reads(buffer) } else { buffer }, to, tag }
}

/// `None` for `MPI_PROC_NULL`.
#[inline(always)]
fn pattern<A: Abi>(from: c_int, tag: c_int) -> Option<Pattern> {
    (from != A::int(MPI_PROC_NULL)).then_some(Pattern {
        from: (from != A::int(MPI_ANY_SOURCE)).then_some(from as usize),
        tag: (tag != A::int(MPI_ANY_TAG)).then_some(tag),
    })
}

#[inline(always)]
fn incoming<A: Abi>(buffer: Buffer, from: c_int, tag: c_int) -> Incoming {
    let pattern = pattern::<A>(from, tag);
    Incoming { buffer: if pattern.is_some() { check::writes(buffer) } else { buffer }, pattern }
}

/// Starts an operation on `comm` and stores its request.
#[inline(always)]
fn post<A: Abi>(
    comm: MPI_Comm<A>,
    request: Out<MPI_Request<A>>,
    start: impl FnOnce(&CommObject) -> Result<Request>,
) -> Result<()> {
    let (object, request) = (comm.get()?, request.place()?);
    *request =
        crate::request::started_at(|| crate::errors::handler::Origin::new(comm, object), start(object)?)?;
    Ok(())
}
