//! Point-to-point communication: the two ends of a message, checked once for every way to use them.

pub mod buffered;
pub mod exchange;
pub mod probe;
pub mod receive;
pub mod send;

use shrimpi_core::{Buffer, Comm, Request, SendMode};

use crate::comm::CommObject;
use crate::prelude::*;
use crate::status::no_process;

/// A send's arguments, except its communicator.
#[derive(Clone)]
struct Outgoing {
    buffer: Buffer,
    /// `None` for `MPI_PROC_NULL`. A negative rank becomes a huge one, which the engine refuses.
    to: Option<usize>,
    tag: i32,
}

impl Outgoing {
    #[inline(always)]
    fn new<A: Abi>(buffer: Buffer, to: c_int, tag: c_int) -> Self {
        Self { buffer, to: (to != A::int(MPI_PROC_NULL)).then_some(to as usize), tag }
    }

    /// Fails if starting would.
    #[inline(always)]
    fn check(&self, comm: &Comm) -> Result<()> {
        // Every communicator has a rank 0, which lets the tag be checked all the same.
        comm.address(self.to.unwrap_or(0), self.tag)?;
        Ok(())
    }

    #[inline(always)]
    fn start(&self, comm: &Comm, mode: SendMode) -> Result<Request> {
        match self.to {
            Some(to) => Ok(comm.isend(&self.buffer, to, self.tag, mode)?),
            None => Ok(Request::DONE),
        }
    }
}

/// Which messages a receive or a probe accepts. `None` is a wildcard.
#[derive(Clone, Copy)]
struct Pattern {
    from: Option<usize>,
    tag: Option<i32>,
}

impl Pattern {
    /// `None` for `MPI_PROC_NULL`.
    #[inline(always)]
    fn new<A: Abi>(from: c_int, tag: c_int) -> Option<Self> {
        (from != A::int(MPI_PROC_NULL)).then_some(Self {
            from: (from != A::int(MPI_ANY_SOURCE)).then_some(from as usize),
            tag: (tag != A::int(MPI_ANY_TAG)).then_some(tag),
        })
    }
}

/// A receive's arguments, except its communicator.
#[derive(Clone)]
struct Incoming {
    buffer: Buffer,
    pattern: Option<Pattern>,
}

impl Incoming {
    #[inline(always)]
    fn new<A: Abi>(buffer: Buffer, from: c_int, tag: c_int) -> Self {
        Self { buffer, pattern: Pattern::new::<A>(from, tag) }
    }

    /// Fails if starting would.
    #[inline(always)]
    fn check(&self, comm: &Comm) -> Result<()> {
        if let Some(Pattern { from, tag }) = self.pattern {
            comm.pattern(from, tag)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn start<A: Abi>(self, comm: &Comm) -> Result<Request> {
        match self.pattern {
            Some(Pattern { from, tag }) => Ok(comm.irecv(self.buffer, from, tag)?),
            None => Ok(from_no_process::<A>(comm.runtime())),
        }
    }
}

/// A receive from `MPI_PROC_NULL`, which is complete at once.
#[inline(never)]
fn from_no_process<A: Abi>(runtime: &shrimpi_core::Runtime) -> Request {
    let mut engine = runtime.lock();
    let operation = engine.add_external();
    engine.complete_external(operation, no_process::<A>());
    operation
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
