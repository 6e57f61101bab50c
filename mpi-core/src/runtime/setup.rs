//! What a rank is made from.

use std::sync::Arc;

use crate::algorithms::Algorithms;
use crate::observer::Observer;
use crate::transport::Transport;

/// What a rank needs to know to start.
#[derive(Default)]
#[non_exhaustive]
pub struct Setup {
    /// This rank.
    pub rank: usize,
    /// Fastest first.
    pub transports: Vec<Box<dyn Transport>>,
    /// For each rank of the job, the index of the transport that reaches it. This rank's is ignored.
    /// If it is empty the first reaches all, an unused peer takes no memory, and no guest may join.
    pub routes: Vec<usize>,
    /// For each rank of the job, the number of its host. Hosts are numbered from 0 without gaps.
    pub hosts: Arc<[u32]>,
    /// Whether some host has more ranks than CPUs. The same on every rank.
    pub crowded: bool,
    /// The memory that messages may take before their receives are posted. The same on every rank.
    /// With 0, every send waits for its receive.
    pub early_bytes: usize,
    /// The collectives' algorithms, where they are not the default ones. The same on every rank.
    pub algorithms: Algorithms,
    /// Called instead of spinning or sleeping whenever nothing moves. It is told whether the caller
    /// waits, or only tests.
    pub idle_hook: Option<Box<dyn Fn(bool) + Send + Sync>>,
    /// Called when the first peer is lost, before any operation fails by it.
    pub loss_hook: Option<Box<dyn FnOnce() + Send + Sync>>,
    /// Told of long waits, and of what the next two ask for, which need it.
    pub observer: Option<Arc<dyn Observer>>,
    /// Whether to buffer no send, and to compare the ranks' arguments. The same on every rank.
    pub checks: bool,
    /// Whether to tell of every call and message.
    pub traces: bool,
}

impl Setup {
    /// Rank `rank` of `size` on one host, all reached by the first transport.
    pub fn new(rank: usize, size: usize, transports: Vec<Box<dyn Transport>>) -> Self {
        let (routes, hosts) = (vec![0; size], vec![0; size].into());
        Self { rank, transports, routes, hosts, early_bytes: 16 << 20, ..Self::default() }
    }
}
