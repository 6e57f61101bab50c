//! The root of a collective.

use super::Blocks;
use crate::{Comm, Error, Result, error};

/// The rank that a collective starts from or ends at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// This member; on an intercommunicator, of the remote group.
    Rank(usize),
    /// This process, on an intercommunicator (`MPI_ROOT`).
    Here,
    /// Another of the local group, on an intercommunicator (`MPI_PROC_NULL`).
    Elsewhere,
}

impl From<usize> for Root {
    #[inline]
    fn from(rank: usize) -> Self {
        Self::Rank(rank)
    }
}

impl Root {
    /// Whether this process is the root.
    #[doc(hidden)]
    #[inline(always)]
    pub fn is_here(self, comm: &Comm) -> bool {
        if comm.is_inter() { self == Self::Here } else { self == Self::Rank(comm.rank()) }
    }

    /// Fails unless it names a root of `comm`.
    #[doc(hidden)]
    #[inline(always)]
    pub fn check(self, comm: &Comm) -> Result<()> {
        match self {
            Self::Rank(rank) if rank < comm.peers().size() => Ok(()),
            Self::Here | Self::Elsewhere if comm.is_inter() => Ok(()),
            _ => Err(self.refusal(comm)),
        }
    }

    /// Likewise, and unless the root has a block for each rank.
    #[inline(always)]
    pub(super) fn check_blocks(self, blocks: &Blocks, comm: &Comm) -> Result<()> {
        if self.is_here(comm) { blocks.check(comm.peers().size()) } else { self.check(comm) }
    }

    #[cold]
    fn refusal(self, comm: &Comm) -> Error {
        match self {
            Self::Rank(rank) => {
                error!(Root, "the root {} is not between 0 and {}", rank as isize, comm.peers().size() - 1)
            }
            _ => error!(Root, "MPI_ROOT and MPI_PROC_NULL are roots only on an intercommunicator"),
        }
    }

    /// The root of a checked call within one group.
    #[inline(always)]
    #[doc(hidden)]
    pub fn rank(self) -> usize {
        match self {
            Self::Rank(rank) => rank,
            _ => unreachable!("only an intercommunicator has such a root"),
        }
    }
}
