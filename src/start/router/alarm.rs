//! One descriptor to sleep on, for several transports.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};

use rustix::event::epoll;
use shrimpi_core::transport::{Job, Wake};
use shrimpi_core::{Result, above_streams, error};

pub struct Alarm {
    epoll: OwnedFd,
    /// The descriptors in `epoll`. Each stays open as long as its transport.
    members: Vec<RawFd>,
}

impl Alarm {
    pub fn new(job: &Job) -> Result<Self> {
        let epoll = above_streams(|| epoll::create(epoll::CreateFlags::CLOEXEC)).map_err(|cause| {
            error!(
                Other,
                "{} cannot make an epoll descriptor: {cause}; check `ulimit -n`",
                job.describe(job.rank)
            )
        })?;
        Ok(Self { epoll, members: Vec::new() })
    }

    /// The answer that stands for all of `wakes`.
    pub fn join(&mut self, wakes: [Wake; 2]) -> Wake {
        if wakes.contains(&Wake::Now) {
            return Wake::Now;
        }
        let is_watched = |wake| matches!(wake, Wake::Readable(fd) if self.include(fd));
        if wakes.into_iter().all(is_watched) { Wake::Readable(self.epoll.as_raw_fd()) } else { Wake::Unknown }
    }

    fn include(&mut self, number: RawFd) -> bool {
        // SAFETY: a transport keeps its descriptor open while it is armed.
        let fd = unsafe { BorrowedFd::borrow_raw(number) };
        let add = || epoll::add(&self.epoll, fd, epoll::EventData::new_u64(0), epoll::EventFlags::IN);
        if !self.members.contains(&number) && add().is_ok() {
            self.members.push(number);
        }
        self.members.contains(&number)
    }
}
