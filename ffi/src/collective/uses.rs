//! The buffers that each collective uses on a rank.

use shrimpi_core::collective::*;
use shrimpi_core::{Buffer, Comm};

/// Visits each buffer or block of `call`, with whether it is written.
#[cold]
#[inline(never)]
pub fn visit(call: AnyCall<'_>, comm: &Comm, visit: &mut dyn FnMut(Buffer, bool)) {
    let first = |count, blocks: &Blocks| Vec::from_iter((0..count).map(|index| blocks.get(index)));
    let peers = |blocks| first(comm.peers().size(), blocks);

    let own = |buffer: &Option<Buffer>| Vec::from_iter(buffer.clone());
    let only = |is_used: bool, buffer: &Buffer| Vec::from_iter(is_used.then(|| buffer.clone()));
    let is_root = call.root().is_some_and(|root| root.is_here(comm));
    let at_root = |blocks| if is_root { peers(blocks) } else { Vec::new() };
    let (read, written) = match call {
        AnyCall::Barrier(_) => return,
        AnyCall::Bcast(it) if is_root => (only(true, &it.buffer), Vec::new()),
        AnyCall::Bcast(it) => (Vec::new(), only(it.root != Root::Elsewhere, &it.buffer)),
        AnyCall::Reduce(it) => (own(&it.send), only(is_root, &it.receive)),
        AnyCall::Allreduce(it) => (own(&it.send), only(true, &it.receive)),
        AnyCall::Scan(it) => (own(&it.send), only(!it.exclusive || comm.rank() > 0, &it.receive)),
        AnyCall::ReduceScatter(it) if it.receive.is_none() => (Vec::new(), first(comm.size(), &it.send)),
        AnyCall::ReduceScatter(it) => (first(comm.size(), &it.send), own(&it.receive)),
        AnyCall::Gather(it) => (own(&it.send), at_root(&it.receive)),
        AnyCall::Scatter(it) => (at_root(&it.send), own(&it.receive)),
        AnyCall::Allgather(it) => (own(&it.send), peers(&it.receive)),
        AnyCall::Alltoall(it) => (it.send.as_ref().map(peers).unwrap_or_default(), peers(&it.receive)),
        AnyCall::Neighbours(it) => {
            // A block past the edge of a grid is left alone.
            let Ok(edges) = comm.neighbours() else { return };
            let sent = edges.sends.iter().map(|edge| it.send.get(edge.0)).collect();
            (sent, edges.receives.iter().map(|edge| it.receive.get(edge.0)).collect())
        }
    };
    read.into_iter().for_each(|buffer| visit(buffer, false));
    written.into_iter().for_each(|buffer| visit(buffer, true));
}
