//! Gathers.

use shrimpi_core::collective::{Allgather, Gather};

pub use super::*;

#[inline(always)]
fn gather(send: Items, all: impl Many, rooted: Rooted) -> Result<Gather> {
    guarded(
        rooted.is_root && all.seem_to_hold(send.0, rooted.comm),
        Remedy::SendInPlace,
        rooted.comm,
        #[inline(always)]
        move || Ok(Gather { send: rooted.own(send)?, receive: rooted.blocks(all)?, root: rooted.root }),
    )
}

#[inline(always)]
fn allgather(send: Items, all: impl Many, comm: &Comm) -> Result<Allgather> {
    guarded(
        all.seem_to_hold(send.0, comm),
        Remedy::SendInPlace,
        comm,
        #[inline(always)]
        move || Ok(Allgather { send: send.optional()?, receive: all.blocks(comm.peers().size())? }),
    )
}

/// Collects a block from every rank at the root.
#[inline(always)]
pub fn MPI_Gather(send: Items, recv: Items, root: c_int, comm: MPI_Comm) -> Result<impl Collective> {
    gather(send, recv, Rooted::new(root, comm)?)
}

/// Collects blocks of different lengths at the root.
#[inline(always)]
pub fn MPI_Gatherv<C: Count>(
    send: Items,
    all: Varying<C>,
    root: c_int,
    comm: MPI_Comm,
) -> Result<impl Collective> {
    gather(send, all, Rooted::new(root, comm)?)
}

/// Collects a block from every rank at every rank.
#[inline(always)]
pub fn MPI_Allgather(send: Items, recv: Items, comm: MPI_Comm) -> Result<impl Collective> {
    allgather(send, recv, &comm.get()?.core)
}

/// Collects blocks of different lengths at every rank.
#[inline(always)]
pub fn MPI_Allgatherv<C: Count>(send: Items, all: Varying<C>, comm: MPI_Comm) -> Result<impl Collective> {
    allgather(send, all, &comm.get()?.core)
}
