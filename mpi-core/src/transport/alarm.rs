//! One descriptor to sleep on, for several transports.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};

use rustix::event::epoll;
use rustix::io::Errno;

use super::Wake;
use crate::{Result, above_streams, error};

/// An epoll set.
pub struct Alarm {
    epoll: OwnedFd,
    /// Those that need not be added again. One that is closed leaves `epoll`, and must be taken out here.
    pub members: Vec<RawFd>,
}

impl Alarm {
    /// An empty one.
    pub fn new() -> Result<Self> {
        let epoll = above_streams(|| epoll::create(epoll::CreateFlags::CLOEXEC))
            .map_err(|cause| error!(Other, "cannot make an epoll descriptor: {cause}; check `ulimit -n`"))?;
        Ok(Self { epoll, members: Vec::new() })
    }

    /// What is readable while a member is.
    pub fn fd(&self) -> RawFd {
        self.epoll.as_raw_fd()
    }

    /// The answer that stands for all of `wakes`.
    pub fn join(&mut self, wakes: &[Wake]) -> Wake {
        if wakes.contains(&Wake::Now) {
            return Wake::Now;
        }
        let mut answer = Wake::Readable(self.fd());
        for &wake in wakes {
            match wake {
                Wake::Readable(fd) if self.watch(fd) => {}
                Wake::Shortly(fd) if self.watch(fd) => answer = Wake::Shortly(self.fd()),
                _ => return Wake::Unknown,
            }
        }
        answer
    }

    /// Returns whether it now watches the descriptor.
    pub fn watch(&mut self, number: RawFd) -> bool {
        // SAFETY: the transport that has just given it is borrowed, and keeps it open.
        let fd = unsafe { BorrowedFd::borrow_raw(number) };
        let add = || epoll::add(&self.epoll, fd, epoll::EventData::new_u64(0), epoll::EventFlags::IN);
        if !self.members.contains(&number) && matches!(add(), Ok(()) | Err(Errno::EXIST)) {
            self.members.push(number);
        }
        self.members.contains(&number)
    }
}
