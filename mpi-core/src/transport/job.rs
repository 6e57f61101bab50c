//! What a transport may know of the job that it serves.

use std::os::fd::RawFd;
use std::sync::Arc;

use crate::Result;

/// Looks up what other ranks published at the start. A look-up never waits, and works from any
/// thread, from when every rank has opened its transport until the rank ends.
/// A transport of your own finds every card here. The built-in ones first `request` a peer's.
pub trait Directory: Send + Sync {
    /// The address card that `peer` published for the transport called `transport`.
    fn card(&self, peer: usize, transport: &str) -> Result<Vec<u8>>;

    /// The name of `peer`'s host, for messages only: it need not resolve.
    fn host_name(&self, peer: usize) -> String;

    /// Whether `peer` shares this rank's host, and so its loopback interface.
    fn is_local(&self, peer: usize) -> bool;

    /// Whether the cards and the host name of `peer` are here. If not, they are sent for, once.
    fn request(&self, _peer: usize) -> bool {
        true
    }

    /// Takes in what was sent for and has come. Gives the descriptor that more makes readable, which
    /// is always the same one.
    fn collect(&self) -> Option<RawFd> {
        None
    }
}

/// This rank's place in the job.
#[derive(Clone)]
#[non_exhaustive]
pub struct Job {
    /// This rank.
    pub rank: usize,
    /// The number of ranks.
    pub size: usize,
    /// Random bytes that only the job's ranks know.
    pub secret: [u8; 32],
    /// The other ranks' addresses.
    pub directory: Arc<dyn Directory>,
}

impl Job {
    /// Rank `rank` of `size`.
    pub fn new(rank: usize, size: usize, secret: [u8; 32], directory: Arc<dyn Directory>) -> Self {
        Self { rank, size, secret, directory }
    }

    /// "rank 3 on node7", for messages.
    pub fn describe(&self, rank: usize) -> String {
        format!("rank {rank} on {}", self.directory.host_name(rank))
    }
}
