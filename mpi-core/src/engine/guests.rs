//! Peers from other jobs. They are numbered after the job's ranks, as they come, so each process has
//! numbers of its own for them. None is used twice.

use super::envelope::MAX_RANKS;
use super::fuse::Fuse;
use super::progress::Engine;
use super::wire::{Account, Lane};
use crate::transport::{Limits, Transport};
use crate::{Result, error};

/// The eager bytes that a guest and its host may send each other. Their jobs agree on no settings.
const SHARE: usize = 256 << 10;

impl Engine {
    /// Adds the transport that carries every guest, unless it is there.
    pub fn guest_transport<T: Transport + 'static>(&mut self, make: impl FnOnce() -> T) {
        self.guests.0.get_or_insert_with(|| {
            self.wire.links.remote.push(Box::new(make()));
            self.wire.links.remote.len() as u16 - 1
        });
    }

    /// Adds a guest, and gives its number. Its headers must be [readdressed](super::readdress).
    pub fn admit(&mut self, limits: Limits) -> Result<usize> {
        let link = self.guests.0.filter(|_| self.wire.all.places.len() < MAX_RANKS);
        let link =
            link.ok_or_else(|| error!(Other, "a process can meet only {MAX_RANKS} others in its life"))?;
        self.guests.1 += 1;
        // A thread that sleeps must watch the new way in too.
        self.requests.stir();
        Ok(self.wire.all.push(Lane::new(link, limits, Account { balance: SHARE, share: SHARE, owed: 0 })))
    }

    /// Forgets a guest that its transport no longer carries. Whatever still needs it fails.
    pub fn dismiss(&mut self, guest: usize) {
        self.wire.lose(guest, error!(ProcAborted, "the peer has been disconnected"), true);
        Fuse::around(|| {
            self.advance();
            self.wire.flush(&mut self.requests);
        });
        self.wire.forget(guest);
        self.guests.1 -= 1;
    }
}
