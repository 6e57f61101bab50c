//! Tells peers that this rank has given them up for a [`Shortage`], or they might wait for ever.
//!
//! An apology is a call that says a greeting and hangs up. They go one at a time and without epoll,
//! so that the listener's spare descriptor is all that they need.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::io::Errno;

use crate::handshake::{Handshake, Identity, Nonce};
use crate::listener::Listener;
use crate::{Shortage, socket};

pub(crate) struct Apologies {
    /// How long a call may take.
    patience: Duration,
    /// Greetings, each with the address that it is good for.
    owed: VecDeque<(SocketAddr, Vec<u8>)>,
    /// The call for the first of them, and its deadline.
    call: Option<(OwnedFd, Duration)>,
    /// Connections that stay open until a deadline, so that the peer hears the cause first.
    links: Vec<(OwnedFd, Duration)>,
}

impl Apologies {
    pub fn new(patience: Duration) -> Self {
        Self { patience, owed: VecDeque::new(), call: None, links: Vec::new() }
    }

    /// Owes `peer` an apology at each of `addresses`. `link` is the connection that is given up.
    pub fn owe(
        &mut self,
        me: Identity,
        peer: usize,
        addresses: Vec<SocketAddr>,
        link: Option<OwnedFd>,
        now: Duration,
    ) {
        // No answer is read, so there is nothing for a nonce to keep fresh.
        let greeting = |address| Handshake::dial(me, peer, address, Nonce::default()).take_output();
        self.owed.extend(addresses.into_iter().map(|address| (address, greeting(address))));
        self.links.extend(link.map(|link| (link, now + self.patience)));
    }

    pub fn is_calling(&self) -> bool {
        self.call.is_some()
    }

    /// Makes the calls that can be made now.
    pub fn advance(&mut self, listener: &mut Listener, now: Duration) {
        self.links.extract_if(.., |(_, deadline)| *deadline < now).for_each(|(link, _)| socket::close(link));
        while let Some((address, greeting)) = self.owed.front() {
            let call = self.call.take().map_or_else(
                || {
                    listener.free_spare();
                    socket::connect(*address).map(|socket| (socket, now + self.patience))
                },
                Ok,
            );
            match call {
                Ok((socket, deadline))
                    if socket::send(&socket, greeting) == Err(Errno::AGAIN) && now < deadline =>
                {
                    self.call = Some((socket, deadline));
                    break;
                }
                Err(errno) if Shortage::of(errno).is_some() => break,
                _ => drop(self.owed.pop_front()),
            }
        }
        listener.restock();
    }
}
