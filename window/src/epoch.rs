//! Which calls a window allows at one rank now (MPI 4.1 §12.5).

use bytemuck::CheckedBitPattern;
use shrimpi_core::{Error, Result, error};
use smallvec::SmallVec;

use crate::control::LockKind;

/// Some members of a window.
pub type Ranks = SmallVec<[usize; 4]>;

/// The access epoch.
#[derive(Clone, Default, PartialEq, Eq)]
pub enum Epoch {
    #[default]
    None,
    /// After a fence. Until it `is_used`, that may have been the last, and any other epoch may begin.
    Fenced {
        is_used: bool,
    },
    /// Towards these members.
    Started(Ranks),
    /// So many members are locked, or about to be.
    Locked(usize),
    LockedAll,
}

/// How far accesses are to be completed, in rising order of those that a checked job then takes for ended.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, CheckedBitPattern)]
#[repr(u64)]
pub enum Depth {
    /// They have had their effect, and the target's own call ends them.
    Fenced,
    /// Their buffers are free. Puts may still be on their way.
    Local,
    /// They have had their effect.
    Remote,
}

/// What this rank may do to one member, outside a fence epoch.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Right {
    #[default]
    None,
    /// A thread waits for its lock.
    Pending,
    /// Access, by its post or by the program's word that no lock is needed.
    Granted,
    Locked(LockKind),
}

impl Right {
    #[inline(always)]
    pub fn is_open(self) -> bool {
        matches!(self, Self::Granted | Self::Locked(_))
    }
}

impl Epoch {
    /// Fails if an epoch is open.
    #[inline]
    pub fn require_none(&self) -> Result<()> {
        let ending = match self {
            Self::None | Self::Fenced { is_used: false } => return Ok(()),
            Self::Fenced { is_used: true } => "MPI_Win_fence",
            Self::Started(_) => "MPI_Win_complete",
            Self::Locked(_) => "MPI_Win_unlock",
            Self::LockedAll => "MPI_Win_unlock_all",
        };
        Err(error!(RmaSync, "an access epoch is still open on the window; end it with {ending} first"))
    }

    /// Whether it is a fence's, which an access then uses.
    #[inline(always)]
    pub fn use_fence(&mut self) -> bool {
        let Self::Fenced { is_used } = self else { return false };
        *is_used = true;
        true
    }

    /// Why the member `rank` cannot be accessed.
    #[cold]
    pub fn refusal(&self, rank: usize) -> Error {
        let why = match self {
            Self::Started(_) => "it is not in the group of MPI_Win_start",
            Self::Locked(_) | Self::LockedAll => "it is not locked",
            _ => "no epoch is open; call MPI_Win_fence, MPI_Win_start or MPI_Win_lock first",
        };
        error!(RmaSync, "rank {rank} of the window cannot be accessed: {why}")
    }
}
