//! Why a peer is given up.

use rustix::io::Errno;

use crate::frame::LONGEST_PAYLOAD;
use crate::socket::explain;

/// Why there is no connection to a peer, or none any more.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Loss {
    /// What became of each of its addresses.
    #[error("{0}")]
    Unreachable(String),
    /// The stream has ended.
    #[error("the other end closed it. That rank has probably ended; see its output")]
    Closed,
    /// A system call has failed.
    #[error("{}. See whether that rank has ended, or its host is cut off", explain(*.0))]
    Failed(Errno),
    /// Its kernel has sent nothing for so many seconds.
    #[error("its host has been silent for {0} s. Check that host and the network")]
    Silent(u64),
    /// A frame claimed this many bytes.
    #[error("it sent a frame of {0} bytes, and the limit is {LONGEST_PAYLOAD}. The stream is corrupt")]
    Garbled(usize),
    /// This rank has run out of something, and must tell the peer.
    #[error("{0}")]
    Short(Shortage),
    /// The peer has told of such a thing.
    #[error("that rank has reached a limit: {0}")]
    PeerShort(Shortage),
}

impl From<Errno> for Loss {
    fn from(errno: Errno) -> Self {
        Shortage::of(errno).map_or(Self::Failed(errno), Self::Short)
    }
}

/// A limit that a rank has reached. Both ends of a connection name it: the numbers travel in greetings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Shortage {
    /// The process's descriptors.
    #[error("too many open files; raise `ulimit -n`")]
    Descriptors = 1,
    /// The host's open files.
    #[error("too many open files on the host; raise the sysctl fs.file-max")]
    Files,
    /// The process's or the kernel's memory.
    #[error("out of memory; raise `ulimit -v` or the job's memory limit")]
    Memory,
    /// The user's entries in epoll sets.
    #[error("too many epoll watches; raise the sysctl fs.epoll.max_user_watches")]
    Watches,
}

impl Shortage {
    pub(crate) const ALL: [Self; 4] = [Self::Descriptors, Self::Files, Self::Memory, Self::Watches];

    pub(crate) fn of(errno: Errno) -> Option<Self> {
        match errno {
            Errno::MFILE => Some(Self::Descriptors),
            Errno::NFILE => Some(Self::Files),
            Errno::NOMEM | Errno::NOBUFS => Some(Self::Memory),
            Errno::NOSPC => Some(Self::Watches),
            _ => None,
        }
    }
}
