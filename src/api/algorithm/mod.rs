//! Collective algorithms of your own, for [`Builder::algorithm`](crate::Builder::algorithm) and
//! [`Simulator::algorithm`](crate::sim::Simulator::algorithm).
//!
//! An algorithm works in place on untyped [`Region`]s, so one version serves every type and
//! operation, blocking or not.
//!
//! ```
//! use shrimpi::algorithm::{Algorithm, Kind, Team};
//!
//! /// A broadcast in which each rank tells the next.
//! struct Chain;
//!
//! impl Algorithm for Chain {
//!     const KIND: Kind = Kind::Bcast;
//!
//!     async fn run(&self, team: &Team<'_>) {
//!         let (rank, size) = (team.rank(), team.size());
//!         if rank != team.root() {
//!             team.recv((rank + size - 1) % size, team.data()).await;
//!         }
//!         if (rank + 1) % size != team.root() {
//!             team.send((rank + 1) % size, team.data()).await;
//!         }
//!     }
//! }
//!
//! let outcome = shrimpi::sim::Simulator::new(50).algorithm(Chain).run(|world| {
//!     let mut value = world.rank();
//!     world.bcast(&mut value, 7).map(|()| value)
//! });
//! assert_eq!((outcome.rounds(), &outcome.results[0]), (49, &Ok(7)));
//! ```

mod adapter;
mod choice;
mod team;

pub(crate) use choice::{Own, choose};
pub use team::{Region, Subteam, Team, Transfer};

/// The collectives that can be given an algorithm, and what each leaves in [`Team::data`], [`Team::block`] and
/// [`Team::outgoing`]. A reduction's regions count items, and the others' bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// The data is empty.
    Barrier,
    /// The data is to become the root's.
    Bcast,
    /// The data is this rank's vector, and is to become all ranks' combined in rank order.
    Allreduce,
    /// The data is an equal block for each rank, of which only this rank's is filled.
    Allgather,
    /// The data is an equal block for each rank, each to be swapped with that rank.
    Alltoall,
    /// As [`Allreduce`](Self::Allreduce), but only the root's result counts.
    Reduce,
    /// Likewise, but the data has a block for each rank, and only that rank's result counts there.
    ReduceScatter,
    /// The data is this rank's vector, and is to become those up to and including it, combined.
    Scan,
    /// The same without its own. Rank 0's result does not count.
    Exscan,
    /// The root has a block for each rank, with its own filled. The others' data is theirs. `MPI_Gatherv` too.
    Gather,
    /// The root has an outgoing block for each rank, and has its own already. It is to be that rank's data. `MPI_Scatterv` too.
    Scatter,
    /// There is a block for each rank, of which only this rank's is filled.
    Allgatherv,
    /// There is an outgoing block for each rank, and a block for what that sends. `MPI_Alltoallw` too.
    Alltoallv,
    /// Every neighbourhood collective. [`Team::sends`] and [`Team::receives`] say which blocks go where.
    Neighbors,
}

/// What all ranks of a call know of it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Case {
    /// The number of ranks.
    pub size: usize,
    /// The bytes in [`Team::data`], for the kinds in which all ranks have as many.
    pub bytes: Option<usize>,
    /// Whether a reduction may take its operands in any order.
    pub is_commutative: bool,
}

/// A way to do one kind of collective. Calls on intercommunicators keep the built-in algorithms.
pub trait Algorithm: Send + Sync + 'static {
    /// The collective that it does.
    const KIND: Kind;

    /// What `SHRIMPI_ALGORITHMS` calls it, as in `bcast=chain`: by default its type's name. Case and underscores do not count.
    fn name(&self) -> String {
        let path = std::any::type_name::<Self>().split('<').next().unwrap_or_default();
        path.rsplit("::").next().unwrap_or_default().into()
    }

    /// Whether it does this call. The built-in algorithms do those that it declines.
    fn accepts(&self, _case: &Case) -> bool {
        true
    }

    /// Does this rank's part. It may await only the team's transfers, one at a time. It has no errors
    /// to handle: the first is kept for the caller, and makes the receivers of later sends fail too.
    fn run(&self, team: &Team<'_>) -> impl Future<Output = ()> + Send;
}
