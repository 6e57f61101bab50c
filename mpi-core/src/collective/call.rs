//! What all collective calls have in common, and the three ways to make one.

use std::borrow::Borrow;
use std::pin::Pin;
use std::sync::Arc;

use super::{Blocks, Kind, Pair, Team, verify};
use crate::comm::{Exchange, Ticket};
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

/// The rank that a collective starts from or ends at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// This member; on an intercommunicator, of the remote group.
    Rank(usize),
    /// This process, on an intercommunicator (`MPI_ROOT`).
    Here,
    /// Another of the local group, on an intercommunicator (`MPI_PROC_NULL`).
    Elsewhere,
}

impl From<usize> for Root {
    #[inline]
    fn from(rank: usize) -> Self {
        Self::Rank(rank)
    }
}

impl Root {
    /// Whether this process is the root.
    #[doc(hidden)]
    #[inline(always)]
    pub fn is_here(self, comm: &Comm) -> bool {
        if comm.is_inter() { self == Self::Here } else { self == Self::Rank(comm.rank()) }
    }

    /// Fails unless it names a root of `comm`.
    #[doc(hidden)]
    #[inline(always)]
    pub fn check(self, comm: &Comm) -> Result<()> {
        match self {
            Self::Rank(rank) if rank < comm.peers().size() => Ok(()),
            Self::Here | Self::Elsewhere if comm.is_inter() => Ok(()),
            _ => Err(self.refusal(comm)),
        }
    }

    /// Likewise, and unless the root has a block for each rank.
    #[inline(always)]
    pub(super) fn check_blocks(self, blocks: &Blocks, comm: &Comm) -> Result<()> {
        if self.is_here(comm) { blocks.check(comm.peers().size()) } else { self.check(comm) }
    }

    #[cold]
    fn refusal(self, comm: &Comm) -> Error {
        match self {
            Self::Rank(rank) => {
                error!(Root, "the root {} is not between 0 and {}", rank as isize, comm.peers().size() - 1)
            }
            _ => error!(Root, "MPI_ROOT and MPI_PROC_NULL are roots only on an intercommunicator"),
        }
    }

    /// The root of a checked call within one group.
    #[inline(always)]
    pub(super) fn rank(self) -> usize {
        match self {
            Self::Rank(rank) => rank,
            _ => unreachable!("only an intercommunicator has such a root"),
        }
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

impl Exchange<'_> {
    #[inline(never)]
    fn run<C: Collective>(&self, call: &C) {
        self.comm().runtime().block_on(self.step(call));
    }

    /// Does `call` as one step of this exchange. Its arguments must pass [`Collective::check`].
    #[inline(always)]
    pub async fn step<C: Collective>(&self, call: &C) {
        let team = Team::local(self);
        match unusual(call, team) {
            None => call.within(team).await,
            Some(work) => work.await,
        }
    }
}

/// The work of a call that is not for the built-in algorithms of one group.
#[inline(always)]
fn unusual<'a, C: Collective>(call: &'a C, team: Team<'a>) -> Option<Work<'a>> {
    if team.comm().is_inter() | team.runtime().is_checked() {
        return Some(rare(call, team));
    }
    Some(team.runtime().algorithms().custom::<C>()?.run(team, call))
}

/// The work of a call on an intercommunicator, or in a checked job.
#[inline(never)]
fn rare<'a, C: Collective>(call: &'a C, team: Team<'a>) -> Work<'a> {
    Box::pin(async move {
        if team.runtime().is_checked() {
            verify::run(team, C::KIND, call).await;
        }
        match team.runtime().algorithms().custom::<C>() {
            _ if team.comm().is_inter() => call.between(team, team.remote()).await,
            Some(custom) => custom.run(team, call).await,
            None => call.within(team).await,
        }
    })
}

impl Comm {
    /// Makes a collective call, and returns when this rank's part in it is over.
    #[inline(always)]
    pub fn run<C: Collective>(&self, call: &C) -> Result<()> {
        call.check(self)?;
        let exchange = Exchange::blocking(self);
        if !Pair::new(&exchange, C::KIND).is_some_and(|pair| call.in_pair(pair)) {
            exchange.run(call);
        }
        exchange.finish()
    }

    /// Starts a collective call.
    #[inline]
    pub fn start<C: Collective>(&self, call: C) -> Result<Request> {
        call.check(self)?;
        let ticket = self.ticket();
        let started =
            Pair::new(&Exchange::new(self, ticket), C::KIND).and_then(|pair| call.start_in_pair(pair));
        Ok(started
            .map_or_else(|| self.spawn::<C>(ticket, call), |request| self.runtime().lock().leave(request)))
    }

    /// Prepares a collective call that can be started many times. All ranks prepare it in the same
    /// order among their collectives, and may start it in any.
    pub fn persistent<C: Collective>(&self, call: C) -> Result<Persistent> {
        call.check(self)?;
        let (comm, ticket, call) = (self.clone(), self.ticket(), Arc::new(call));
        Ok(Persistent(Box::new(move || comm.spawn::<C>(ticket, call.clone()))))
    }

    #[inline]
    fn spawn<C: Collective>(&self, ticket: Ticket, call: impl Borrow<C> + Send + Sync + 'static) -> Request {
        let comm = self.clone();
        self.runtime().spawn(false, async move {
            let exchange = Exchange::new(&comm, ticket);
            exchange.step(call.borrow()).await;
            exchange.finish().into()
        })
    }
}

/// A collective call that is ready to start.
pub struct Persistent(Box<dyn Fn() -> Request + Send + Sync>);

impl Persistent {
    /// Starts it. The request of the start before must be complete.
    pub fn start(&self) -> Request {
        (self.0)()
    }
}
