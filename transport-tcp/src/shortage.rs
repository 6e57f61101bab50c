//! What a rank may run out of. Both ends of a connection name it.

use std::fmt;

use rustix::io::Errno;

/// A limit that a rank has reached. The numbers travel in greetings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    /// The process's descriptors.
    Descriptors = 1,
    /// The host's open files.
    Files,
    /// The process's or the kernel's memory.
    Memory,
    /// The user's entries in epoll sets.
    Watches,
}

impl Shortage {
    pub(crate) fn of(errno: Errno) -> Option<Self> {
        match errno {
            Errno::MFILE => Some(Self::Descriptors),
            Errno::NFILE => Some(Self::Files),
            Errno::NOMEM | Errno::NOBUFS => Some(Self::Memory),
            Errno::NOSPC => Some(Self::Watches),
            _ => None,
        }
    }

    pub(crate) fn from_number(number: u8) -> Option<Self> {
        [Self::Descriptors, Self::Files, Self::Memory, Self::Watches]
            .into_iter()
            .find(|&it| it as u8 == number)
    }

    /// The same, said of the other end.
    pub(crate) fn of_peer(self) -> String {
        format!("that rank has reached a limit: {self}")
    }
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Descriptors => "too many open files; raise `ulimit -n`",
            Self::Files => "too many open files on the host; raise the sysctl fs.file-max",
            Self::Memory => "out of memory; raise `ulimit -v` or the job's memory limit",
            Self::Watches => "too many epoll watches; raise the sysctl fs.epoll.max_user_watches",
        })
    }
}
