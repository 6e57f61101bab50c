//! Barrier, broadcast, scatters and all-to-all.

use shrimpi_core::collective::{Alltoall, Barrier, Bcast, Root, Scatter};

pub use super::*;

#[inline(always)]
fn scatter(all: impl Many, recv: Items, rooted: Rooted) -> Result<Scatter> {
    guarded(
        rooted.is_root && all.seem_to_hold(recv.0, rooted.comm),
        Remedy::ReceiveInPlace,
        rooted.comm,
        #[inline(always)]
        move || Ok(Scatter { send: rooted.blocks(all)?, receive: rooted.own(recv)?, root: rooted.root }),
    )
}

#[inline(always)]
fn alltoall<M: Many>(send: M, recv: M, comm: &Comm) -> Result<Alltoall> {
    let count = comm.peers().size();
    guarded(
        send.base().is_same(recv.base()),
        Remedy::SendInPlace,
        comm,
        #[inline(always)]
        move || {
            let send = if send.base().is_in_place() { None } else { Some(send.blocks(count)?) };
            Ok(Alltoall { send, receive: recv.blocks(count)? })
        },
    )
}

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
#[inline(always)]
pub fn MPI_Scatter(send: Items, recv: Items, root: c_int, comm: MPI_Comm) -> Result<impl Collective> {
    scatter(send, recv, Rooted::new(root, comm)?)
}

/// Gives the ranks blocks of different lengths.
#[inline(always)]
pub fn MPI_Scatterv<C: Count>(
    parts: Varying<C>,
    recv: Items,
    root: c_int,
    comm: MPI_Comm,
) -> Result<impl Collective> {
    scatter(parts, recv, Rooted::new(root, comm)?)
}

/// Sends a block from every rank to every rank.
#[inline(always)]
pub fn MPI_Alltoall(send: Items, recv: Items, comm: MPI_Comm) -> Result<impl Collective> {
    alltoall(send, recv, &comm.get()?.core)
}

/// Sends blocks of different lengths from every rank to every rank.
#[inline(always)]
pub fn MPI_Alltoallv<C: Count>(
    send: Varying<C>,
    recv: Varying<C>,
    comm: MPI_Comm,
) -> Result<impl Collective> {
    alltoall(send, recv, &comm.get()?.core)
}

/// Sends blocks of different datatypes from every rank to every rank.
#[inline(always)]
pub fn MPI_Alltoallw<C: Count>(
    send: Typed<C, Displacement<C>>,
    recv: Typed<C, Displacement<C>>,
    comm: MPI_Comm,
) -> Result<impl Collective> {
    alltoall(send, recv, &comm.get()?.core)
}
