//! One descriptor to sleep on, for the devices and the side channel together.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use rustix::event::epoll;
use shrimpi_core::transport::Wake;

use crate::adapter::Adapter;

pub struct Alarm {
    epoll: OwnedFd,
    /// The descriptors in `epoll`. Each stays open as long as the transport.
    members: Vec<RawFd>,
}

impl Alarm {
    pub fn new() -> io::Result<Self> {
        Ok(Self { epoll: epoll::create(epoll::CreateFlags::CLOEXEC)?, members: Vec::new() })
    }

    /// Arms the devices, given the answer of the side channel.
    pub fn arm(&mut self, side: Wake, adapters: &mut [Option<Adapter>]) -> Wake {
        self.try_arm(side, adapters).unwrap_or(Wake::Unknown)
    }

    fn try_arm(&mut self, side: Wake, adapters: &mut [Option<Adapter>]) -> io::Result<Wake> {
        match side {
            // SAFETY: the side channel keeps its descriptor open while it is armed.
            Wake::Readable(fd) => self.include(unsafe { BorrowedFd::borrow_raw(fd) })?,
            Wake::Never => {}
            other => return Ok(other),
        }
        for adapter in adapters.iter_mut().flatten() {
            self.include(adapter.queues.doorbell())?;
            adapter.queues.arm()?;
            // What completed before the line above rings no bell.
            adapter.queues.poll(&mut adapter.completions)?;
            if !adapter.completions.is_empty() {
                return Ok(Wake::Now);
            }
        }
        Ok(Wake::Readable(self.epoll.as_raw_fd()))
    }

    fn include(&mut self, fd: impl AsFd) -> io::Result<()> {
        let number = fd.as_fd().as_raw_fd();
        if !self.members.contains(&number) {
            epoll::add(&self.epoll, fd, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
            self.members.push(number);
        }
        Ok(())
    }
}
