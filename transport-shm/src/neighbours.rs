//! What is needed to tell a neighbour of news: everyone's mailboxes, and this rank's sockets.

use crate::mailbox::{A_PACKET, Mailbox, ROOM};
use crate::segment::Mapping;
use crate::socket::{Door, Socket};

/// Ranks go by their places among the host's.
pub struct Neighbours {
    mailboxes: Mapping,
    pub socket: Socket,
    pub door: Door,
}

impl Neighbours {
    /// Lets the others find this rank at `place`.
    pub fn join(place: usize, mailboxes: Mapping, socket: Socket, door: Door) -> Self {
        let neighbours = Self { mailboxes, socket, door };
        neighbours.mailbox(place).join(neighbours.socket.address(), neighbours.door.socket.address());
        neighbours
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
        self.mailbox(place).address().inspect(|&address| self.socket.wake(address));
    }

    pub fn knock(&self, place: usize) {
        let mailbox = self.mailbox(place);
        if mailbox.claim_knock().is_some_and(|door| !self.door.knock(door)) {
            mailbox.forget_knock();
        }
    }

    pub fn has_ended(&self, place: usize) -> bool {
        self.mailbox(place).address().is_some_and(|address| self.door.is_gone(address))
    }
}
