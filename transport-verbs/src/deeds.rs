//! The one-sided operations of one link: how they are cut into requests, and when they have ended.
//!
//! A WRITE's completion does not put its bytes in the peer's memory: on iWARP they have only left, and
//! elsewhere they may still be crossing the peer's bus. But a READ or an atomic is answered only after
//! the writes before it. So deeds are posted in order, each *answer* ends all that were posted by then,
//! and writes that no answer follows get a trailing read.
//!
//! The fetches of offered messages are reads too. A link keeps them in a second [`Deeds`].

use std::collections::VecDeque;
use std::ops::Range;
use std::ptr::{copy_nonoverlapping, with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::Arc;

use crate::adapter::PACKET;
use crate::sys::{Operation, Region, Span, Verb};
use crate::wire::Place;

/// A deed as the link needs it.
pub struct Order {
    pub verb: Verb,
    /// The caller's memory, or what is left of it to post.
    pub bytes: Range<usize>,
    pub place: Place,
    /// Without a registration, the bytes go inline or through bounce buffers.
    pub region: Option<Arc<Region>>,
}

/// What a posted request holds.
#[derive(derive_more::Display)]
#[display(
"{verb} of {} bytes", bytes.len())]
pub struct Piece {
    verb: Verb,
    pub bytes: Range<usize>,
    pub bounce: Option<Span>,
    /// If it has an answer: how many deeds end with that.
    pub ends: Option<u64>,
    _region: Option<Arc<Region>>,
}

/// What a link allows its deeds, and as much again its fetches.
#[derive(Clone, Copy, Default)]
pub struct Share {
    /// Places in the send queue.
    pub requests: usize,
    /// Reads and atomics under way.
    pub answers: usize,
    pub max_inline: usize,
    pub max_len: usize,
}

#[derive(Default)]
pub struct Deeds {
    pub share: Share,
    /// How many have ended.
    pub ended: u64,
    /// How many have been posted whole.
    posted: u64,
    waiting: VecDeque<Order>,
    requests: usize,
    answers: usize,
    /// Whether the last request was a write.
    is_open: bool,
}

impl Deeds {
    /// Gives the value that `ended` reaches with `order`.
    pub fn push(&mut self, order: Order) -> u64 {
        self.waiting.push_back(order);
        self.posted + self.waiting.len() as u64
    }

    /// Whether some request is still to be posted.
    pub fn is_busy(&self) -> bool {
        self.is_open || !self.waiting.is_empty()
    }

    /// The next request, if the share and the free `bounces` allow it. It must be posted at once.
    pub fn next(&mut self, bounces: &mut Vec<Span>) -> Option<(Operation, Piece)> {
        let Order { verb, bytes, place, region } = self.waiting.front_mut()?;
        let (verb, is_write) = (*verb, *verb == Verb::Write);
        if self.requests >= self.share.requests || !is_write && self.answers >= self.share.answers {
            return None;
        }
        let len = bytes.len().min(if region.is_some() { self.share.max_len } else { PACKET });
        let own = Span { address: bytes.start, len: len as u32, key: 0 };
        let (span, is_inline, bounce) = match region {
            Some(region) => (Span { key: region.local_key, ..own }, false, None),
            None if is_write && len <= self.share.max_inline => (own, true, None),
            None => {
                let bounce = bounces.pop()?;
                if is_write {
                    // SAFETY: the caller lends these bytes until the deed ends, and the buffer was free.
                    unsafe { copy(own.address, bounce.address, len) };
                }
                (Span { len: own.len, ..bounce }, false, Some(bounce))
            }
        };
        let operation = Operation { span, remote: Some((verb, *place)), is_inline };
        let _region = region.clone();
        bytes.start += len;
        place.address = place.address.wrapping_add(len as u64);
        if bytes.start == bytes.end {
            self.waiting.pop_front();
            self.posted += 1;
        }
        let (bytes, ends) = (own.address..own.address + len, self.count(is_write));
        Some((operation, Piece { verb, bytes, bounce, ends, _region }))
    }

    /// What the trailing read holds, if one is due. While an answer is awaited, writes gather.
    pub fn trailer(&mut self) -> Option<Piece> {
        let ends = (self.is_open && self.answers == 0).then(|| self.count(false))?;
        Some(Piece { verb: Verb::Read, bytes: 0..1, bounce: None, ends, _region: None })
    }

    fn count(&mut self, is_write: bool) -> Option<u64> {
        self.requests += 1;
        self.answers += usize::from(!is_write);
        self.is_open = is_write;
        (!is_write).then_some(self.posted)
    }

    /// The request that held `piece` has succeeded.
    pub fn retire(&mut self, piece: Piece, bounces: &mut Vec<Span>) {
        self.requests -= 1;
        if let Some(ends) = piece.ends {
            if let Some(bounce) = piece.bounce {
                // SAFETY: the device is done with the buffer, and the caller's bytes are lent until `ends`.
                unsafe { copy(bounce.address, piece.bytes.start, piece.bytes.len()) };
            }
            (self.answers, self.ended) = (self.answers - 1, ends);
        }
        bounces.extend(piece.bounce);
    }
}

/// # Safety
/// Both addresses are exposed and valid for `len` bytes, and one is that of a bounce buffer.
unsafe fn copy(from: usize, to: usize, len: usize) {
    // SAFETY: the caller's promise; no deed's memory overlaps a bounce buffer.
    unsafe { copy_nonoverlapping::<u8>(with_exposed_provenance(from), with_exposed_provenance_mut(to), len) };
}
