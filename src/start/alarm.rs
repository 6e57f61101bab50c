//! One descriptor to sleep on, for several transports.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};

use rustix::event::epoll;
use rustix::io::Errno;
use shrimpi_core::above_streams;
use shrimpi_core::transport::Wake;

pub struct Alarm {
    epoll: OwnedFd,
    /// Those that need not be added again. One that is closed leaves `epoll`, and must be taken out here.
    pub members: Vec<RawFd>,
}

impl Alarm {
    pub fn new() -> io::Result<Self> {
        Ok(Self { epoll: above_streams(|| epoll::create(epoll::CreateFlags::CLOEXEC))?, members: Vec::new() })
    }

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
