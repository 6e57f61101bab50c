//! One descriptor to sleep on, for all the devices.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};

use rustix::event::epoll;
use shrimpi_core::above_streams;
use shrimpi_core::transport::Wake;

use crate::adapter::Adapter;

pub struct Alarm {
    epoll: OwnedFd,
    /// The descriptors in `epoll`. Each stays open as long as the transport.
    members: Vec<RawFd>,
}

impl Alarm {
    pub fn new() -> io::Result<Self> {
        Ok(Self { epoll: above_streams(|| epoll::create(epoll::CreateFlags::CLOEXEC))?, members: Vec::new() })
    }

    pub fn arm(&mut self, adapters: &mut [Option<Adapter>]) -> Wake {
        self.try_arm(adapters).unwrap_or(Wake::Unknown)
    }

    fn try_arm(&mut self, adapters: &mut [Option<Adapter>]) -> io::Result<Wake> {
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
