//! The buffers of each collective.

use std::any::Any;

use shrimpi_core::collective::*;
use shrimpi_core::{Buffer, Comm};

use super::note;

/// Says what `call` reads and writes on this rank.
#[cold]
#[inline(never)]
pub fn collective(call: &dyn Any, comm: &Comm) {
    let one = |buffer: &Buffer, is_write| drop(note(buffer.clone(), is_write));
    let many = |blocks: &Blocks, count: usize, is_write| match blocks.whole() {
        Some(whole) => one(whole, is_write),
        None => (0..count).for_each(|block| one(&blocks.get(block), is_write)),
    };
    let peers =
        |root: Option<Root>| if root.is_none_or(|root| root.is_here(comm)) { comm.peers().size() } else { 0 };
    let vectors = |send: &Option<Buffer>, receive: Option<&Buffer>| {
        send.iter().for_each(|it| one(it, false));
        receive.into_iter().for_each(|it| one(it, true));
    };
    if let Some(Bcast { buffer, root }) = call.downcast_ref() {
        (*root != Root::Elsewhere).then(|| one(buffer, !root.is_here(comm)));
    } else if let Some(Reduce { send, receive, root, .. }) = call.downcast_ref() {
        vectors(send, root.is_here(comm).then_some(receive));
    } else if let Some(Allreduce { send, receive, .. }) = call.downcast_ref() {
        vectors(send, Some(receive));
    } else if let Some(Scan { send, receive, exclusive, .. }) = call.downcast_ref() {
        vectors(send, (!exclusive || comm.rank() > 0).then_some(receive));
    } else if let Some(ReduceScatter { send, receive, .. }) = call.downcast_ref() {
        many(send, comm.size(), receive.is_none());
        vectors(&None, receive.as_ref());
    } else if let Some(Gather { send, receive, root }) = call.downcast_ref() {
        vectors(send, None);
        many(receive, peers(Some(*root)), true);
    } else if let Some(Scatter { send, receive, root }) = call.downcast_ref() {
        many(send, peers(Some(*root)), false);
        vectors(&None, receive.as_ref());
    } else if let Some(Allgather { send, receive }) = call.downcast_ref() {
        vectors(send, None);
        many(receive, peers(None), true);
    } else if let Some(Alltoall { send, receive }) = call.downcast_ref() {
        send.iter().for_each(|blocks| many(blocks, peers(None), false));
        many(receive, peers(None), true);
    } else if let Some((Neighbours { send, receive }, edges)) =
        call.downcast_ref().zip(comm.neighbours().ok())
    {
        // A block past the edge of a grid is left alone.
        edges.receives.iter().for_each(|&(block, _)| one(&receive.get(block), true));
        match send {
            Outgoing::Same(buffer) => one(buffer, false),
            Outgoing::Each(blocks) => {
                edges.sends.iter().for_each(|&(block, _)| one(&blocks.get(block), false))
            }
        }
    }
}
