//! The buffers that each collective uses on a rank.

use std::any::Any;

use shrimpi_core::collective::*;
use shrimpi_core::{Buffer, Comm};

/// Visits each buffer or block of `call`, with whether it is written.
#[cold]
#[inline(never)]
pub fn visit(call: &dyn Any, comm: &Comm, visit: &mut dyn FnMut(Buffer, bool)) {
    let first = |count, blocks: &Blocks| Vec::from_iter((0..count).map(|index| blocks.get(index)));
    let peers = |blocks| first(comm.peers().size(), blocks);
    let at = |root: &Root, blocks| if root.is_here(comm) { peers(blocks) } else { Vec::new() };
    let own = |buffer: &Option<Buffer>| Vec::from_iter(buffer.clone());
    let only = |is_used: bool, buffer: &Buffer| Vec::from_iter(is_used.then(|| buffer.clone()));
    let (read, written) = if let Some(Bcast { buffer, root }) = call.downcast_ref() {
        (only(root.is_here(comm), buffer), only(!root.is_here(comm) && *root != Root::Elsewhere, buffer))
    } else if let Some(Reduce { send, receive, root, .. }) = call.downcast_ref() {
        (own(send), only(root.is_here(comm), receive))
    } else if let Some(Allreduce { send, receive, .. }) = call.downcast_ref() {
        (own(send), only(true, receive))
    } else if let Some(Scan { send, receive, exclusive, .. }) = call.downcast_ref() {
        (own(send), only(!exclusive || comm.rank() > 0, receive))
    } else if let Some(ReduceScatter { send, receive, .. }) = call.downcast_ref() {
        let vector = first(comm.size(), send);
        if receive.is_some() { (vector, own(receive)) } else { (Vec::new(), vector) }
    } else if let Some(Gather { send, receive, root }) = call.downcast_ref() {
        (own(send), at(root, receive))
    } else if let Some(Scatter { send, receive, root }) = call.downcast_ref() {
        (at(root, send), own(receive))
    } else if let Some(Allgather { send, receive }) = call.downcast_ref() {
        (own(send), peers(receive))
    } else if let Some(Alltoall { send, receive }) = call.downcast_ref() {
        (send.as_ref().map(peers).unwrap_or_default(), peers(receive))
    } else if let (Some(Neighbours { send, receive }), Ok(edges)) = (call.downcast_ref(), comm.neighbours()) {
        // A block past the edge of a grid is left alone.
        let along = |edges: &[(usize, usize)], all: &Blocks| edges.iter().map(|it| all.get(it.0)).collect();
        let sent = match send {
            Outgoing::Same(buffer) => only(!edges.sends.is_empty(), buffer),
            Outgoing::Each(blocks) => along(&edges.sends, blocks),
        };
        (sent, along(&edges.receives, receive))
    } else {
        return;
    };
    read.into_iter().for_each(|buffer| visit(buffer, false));
    written.into_iter().for_each(|buffer| visit(buffer, true));
}
