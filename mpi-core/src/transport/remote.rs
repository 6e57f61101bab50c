//! Reaching a peer's memory while its CPU does something else.

use std::ops::Range;
use std::ptr::NonNull;

use super::view::View;

/// How peers find an exposed region. It means something only to the transport that made it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Key(pub [u64; 4]);

/// A region that is open to peers.
#[derive(Clone, Copy, Debug)]
pub struct Exposure {
    /// What they must be told.
    pub key: Key,
    /// Whether they may [`Add`](Deed::Add) and [`Swap`](Deed::Swap): those are then atomic with each
    /// other, and with the atomic instructions of this host's CPUs.
    pub has_atomics: bool,
}

/// What to do at a place in a peer's region. The pointers are to this rank's memory.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "a variant's comment covers its fields")]
pub enum Deed {
    /// Stores these bytes there.
    Write(NonNull<[u8]>),
    /// Fills these bytes from there.
    Read(NonNull<[u8]>),
    /// Adds to the aligned word there. What it was goes to `old`, which needs no alignment.
    Add { operand: u64, old: NonNull<[u8; 8]> },
    /// Replaces that word, if it is as `expected`. Likewise.
    Swap { expected: u64, new: u64, old: NonNull<[u8; 8]> },
}

/// Memory that ranks of a host share, in this process until it is dropped. It is zero at first.
pub trait Plot: Send + Sync {
    /// Its first byte, at the start of a page; of a huge one, if it is that long.
    fn start(&self) -> NonNull<u8>;

    /// Gives `range` its pages now, near this rank. Returns false if the system has none.
    fn commit(&self, range: Range<usize>) -> bool;

    /// Gives all its pages back to the system.
    fn discard(&self);

    /// A board is about to read or write `len` bytes at `offset`. A described machine counts these.
    #[inline(always)]
    fn touch(&self, _offset: usize, _len: usize, _is_write: bool) {}
}

/// The one-sided part of a transport. Whatever it declines is done with packets.
pub trait Remote {
    /// Opens `region`, which is not empty, to every peer of this transport, or declines.
    ///
    /// # Safety
    /// The region stays valid until it is concealed.
    unsafe fn expose(&mut self, region: NonNull<[u8]>) -> Option<Exposure>;

    /// Closes a region that this rank exposed.
    fn conceal(&mut self, _key: Key) {}

    /// The number of `len` new bytes, by which every peer of this transport can [`map`](Self::map) them.
    fn reserve(&mut self, _len: usize) -> Option<u64> {
        None
    }

    /// The `len` bytes that were reserved under `number`.
    fn map(&mut self, _number: u64, _len: usize) -> Option<Box<dyn Plot>> {
        None
    }

    /// Where loads and stores reach the `len` bytes that `peer` exposed, if they can. The address stays
    /// mapped for as long as the transport lasts.
    fn view(&mut self, _peer: usize, _key: Key, _len: usize) -> Option<View> {
        None
    }

    /// Whether packets are quicker than deeds for as long as the peer polls.
    fn is_last_resort(&self) -> bool {
        false
    }

    /// Starts `deed`, which is not empty, at `offset` in a region of `peer`, or declines. Gives the value
    /// that [`ended`](Self::ended) reaches with it. If it fails later, the peer is lost.
    ///
    /// # Safety
    /// The place is inside the region. The deed's memory is valid until it has ended, or the peer is lost.
    unsafe fn start(&mut self, peer: usize, key: Key, offset: usize, deed: Deed) -> Option<u64>;

    /// How far the deeds for `peer` have all ended: their effects are in memory, at both ends. Polls
    /// alone move it on, and wake a rank that sleeps. The peer takes no part.
    fn ended(&mut self, _peer: usize) -> u64 {
        0
    }
}
