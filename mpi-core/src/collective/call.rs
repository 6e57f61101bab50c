//! What all collective calls have in common.

use std::pin::Pin;

use super::{Arguments, Pair, Team};
use crate::{Comm, Request, Result, error};

/// An algorithm under way, on the heap. All but the quickest are kept there, so that the future of
/// a call stays small enough to make and move for nothing.
pub type Work<'a> = Pin<Box<dyn Future<Output = ()> + Send + 'a>>;

pub(super) fn on_heap<'a>(algorithm: impl Future<Output = ()> + Send + 'a) -> Work<'a> {
    Box::pin(algorithm)
}

/// How a collective call is done.
pub trait Collective: Arguments + Send + Sync + Sized + 'static {
    /// Refuses arguments that make no sense on the communicator, before anything is sent.
    fn check(&self, _: &Comm) -> Result<()> {
        Ok(())
    }

    /// Whether it has an operation of the user's. If not, neither doing it with the built-in
    /// algorithms nor dropping it runs any code of the application.
    fn calls_back(&self) -> bool {
        self.as_call().reducer().is_some_and(|it| it.as_builtin().is_none())
    }

    /// Does it among the members of one group, with the built-in algorithms.
    fn within(&self, team: Team<'_>) -> impl Future<Output = ()> + Send;

    /// Does it between the two groups of an intercommunicator, if the check allows one.
    fn between(&self, _local: Team<'_>, _remote: Team<'_>) -> impl Future<Output = ()> + Send {
        async { unreachable!("the check refuses an intercommunicator") }
    }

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

impl Team<'_> {
    /// Does `call` among the members, as a step of another collective.
    #[inline(always)]
    #[expect(clippy::manual_async_fn, reason = "`Send` cannot be inferred through a recursion")]
    pub(super) fn run(self, call: impl Collective) -> impl Future<Output = ()> + Send {
        async move { call.within(self).await }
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
