//! What all collective calls have in common.

use std::pin::Pin;

use super::{Kind, Pair, Team};
use crate::{Buffer, Comm, Error, Request, Result, error};

/// An algorithm under way, on the heap. All but the quickest are kept there, so that the future of
/// a call stays small enough to make and move for nothing.
pub type Work<'a> = Pin<Box<dyn Future<Output = ()> + Send + 'a>>;

/// The arguments of a collective call.
pub trait Collective: Send + Sync + Sized + 'static {
    /// Which collective it is.
    const KIND: Kind;

    /// Refuses arguments that make no sense on `comm`, before anything is sent.
    fn check(&self, comm: &Comm) -> Result<()>;

    /// Whether it has an operation of the user's. If not, neither doing it with the built-in
    /// algorithms nor dropping it runs any code of the application.
    fn calls_back(&self) -> bool {
        false
    }

    /// Does it among the members of one group, with the built-in algorithms.
    fn within(&self, team: Team<'_>) -> impl Future<Output = ()> + Send;

    /// Does it between the two groups of an intercommunicator.
    fn between(&self, local: Team<'_>, remote: Team<'_>) -> impl Future<Output = ()> + Send;

    /// Does it between two ranks that wait for it, and returns true; or does nothing.
    #[inline(always)]
    fn in_pair(&self, _: Pair<'_>) -> bool {
        false
    }

    /// Starts it between two ranks, or does nothing.
    #[inline(always)]
    fn start_in_pair(&self, _: Pair<'_>) -> Option<Request> {
        None
    }
}

/// Fails if `buffer` is in place, unless that is `allowed`, which it never is between two groups.
#[inline(always)]
pub(super) fn check_in_place<T>(buffer: &Option<T>, allowed: bool, comm: &Comm) -> Result<()> {
    match buffer {
        None if comm.is_inter() => Err(error!(Buffer, "MPI_IN_PLACE is not allowed on an intercommunicator")),
        None if !allowed => Err(error!(Buffer, "only the root may pass MPI_IN_PLACE")),
        _ => Ok(()),
    }
}

/// Fails unless a reduction's input, if it is not in place, is as long as its result.
#[inline(always)]
pub(super) fn check_lengths(send: &Option<Buffer>, receive: &Buffer) -> Result<()> {
    match send {
        Some(send) if send.len() != receive.len() => Err(unequal(send.len(), receive.len())),
        _ => Ok(()),
    }
}

#[cold]
fn unequal(input: usize, result: usize) -> Error {
    error!(Count, "a reduction of {input} bytes needs as many for its result, not {result}")
}
