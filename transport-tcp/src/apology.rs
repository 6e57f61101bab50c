//! Tells peers that this rank has given them up for a [`Shortage`], or they might wait for ever.
//!
//! An apology is a call that says a greeting and hangs up. They go one at a time and without epoll,
//! so that the listener's spare descriptor is all that they need.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::io::Errno;

use crate::listener::Listener;
use crate::{Shortage, socket};

#[derive(Default)]
pub(crate) struct Apologies {
    /// Greetings, each with the address that it is good for.
    pub owed: VecDeque<(SocketAddr, Vec<u8>)>,
    /// The call for the first of them, and its deadline.
    pub call: Option<(OwnedFd, Duration)>,
    /// Connections that stay open until a deadline, so that the peer hears the cause first.
    pub links: Vec<(OwnedFd, Duration)>,
}

impl Apologies {
    /// Makes the calls that can be made now. Each may take as long as `patience`.
    pub fn advance(&mut self, listener: &mut Listener, now: Duration, patience: Duration) {
        self.links.extract_if(.., |(_, deadline)| *deadline < now).for_each(|(link, _)| socket::close(link));
        while let Some((address, greeting)) = self.owed.front() {
            let call = self.call.take().map(Ok).unwrap_or_else(|| {
                listener.free_spare();
                socket::connect(*address).map(|socket| (socket, now + patience))
            });
            match call {
                Ok(call) if socket::send(&call.0, greeting) == Err(Errno::AGAIN) && now < call.1 => {
                    self.call = Some(call);
                    break;
                }
                Err(errno) if Shortage::of(errno).is_some() => break,
                _ => drop(self.owed.pop_front()),
            }
        }
        listener.restock();
    }
}
