//! What the boards ask of a host: a real one, or one that a test describes.

use bytemuck::{Pod, Zeroable};
pub use shrimpi_core::transport::remote::Plot;

/// Where a rank runs. Ranks with the same number in a field share that part of the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct Site {
    /// Its socket.
    pub socket: u32,
    /// Its NUMA node.
    pub node: u32,
    /// Its last-level cache.
    pub cache: u32,
}

impl Site {
    /// In a field, for a rank that is not bound to one such part.
    pub const ANYWHERE: u32 = u32::MAX;
}

/// A host. Ranks are those of the job.
///
/// # Safety
/// The plots that [`map`](Self::map) gives for one key are the same memory, of the length that was
/// reserved. It is aligned to 128, zero at first, and used by nothing else.
pub unsafe trait Machine: Send + Sync + 'static {
    /// Its shared memory.
    type Plot: Plot + 'static;

    /// Where `rank`, which is the caller, runs.
    fn site(&self, rank: usize) -> Site;

    /// The key of `len` new bytes, which take memory only where they are touched.
    fn reserve(&self, len: usize) -> Option<u64>;

    /// Those bytes, for `rank`, which is the caller.
    fn map(&self, rank: usize, key: u64, len: usize) -> Option<Self::Plot>;
}
