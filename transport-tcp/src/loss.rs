//! Why a peer is given up.

use rustix::io::Errno;

use crate::frame::LONGEST_PAYLOAD;
use crate::socket::explain;

/// Why there is no connection to a peer, or none any more.
#[derive(Debug, PartialEq, Eq, derive_more::Display)]
pub enum Loss {
    /// What became of each of its addresses.
    Unreachable(String),
    /// The stream has ended.
    #[display("the other end closed it. That rank has probably ended; see its output")]
    Closed,
    /// A system call has failed.
    #[display("{}. See whether that rank has ended, or its host is cut off", explain(*_0))]
    Failed(Errno),
    /// Its kernel has sent nothing for so many seconds.
    #[display("its host has been silent for {_0} s. Check that host and the network")]
    Silent(u64),
    /// A frame claimed this many bytes.
    #[display("it sent a frame of {_0} bytes, and the limit is {LONGEST_PAYLOAD}. The stream is corrupt")]
    Garbled(usize),
    /// This rank has run out of something, and must tell the peer.
    Short(Shortage),
    /// The peer has told of such a thing.
    #[display("that rank has reached a limit: {_0}")]
    PeerShort(Shortage),
}

impl From<Errno> for Loss {
    fn from(errno: Errno) -> Self {
        Shortage::of(errno).map_or(Self::Failed(errno), Self::Short)
    }
}

/// A limit that a rank has reached. Both ends of a connection name it: the numbers travel in greetings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Shortage {
    /// The process's descriptors.
    #[display("too many open files; raise `ulimit -n`")]
    Descriptors = 1,
    /// The host's open files.
    #[display("too many open files on the host; raise the sysctl fs.file-max")]
    Files,
    /// The process's or the kernel's memory.
    #[display("out of memory; raise `ulimit -v` or the job's memory limit")]
    Memory,
    /// The user's entries in epoll sets.
    #[display("too many epoll watches; raise the sysctl fs.epoll.max_user_watches")]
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
