//! Barrier, broadcast, scatters and all-to-all.

use shrimpi_core::collective::{Alltoall, Barrier, Bcast, Root, Scatter};

pub use super::*;

/// Waits until every rank has called it.
#[inline(always)]
pub fn MPI_Barrier(_comm: MPI_Comm) -> Result<impl Collective> {
    Ok(Barrier)
}

/// Copies the root's buffer to every rank.
#[inline(always)]
pub fn MPI_Bcast(received: Items, root: c_int, comm: MPI_Comm) -> Result<impl Collective> {
    let root = Rooted::new(root, comm)?.root;
    Ok(Bcast { buffer: if root == Root::Elsewhere { Buffer::empty() } else { received.buffer()? }, root })
}

/// Gives every rank a block of the root's.
#[doc(alias = "MPI_Scatterv")]
#[inline(always)]
pub fn MPI_Scatter(parts: impl Many, recv: Items, root: c_int, comm: MPI_Comm) -> Result<impl Collective> {
    let rooted = Rooted::new(root, comm)?;
    guarded(
        rooted.is_root && parts.seem_to_hold(recv.0, rooted.comm),
        alias::RECEIVE_IN_PLACE,
        rooted.comm,
        #[inline(always)]
        move || Ok(Scatter { send: rooted.blocks(parts)?, receive: rooted.own(recv)?, root: rooted.root }),
    )
}

/// Sends a block from every rank to every rank.
#[doc(alias("MPI_Alltoallv", "MPI_Alltoallw"))]
#[inline(always)]
pub fn MPI_Alltoall(send: impl Many, recv: impl Many, comm: MPI_Comm) -> Result<impl Collective> {
    let comm = &comm.get()?.core;
    let count = comm.peers().size();
    guarded(
        send.base().is_same(recv.base()),
        alias::SEND_IN_PLACE,
        comm,
        #[inline(always)]
        move || {
            let send = if send.base().is_in_place() { None } else { Some(send.blocks(count)?) };
            Ok(Alltoall { send, receive: recv.blocks(count)? })
        },
    )
}
