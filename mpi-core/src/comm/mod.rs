//! Communicators: a group of ranks, and a context that keeps their messages apart from all others.

mod buffered;
mod exchange;
mod mixed;
mod neighbours;
mod p2p;
mod placement;
mod transfer;

use std::any::Any;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};

pub use buffered::SendBuffer;
pub use exchange::{Exchange, Pending, Ticket};
pub(crate) use exchange::{Partner, Stamp};
pub use neighbours::Neighbours;
pub(crate) use p2p::checked_tag;
pub(crate) use placement::{Placement, Reach};
pub use transfer::{Incoming, Mode, Outgoing, Pattern, Swap};

use crate::algorithms::Algorithms;
pub use crate::context::Context;
use crate::group::{Group, Likeness};
use crate::{Result, Runtime, ensure, error};

pub(crate) const MEMBER: &str = "this process is in the group";

/// A communicator. Clones are the same communicator.
#[derive(Clone)]
pub struct Comm(Arc<Inner>);

struct Inner {
    runtime: Arc<Runtime>,
    /// Changes only while a duplicate is being made, before anything may use it.
    context: AtomicU64,
    rank: usize,
    group: Group,
    /// Those whom its ranks name: `group`, or the remote group of an intercommunicator.
    peers: Group,
    is_inter: bool,
    /// Whether its members are of several jobs. They then share no settings: it has the default
    /// algorithms, and is never checked.
    is_mixed: bool,
    is_checked: bool,
    algorithms: Arc<Algorithms>,
    arrangement: OnceLock<Arc<Arrangement>>,
    /// How many collectives have begun: in order, and apart from that.
    sequence: [AtomicU32; 2],
    placement: OnceLock<Placement>,
    kept: OnceLock<Box<dyn Any + Send + Sync>>,
}

/// What an arranged communicator shares with its duplicates.
pub(crate) struct Arrangement<T: ?Sized = dyn Any + Send + Sync> {
    pub neighbours: Neighbours,
    /// Only its maker knows what it means.
    pub attachment: T,
}

impl Comm {
    /// What the members of `group`, and of any `remote` one, have agreed on. `None` if this process is
    /// not in `group`.
    pub fn assemble(
        runtime: &Arc<Runtime>,
        context: Context,
        group: Group,
        remote: Option<Group>,
    ) -> Option<Self> {
        let (rank, is_inter) = (group.rank_of(runtime.rank())?, remote.is_some());
        let peers = remote.unwrap_or_else(|| group.clone());
        let is_mixed = group.end().max(peers.end()) > runtime.size();
        let inner = Arc::new(Inner {
            runtime: runtime.clone(),
            context: context.0.into(),
            rank,
            group,
            peers,
            is_inter,
            is_mixed,
            is_checked: runtime.is_checked() && !is_mixed,
            algorithms: if is_mixed { Arc::default() } else { runtime.algorithms.clone() },
            arrangement: OnceLock::new(),
            sequence: Default::default(),
            placement: OnceLock::new(),
            kept: OnceLock::new(),
        });
        is_mixed.then(|| runtime.live_mixed().push(Arc::downgrade(&inner) as _));
        Some(Self(inner))
    }

    /// The same ranks and shape, under `context`.
    pub(crate) fn twin(&self, context: Context) -> Comm {
        let remote = self.is_inter().then(|| self.peers().clone());
        let twin = Self::assemble(self.runtime(), context, self.group().clone(), remote);
        twin.expect(MEMBER).arranged(self.0.arrangement.get().cloned())
    }

    pub(crate) fn arranged(self, arrangement: Option<Arc<Arrangement>>) -> Self {
        arrangement.map(|it| self.0.arrangement.set(it));
        self
    }

    /// The same ranks, for messages of the library's own that match no receive of the program's.
    pub fn aside_twin(&self) -> Comm {
        self.twin(Context(self.context().0 | Context::ASIDE))
    }

    /// All the job's ranks. Make it once for a runtime.
    pub fn world(runtime: &Arc<Runtime>) -> Self {
        Self::assemble(runtime, Context::WORLD, Group::first(runtime.size()), None).expect(MEMBER)
    }

    /// This rank alone. Make it once for a runtime.
    pub fn alone(runtime: &Arc<Runtime>) -> Self {
        Self::assemble(runtime, Context::ALONE, Group::of([runtime.rank()]), None).expect(MEMBER)
    }

    /// The runtime that carries its messages.
    #[inline(always)]
    pub fn runtime(&self) -> &Arc<Runtime> {
        &self.0.runtime
    }

    /// Its context.
    #[inline(always)]
    pub fn context(&self) -> Context {
        Context(self.0.context.load(Relaxed))
    }

    pub(crate) fn set_context(&self, context: Context) {
        self.0.context.store(context.0, Relaxed);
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

    /// The remote group of an intercommunicator.
    pub fn remote(&self) -> Result<&Group> {
        ensure!(self.is_inter(), Comm, "the call needs an intercommunicator");
        Ok(self.peers())
    }

    /// Whether it is an intercommunicator.
    #[inline(always)]
    pub fn is_inter(&self) -> bool {
        self.0.is_inter
    }

    /// Whether its calls are checked.
    #[inline(always)]
    pub fn is_checked(&self) -> bool {
        self.0.is_checked
    }

    /// The collectives' algorithms, where they are not the default ones.
    #[inline(always)]
    pub(crate) fn algorithms(&self) -> &Algorithms {
        &self.0.algorithms
    }

    /// Fails for an intercommunicator.
    #[inline]
    pub fn require_intra(&self) -> Result<()> {
        ensure!(!self.is_inter(), Comm, "the call is not defined on an intercommunicator");
        Ok(())
    }

    /// What [`Comm::create_arranged`] attached to it or to its original, if that is a `T`.
    #[inline]
    pub fn attachment<T: Any>(&self) -> Option<&T> {
        self.0.arrangement.get()?.attachment.downcast_ref()
    }

    /// This rank's neighbours, if it was made with any.
    #[inline]
    pub fn neighbours(&self) -> Result<&Neighbours> {
        Ok(&self
            .0
            .arrangement
            .get()
            .ok_or_else(|| error!(Topology, "the communicator has no topology"))?
            .neighbours)
    }

    /// Which members of the local group share a host.
    pub(crate) fn placement(&self) -> &Placement {
        self.0.placement.get_or_init(|| {
            Placement::of(self.group(), self.rank(), self.host_count(), |it| self.host_of(it))
        })
    }

    /// What the collectives in shared memory keep with it. That is always of one type.
    #[inline]
    pub fn kept<T: Any + Default + Send + Sync>(&self) -> &T {
        self.0.kept.get_or_init(|| Box::new(T::default())).downcast_ref().expect("one type is kept")
    }

    /// How alike the two are.
    pub fn compare(&self, other: &Self) -> Likeness {
        if Arc::ptr_eq(&self.0, &other.0) {
            return Likeness::Identical;
        }
        let least = self.group().compare(other.group()).max(self.peers().compare(other.peers()));
        least.max(Likeness::Congruent)
    }
}
