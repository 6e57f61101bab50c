//! Communicators, and how to make more.

use std::sync::Arc;

use shrimpi_core::{Call, Comm as Core, Error, Result, Runtime};
use shrimpi_topology::{Adjacency, Arrange, Link};

use crate::start::place::Trail;

/// A group of ranks, with a channel of their own. [`init`](crate::init) gives the first.
///
/// Clones are the same communicator, and any thread may use one. Ranks must make a communicator's
/// collective calls in the same order, so threads that call collectives each need a [`dup`](Self::dup).
#[derive(Clone, derive_more::Debug)]
#[debug("Comm {{ rank: {}, size: {} }}", core.rank(), core.size())]
pub struct Comm {
    pub(super) core: Core,
}

/// Ends the job, since a panic has left a call.
#[cold]
fn unwound(runtime: &Runtime) {
    // The simulator unwinds its ranks from inside their calls, and cuts them off first.
    if !super::init::is_in_simulator(runtime) {
        crate::abort(101);
    }
}

/// Gives the error's `Debug` form, which `main` and `unwrap` print, the program's line.
#[cold]
#[inline(never)]
pub(super) fn locate(error: Error) -> Error {
    error.with_remark(Arc::new(Trail::here()))
}

/// The core's communicator, for the C interface.
pub fn core_of(comm: &Comm) -> &Core {
    &comm.core
}

/// The other way.
pub fn from_core(core: Core) -> Comm {
    Comm { core }
}

impl Comm {
    /// Makes a call that may wait. A panic inside it, from a user's transport or reduction, would
    /// free buffers that are still in use, and leave peers waiting; so it ends the job.
    #[inline(always)]
    pub(super) fn guard<T>(&self, call: &'static Call, body: impl FnOnce(&Core) -> T) -> T {
        let _span = self.core.runtime().enter(call);

        let tripwire = scopeguard::guard(&**self.core.runtime(), unwound);
        let output = body(&self.core);
        std::mem::forget(tripwire);
        output
    }

    /// The same for one that can fail.
    #[inline(always)]
    pub(super) fn call<T>(&self, call: &'static Call, body: impl FnOnce(&Core) -> Result<T>) -> Result<T> {
        self.guard(call, |comm| body(comm).map_err(locate))
    }

    /// This process's rank, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.core.rank()
    }

    /// The number of ranks.
    #[inline]
    pub fn size(&self) -> usize {
        self.core.size()
    }

    /// What member `rank` of this communicator is called in `other`, if it is a member there.
    pub fn translate(&self, rank: usize, other: &Self) -> Option<usize> {
        other.core.group().rank_of(self.core.group().job_rank(rank)?)
    }

    /// The same ranks, with a channel of their own (`MPI_Comm_dup`). Collective.
    pub fn dup(&self) -> Result<Self> {
        self.call(&Call("MPI_Comm_dup"), |comm| comm.dup()).map(from_core)
    }

    /// The ranks that give the same `color`, ordered by `key` and then by their rank here
    /// (`MPI_Comm_split`). Collective.
    pub fn split(&self, color: u32, key: i64) -> Result<Self> {
        self.core.require_intra()?;
        self.call(&Call("MPI_Comm_split"), |comm| comm.split(Some(color.into()), key)).map(member)
    }

    /// The ranks on this host (`MPI_Comm_split_type`). Collective.
    pub fn split_by_host(&self) -> Result<Self> {
        self.core.require_intra()?;
        self.call(&Call("MPI_Comm_split_type"), |comm| comm.split(Some(comm.place()), 0)).map(member)
    }

    /// These `ranks`, in this order; the others get `None` (`MPI_Comm_create`). Collective.
    pub fn subset(&self, ranks: &[usize]) -> Result<Option<Self>> {
        let group = self.core.group().include(ranks.iter().copied())?;
        Ok(self.call(&Call("MPI_Comm_create"), |comm| comm.create(&group))?.map(from_core))
    }

    /// The same ranks, where this one's [neighbourhood collectives](Self::neighbor_alltoall) receive
    /// from `sources` and send to `destinations` (`MPI_Dist_graph_create_adjacent`). Collective.
    pub fn with_neighbors(&self, sources: &[usize], destinations: &[usize]) -> Result<Self> {
        let links = |ranks: &[usize]| ranks.iter().map(|&rank| Link { rank, weight: 0 }).collect();
        let edges = Adjacency { sources: links(sources), destinations: links(destinations), weighted: false };
        self.call(&Call("MPI_Dist_graph_create_adjacent"), |comm| comm.with_adjacency(edges)).map(from_core)
    }

    /// The intercommunicator between these ranks and another group, which makes the same call
    /// (`MPI_Intercomm_create`). `leader` is the rank in `parent` of the other group's rank 0. On the
    /// result, sources, destinations and roots are ranks of the other group.
    pub fn connect(&self, parent: &Self, leader: usize, tag: i32) -> Result<Self> {
        let connect = |comm: &Core| {
            comm.connect(0, Some((&parent.core, leader)), tag, |_swap| match super::init::process_of(self) {
                #[cfg(feature = "spawn")]
                Some(process) => crate::dynamic::port::introduce(process, comm, 0, _swap),
                _ => Err(shrimpi_core::error!(Comm, "the groups are of several jobs")),
            })
        };
        self.call(&Call("MPI_Intercomm_create"), connect).map(from_core)
    }

    /// The number of ranks in the other group, if this is an intercommunicator.
    pub fn remote_size(&self) -> Option<usize> {
        self.core.is_inter().then(|| self.core.peers().size())
    }

    /// Both groups of an intercommunicator as one; the group that says `last` comes second
    /// (`MPI_Intercomm_merge`). Collective.
    pub fn merge(&self, last: bool) -> Result<Self> {
        self.call(&Call("MPI_Intercomm_merge"), |comm| comm.merge(last)).map(from_core)
    }
}

/// The result of a split that every rank has joined.
pub(super) fn member(comm: Option<Core>) -> Comm {
    from_core(comm.expect("every rank has a place"))
}
