//! What is needed to tell a neighbour of news: everyone's mailboxes, and this rank's sockets.

use std::io;
use std::os::fd::OwnedFd;

use crate::mailbox::{A_PACKET, Mailbox, ROOM};
use crate::pull::Identity;
use crate::segment::Mapping;
use crate::socket::{self, Socket};

/// Ranks go by their places among the host's.
pub struct Neighbours {
    mailboxes: Mapping,
    pub socket: Socket,
    /// Where neighbours knock.
    pub door: Socket,
    /// A datagram counts against its sender's buffer until it is read, which a knock may never be.
    /// Sent from here, knocks cannot hold up a wake-up. It is made early, as descriptors may run out.
    caller: OwnedFd,
}

impl Neighbours {
    /// Lets the others find this rank at `place`.
    pub fn join(place: usize, mailboxes: Mapping, socket: Socket) -> io::Result<Self> {
        let neighbours = Self { mailboxes, socket, door: socket::bound()?, caller: socket::unbound()? };
        neighbours.mailbox(place).join(neighbours.socket.address, neighbours.door.address);
        Ok(neighbours)
    }

    #[inline(always)]
    pub fn mailbox(&self, place: usize) -> &Mailbox {
        assert!(place < self.mailboxes.len() / size_of::<Mailbox>());
        // SAFETY: it is inside the mapping, and holds only atomics.
        unsafe { self.mailboxes.start().cast::<Mailbox>().add(place).as_ref() }
    }

    #[inline(always)]
    pub fn notify(&self, place: usize, news: u32) {
        if self.mailbox(place).needs_waking(news) {
            self.wake(place);
        }
    }

    /// If another thread of this rank, at `place`, would sleep through room, has it arm again. It would if
    /// no ring was full when it fell asleep, or if it `must_queue` for this one.
    #[cold]
    pub fn await_room(&self, place: usize, must_queue: bool) {
        if must_queue || self.mailbox(place).is_deaf_to(ROOM) {
            self.notify(place, A_PACKET);
        }
    }

    /// Tells of room in a ring to `place`: its one `producer`, or those who have queued up.
    #[inline(never)]
    pub fn announce_room(&self, place: usize, producer: Option<usize>) {
        match producer {
            Some(producer) => self.notify(producer, ROOM),
            None => self.mailbox(place).call_queue().for_each(|producer| self.notify(producer, ROOM)),
        }
    }

    #[cold]
    fn wake(&self, place: usize) {
        if let Some(address) = self.mailbox(place).address() {
            socket::nudge(&self.socket.fd, address);
        }
    }

    pub fn knock(&self, place: usize) {
        self.mailbox(place).knock(|door| socket::nudge(&self.caller, door));
    }

    pub fn identity(&self, place: usize) -> Option<Identity> {
        let (address, (process, proof)) = (self.mailbox(place).address()?, self.mailbox(place).process());
        Some(Identity { process, proof: (proof, address) })
    }

    pub fn has_ended(&self, place: usize) -> bool {
        self.mailbox(place).address().is_some_and(|address| socket::is_gone(&self.caller, address))
    }
}
