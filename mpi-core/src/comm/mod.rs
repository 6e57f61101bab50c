//! Communicators: a group of ranks, and a context that keeps their messages apart from all others.

mod exchange;
mod p2p;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

pub use exchange::{Exchange, Pending, Ticket};

use crate::Runtime;
use crate::group::Group;

/// Tells one communicator's messages from another's. One member makes it up, from its own rank in
/// the job and a count, and tells the others; so there is nothing to agree on, and none runs out.
/// Communicators with no rank in common may share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context(pub u64);

impl Context {
    /// The context of `MPI_COMM_WORLD`.
    pub const WORLD: Self = Self(0);
    /// The context of `MPI_COMM_SELF`.
    pub const ALONE: Self = Self(2);
    /// Set in the envelopes of a communicator's collectives.
    pub const COLLECTIVE: u64 = 1;

    /// One that the job has never had.
    pub fn fresh(runtime: &Runtime) -> Self {
        Self((runtime.rank() as u64) << 40 | (runtime.count_context() + 2) << 1)
    }
}

/// A communicator. Clones are the same communicator.
#[derive(Clone)]
pub struct Comm(Arc<Inner>);

struct Inner {
    runtime: Arc<Runtime>,
    context: Context,
    rank: usize,
    group: Group,
    /// Those whom its ranks name: `group`, or the remote group of an intercommunicator.
    peers: Group,
    is_inter: bool,
    /// How many collectives have begun.
    sequence: AtomicU32,
}

impl Comm {
    /// The communicator in which this process is member `rank` of `group`. With a `remote` group,
    /// it is an intercommunicator.
    pub fn new(
        runtime: &Arc<Runtime>,
        context: Context,
        rank: usize,
        group: Group,
        remote: Option<Group>,
    ) -> Self {
        debug_assert_eq!(group.job_rank(rank), Some(runtime.rank()));
        let (is_inter, peers) = (remote.is_some(), remote.unwrap_or_else(|| group.clone()));
        let (runtime, sequence) = (runtime.clone(), AtomicU32::new(0));
        Self(Arc::new(Inner { runtime, context, rank, group, peers, is_inter, sequence }))
    }

    /// All the job's ranks. Make it once for a runtime.
    pub fn world(runtime: &Arc<Runtime>) -> Self {
        Self::new(runtime, Context::WORLD, runtime.rank(), Group::first(runtime.size()), None)
    }

    /// This rank alone. Make it once for a runtime.
    pub fn alone(runtime: &Arc<Runtime>) -> Self {
        Self::new(runtime, Context::ALONE, 0, Group::of([runtime.rank()]), None)
    }

    /// The runtime that carries its messages.
    #[inline(always)]
    pub fn runtime(&self) -> &Arc<Runtime> {
        &self.0.runtime
    }

    /// Its context.
    #[inline]
    pub fn context(&self) -> Context {
        self.0.context
    }

    /// This process's rank in the local group.
    #[inline(always)]
    pub fn rank(&self) -> usize {
        self.0.rank
    }

    /// The size of the local group.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.0.group.size()
    }

    /// The local group.
    #[inline]
    pub fn group(&self) -> &Group {
        &self.0.group
    }

    /// The group that sources and destinations are ranks of: the remote one, if there is one.
    #[inline(always)]
    pub fn peers(&self) -> &Group {
        &self.0.peers
    }

    /// Whether it is an intercommunicator.
    #[inline(always)]
    pub fn is_inter(&self) -> bool {
        self.0.is_inter
    }
}
