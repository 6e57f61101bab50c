//! Knocks: connections whose only purpose is to make a peer's listener readable.
//!
//! A knock says one byte, and the peer resets it, so neither end is left in TIME_WAIT. It stays open
//! until then, and stands for those that follow: each would take a place in the queue of a listener
//! that nobody attends, until the peer's kernel stopped answering real callers.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::event::epoll::{self, EventData};
use rustix::io::Errno;

use crate::socket;

/// What a knock says. No greeting starts so.
pub(crate) const KNOCK: u8 = b'?';
/// Marks a knock's token in epoll. The other bits are the peer.
pub(crate) const TOKEN: u64 = 1 << 63;
/// How long a first knock stands. The peer may accept it just before its byte, and look no more.
const FIRST_WAIT: Duration = Duration::from_millis(25);
/// The longest that a knock stands which has reached no listener.
const UNHEARD_WAIT: Duration = Duration::from_secs(1);

/// The latest of a run of unanswered knocks.
#[derive(Default)]
struct Knock {
    socket: Option<OwnedFd>,
    has_spoken: bool,
    made: Duration,
    count: u32,
}

impl Knock {
    fn stands(&self, now: Duration) -> bool {
        let wait = FIRST_WAIT * 4u32.saturating_pow(self.count.saturating_sub(1));
        self.count > 0 && now - self.made < if self.has_spoken { wait } else { wait.min(UNHEARD_WAIT) }
    }

    fn close(&mut self, epoll: &OwnedFd) -> bool {
        self.has_spoken = false;
        self.socket.take().inspect(|socket| _ = epoll::delete(epoll, socket)).is_some()
    }
}

/// The knocks that have had no answer, by peer.
#[derive(Default)]
pub(crate) struct Knocks(BTreeMap<usize, Knock>);

impl Knocks {
    /// Knocks for `peer` at one of `addresses`, which take turns. A knock that fails is lost.
    pub fn knock(&mut self, epoll: &OwnedFd, peer: usize, addresses: &[SocketAddr], now: Duration) {
        self.advance(epoll, peer);
        let knock = self.0.entry(peer).or_default();
        if knock.stands(now) || addresses.is_empty() {
            return;
        }
        knock.close(epoll);
        let socket = socket::connect(addresses[knock.count as usize % addresses.len()]).and_then(|socket| {
            socket::reset_on_close(&socket);
            epoll::add(epoll, &socket, EventData::new_u64(TOKEN | peer as u64), socket::CALL).map(|()| socket)
        });
        *knock = Knock { socket: socket.ok(), has_spoken: false, made: now, count: knock.count + 1 };
        self.advance(epoll, peer);
    }

    /// Speaks once the knock for `peer` has connected, and forgets it once it is answered.
    pub fn advance(&mut self, epoll: &OwnedFd, peer: usize) {
        let Some(knock) = self.0.get_mut(&peer) else { return };
        let Some(socket) = &knock.socket else { return };
        if knock.has_spoken {
            if socket::is_readable(socket) {
                self.forget(epoll, peer);
            }
            return;
        }
        match socket::send(socket, &[KNOCK]) {
            Ok(_) => knock.has_spoken = true,
            Err(Errno::AGAIN) => {}
            Err(_) => _ = knock.close(epoll),
        }
    }

    pub fn forget(&mut self, epoll: &OwnedFd, peer: usize) {
        self.0.remove(&peer).map(|mut knock| knock.close(epoll));
    }

    /// Gives up one knock's descriptor, if any has one.
    pub fn make_way(&mut self, epoll: &OwnedFd) -> bool {
        self.0.values_mut().any(|knock| knock.close(epoll))
    }
}
