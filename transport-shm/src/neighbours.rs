//! What is needed to tell a neighbour of news: everyone's mailboxes, and this rank's sockets.

use crate::mailbox::{A_PACKET, Fences, Mailbox, ROOM};
use crate::segment::Mapping;
use crate::socket::{Door, Socket};

/// Ranks go by their places among the host's.
pub struct Neighbours {
    mailboxes: Mapping,
    pub socket: Socket,
    pub door: Door,
    fences: Fences,
}

impl Neighbours {
    /// Lets the others find this rank at `place`.
    pub fn join(place: usize, mailboxes: Mapping, socket: Socket, door: Door) -> Self {
        let neighbours = Self { mailboxes, socket, door, fences: Fences::choose() };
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
        if self.mailbox(place).needs_waking(news, self.fences) {
            self.wake(place);
        }
    }

    /// If another thread of this rank, at `place`, fell asleep while no ring was full, has it arm again.
    #[cold]
    pub fn await_room(&self, place: usize) {
        if self.mailbox(place).is_deaf_to(ROOM) {
            self.notify(place, A_PACKET);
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
