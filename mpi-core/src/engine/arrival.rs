//! The way in: what the engine does with each packet, while the transport is still polling.
//! Whatever needs a transport is left as a chore for just after the poll.

use std::ptr::NonNull;

use super::audit::Whereabouts::{Announced, Coming, Held};
use super::packet::{self, Control, DATA, EAGER, MORE};
use super::receive::Early;
use super::request::{Operation, Stage};
use super::{Chore, Engine, Envelope};
use crate::Error;
use crate::transport::{Flow, Header, Sink};

impl Sink for Engine {
    #[inline]
    fn deliver(&mut self, peer: usize, header: Header, payload: &[u8]) -> Flow {
        self.peers[peer].traffic.packets_received += 1;
        if packet::kind(header) != EAGER {
            return self.deliver_other(peer, header, payload);
        }
        let envelope = Envelope::of(header);
        match self.take_posted(&envelope) {
            Some(id) => {
                self.receive_whole(id, peer, envelope, payload);
                self.flow()
            }
            None => self.store_early(peer, envelope, payload),
        }
    }

    fn landing(&mut self, peer: usize, header: Header, len: usize) -> Option<NonNull<u8>> {
        if packet::kind(header) == EAGER {
            // The receive is matched now, and complete when the bytes have landed.
            let envelope = Envelope::of(header);
            let place = self.posted.find_pattern(&envelope)?;
            let start = self.operations[*self.posted.get_mut(place)].landing(0, len)?;
            let id = self.posted.remove(place);
            self.matched(id, peer, envelope, len);
            self.refund(peer, len);
            self.peers[peer].landing = id;
            return Some(start);
        }
        let (id, offset) = self.destination(peer, header, len)?;
        self.operations[id].landing(offset, len).inspect(|_| self.peers[peer].landing = id)
    }

    fn landed(&mut self, peer: usize, _: Header, len: usize) -> Flow {
        self.peers[peer].traffic.packets_received += 1;
        let id = std::mem::take(&mut self.peers[peer].landing);
        if id == 0 || self.peers[peer].lost.is_some() { self.reject(peer) } else { self.arrived(id, len) }
    }

    fn fetched(&mut self, token: u32, succeeded: bool) {
        self.chores.push_back(Chore::Fetched { receive: token, succeeded });
    }

    fn lost(&mut self, peer: usize, error: Error) {
        self.lose(peer, error, true);
    }
}

impl Operation {
    /// Where `len` bytes at `offset` can be written as they are.
    pub(super) fn landing(&self, offset: usize, len: usize) -> Option<NonNull<u8>> {
        let fits = self.fold.is_none() && offset + len <= self.buffer.len();
        NonNull::new(self.buffer.as_ptr().filter(|_| fits)?.wrapping_add(offset))
    }
}

impl Engine {
    #[inline(always)]
    fn take_posted(&mut self, envelope: &Envelope) -> Option<u32> {
        let place = self.posted.find_pattern(envelope)?;
        Some(self.posted.remove(place))
    }

    /// After a completion: with no receive posted, the next message is better left in the transport
    /// than copied aside.
    #[inline(always)]
    fn flow(&self) -> Flow {
        if self.posted.is_empty() { Flow::Stop } else { Flow::Continue }
    }

    #[inline(never)]
    fn store_early(&mut self, peer: usize, envelope: Envelope, payload: &[u8]) -> Flow {
        self.add_early(
            envelope,
            Early::Stored { peer: peer as u32, bytes: smallvec::SmallVec::from_slice(payload) },
        );
        Flow::Continue
    }

    #[inline(never)]
    fn deliver_other(&mut self, peer: usize, header: Header, payload: &[u8]) -> Flow {
        if let Some((id, offset)) = self.destination(peer, header, payload.len()) {
            self.operations[id].store(offset, payload);
            return self.arrived(id, payload.len());
        }
        match Control::decode(header, payload) {
            Some(control) if self.peers[peer].lost.is_none() => self.obey(peer, control),
            _ => self.reject(peer),
        }
    }

    /// The receive and the offset that a `MORE` or `DATA` packet is for, if it makes sense.
    #[inline]
    fn destination(&mut self, peer: usize, header: Header, len: usize) -> Option<(u32, usize)> {
        let id = match packet::kind(header) {
            MORE => self.peers[peer].inflow,
            DATA => header.1 as u32,
            _ => return None,
        };
        let (operation, offset) = (self.operations.named_by(peer, id, Stage::Receiving)?, header.0 as usize);
        let inside = (1..=operation.cursor).contains(&len) && offset <= operation.len - len;
        (inside && offset.is_multiple_of(64)).then_some((id, offset))
    }

    /// Counts `len` more bytes of the receive `id`.
    #[inline]
    pub(super) fn arrived(&mut self, id: u32, len: usize) -> Flow {
        self.operations[id].cursor -= len;
        if self.operations[id].cursor > 0 {
            return Flow::Continue;
        }
        self.finish_receive(id);
        self.flow()
    }

    #[cold]
    fn reject(&mut self, peer: usize) -> Flow {
        self.distrust(peer);
        Flow::Stop
    }

    #[inline]
    fn obey(&mut self, peer: usize, control: Control) -> Flow {
        match control {
            Control::Begin { len, .. } if len > self.budget => return self.reject(peer),
            Control::Announce { message, .. } if message.prepaid && message.len > self.budget => {
                return self.reject(peer);
            }
            Control::Begin { envelope, len } => {
                self.peers[peer].inflow = if let Some(id) = self.take_posted(&envelope) {
                    self.matched(id, peer, envelope, len);
                    self.refund(peer, len);
                    self.audit_match(id, Coming(peer));
                    id
                } else {
                    let holder = self.add_holder(peer, envelope, len);
                    self.add_early(envelope, Early::Held { peer: peer as u32, holder, len });
                    self.move_label(Coming(peer), Held(holder));
                    holder
                };
                if len == 0 {
                    return self.arrived(self.peers[peer].inflow, 0);
                }
            }
            Control::Failure { envelope } => match self.take_posted(&envelope) {
                Some(id) => self.receive_failure(id, peer),
                None => self.add_early(envelope, Early::Failure { peer: peer as u32 }),
            },
            Control::Label(label) => self.hear_label(peer, label),
            Control::Announce { envelope, message, offer } => {
                self.move_label(Coming(peer), Announced(peer, message.send));
                if let Some(receive) = self.take_posted(&envelope) {
                    self.matched_announcement(receive, peer, envelope, &message);
                    self.chores.push_back(Chore::Accept { peer, receive, message, offer });
                    // No byte is due until that has asked for it.
                    self.operations[receive].cursor = 0;
                    return self.flow();
                }
                self.add_early(
                    envelope,
                    Early::Announced { peer: peer as u32, message, offer: offer.map(Box::new) },
                );
            }
            Control::Wrote { receive, len } => {
                return match self.operations.named_by(peer, receive, Stage::Receiving) {
                    Some(operation) if (1..=operation.cursor).contains(&len) => self.arrived(receive, len),
                    _ => self.reject(peer),
                };
            }
            Control::Credit { bytes } => {
                self.peers[peer].credit = self.peers[peer].credit.saturating_add(bytes)
            }
            // At once, for a later announcement may bear the same number.
            Control::Cancel { send } => self.drop_announcement(peer, send),
            Control::Clear { .. } | Control::Done { .. } | Control::Cancelled { .. } => {
                self.chores.push_back(Chore::Answer { peer, control });
                return self.flow();
            }
        }
        Flow::Continue
    }
}
