//! Gathers.

use shrimpi_core::collective::{Allgather, Gather};

pub use super::*;

/// Collects a block from every rank at the root.
#[doc(alias = "MPI_Gatherv")]
#[inline(always)]
pub fn MPI_Gather(send: Items, all: impl Many, root: c_int, comm: MPI_Comm) -> Result<impl Collective> {
    let rooted = Rooted::new(root, comm)?;
    guarded(
        rooted.is_root && all.seem_to_hold(send.0, rooted.comm),
        alias::SEND_IN_PLACE,
        rooted.comm,
        #[inline(always)]
        move || Ok(Gather { send: rooted.own(send)?, receive: rooted.blocks(all)?, root: rooted.root }),
    )
}

/// Collects a block from every rank at every rank.
#[doc(alias = "MPI_Allgatherv")]
#[inline(always)]
pub fn MPI_Allgather(send: Items, all: impl Many, comm: MPI_Comm) -> Result<impl Collective> {
    let comm = &comm.get()?.core;
    guarded(
        all.seem_to_hold(send.0, comm),
        alias::SEND_IN_PLACE,
        comm,
        #[inline(always)]
        move || Ok(Allgather { send: send.optional()?, receive: all.blocks(comm.peers().size())? }),
    )
}
