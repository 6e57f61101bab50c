//! The agent's ends of its ranks' [desks](crate::meeting).

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixStream};

use rustix::event::Timespec;
use rustix::event::epoll::{self, EventData, EventFlags};

use crate::meeting::{Card, Desk, Request};
use crate::office::Office;

pub struct Desks {
    /// By local rank.
    open: HashMap<usize, Desk>,
    /// An epoll set of them.
    pub events: OwnedFd,
    /// The job's id, until this agent has claimed its place. `None` if there is no other agent.
    pub job: Option<u64>,
    claim: Option<UnixDatagram>,
}

impl Desks {
    pub fn new() -> io::Result<Self> {
        let events = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        Ok(Self { open: HashMap::new(), events, job: None, claim: None })
    }

    /// Makes a desk for a rank, in place of its last, and returns the rank's end.
    pub fn open(&mut self, local: usize) -> io::Result<OwnedFd> {
        self.close(local);
        let (ours, theirs) = UnixStream::pair()?;
        let flags = EventFlags::IN | EventFlags::OUT | EventFlags::ET;
        epoll::add(&self.events, &ours, EventData::new_u64(local as u64), flags)?;
        self.open.insert(local, Desk::new(ours.into()));
        Ok(theirs.into())
    }

    /// Passes to `office` what some ranks have said.
    pub fn serve(&mut self, office: &mut Office) {
        let mut events = [MaybeUninit::uninit(); 64];
        let Ok((events, _)) = epoll::wait(&self.events, &mut events, Some(&Timespec::default())) else {
            return;
        };
        for event in events {
            let local = { event.data }.u64() as usize;
            // No other event tells of an end that came with the last requests.
            while let Some(requests) = self.receive(local) {
                for request in requests {
                    if let Request::Attend { card, .. } = &request {
                        office.is_alias |= self.is_taken(card);
                    }
                    office.serve(local, request);
                }
            }
        }
    }

    /// Sends the replies of `office`.
    pub fn reply(&mut self, office: &mut Office) {
        for (local, reply) in office.replies.drain(..) {
            self.open.get_mut(&local).into_iter().for_each(|desk| desk.send(&reply));
        }
    }

    fn receive(&mut self, local: usize) -> Option<Vec<Request>> {
        let requests = self.open.get_mut(&local)?.receive().inspect_err(|_| self.close(local));
        requests.ok().filter(|requests| !requests.is_empty())
    }

    fn close(&mut self, local: usize) {
        // Closing is not enough while a rank that is being started holds a copy.
        self.open.remove(&local).inspect(|desk| _ = epoll::delete(&self.events, desk));
    }

    /// One host may be listed under two names. Its agents then race for an abstract socket name, which
    /// takes no traffic and leaves nothing behind.
    fn is_taken(&mut self, card: &Card) -> bool {
        let Some(job) = self.job.take() else { return false };
        let mut hasher = DefaultHasher::new();
        (job, &card.kernel, &card.place).hash(&mut hasher);
        let name = SocketAddr::from_abstract_name(format!("shrimpi-place-{:x}", hasher.finish()));
        let claim = name.and_then(|name| UnixDatagram::bind_addr(&name));
        let is_taken = claim.as_ref().is_err_and(|error| error.kind() == ErrorKind::AddrInUse);
        self.claim = claim.ok();
        is_taken
    }
}
