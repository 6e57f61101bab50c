//! Receives and probes, and the messages that arrive before them.

use smallvec::SmallVec;

use super::audit::Whereabouts;
use super::packet::Announcement;
use super::request::{Operation, Owned, Stage, Then};
use super::{Engine, Envelope, Request, Status};
use crate::context::Context;
use crate::transport::Offer;
use crate::{Buffer, Error, Fold, error};

/// A message that no receive has matched yet. There may be millions, so it is small.
pub(super) enum Early {
    /// All of it is here.
    Stored {
        peer: u32,
        bytes: SmallVec<[u8; 16]>,
    },
    /// A receive of the engine's own is gathering it.
    Held {
        peer: u32,
        holder: u32,
        len: usize,
    },
    Announced {
        peer: u32,
        message: Announcement,
        offer: Option<Box<Offer>>,
    },
    Failure {
        peer: u32,
    },
}

impl Early {
    pub fn peer(&self) -> u32 {
        let (Self::Stored { peer, .. }
        | Self::Held { peer, .. }
        | Self::Announced { peer, .. }
        | Self::Failure { peer }) = self;
        *peer
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Stored { bytes, .. } => bytes.len(),
            Self::Held { len, .. } => *len,
            Self::Announced { message, .. } => message.len,
            Self::Failure { .. } => 0,
        }
    }

    /// Whether its sender waits for it to be taken, though it has paid to go on.
    pub fn is_prepaid(&self) -> bool {
        matches!(self, Self::Announced { message, .. } if message.prepaid)
    }
}

/// A message that a matched probe has set aside for one receive.
#[must_use]
pub struct Message(Envelope, Early);

impl Message {
    /// Its source, tag and length.
    pub fn status(&self) -> Status {
        probed(self.0, &self.1)
    }
}

fn probed(envelope: Envelope, early: &Early) -> Status {
    Status { source: envelope.source, tag: envelope.tag, len: early.len(), ..Status::default() }
}

impl Operation {
    /// Puts a message's `bytes` at `offset`, but none past the end of the buffer.
    #[inline(always)]
    pub(super) fn store(&self, offset: usize, bytes: &[u8]) {
        let Some(room) = self.buffer.len().checked_sub(offset) else { return };
        let bytes = &bytes[..bytes.len().min(room)];
        match &self.fold {
            None => self.buffer.write(offset, bytes),
            Some(fold) => fold.apply(&self.buffer, offset, bytes),
        }
    }
}

impl Engine {
    /// Starts to receive the earliest message that `pattern` accepts. `peer` is the source's rank in
    /// the job, or `Envelope::ANY_SOURCE`.
    #[inline(always)]
    pub(crate) fn receive(
        &mut self,
        peer: u32,
        pattern: Envelope,
        buffer: Buffer,
        fold: Option<Fold>,
    ) -> Request {
        let id = self.operations.add(Stage::Receiving, peer, pattern, buffer);
        if fold.is_some() {
            self.operations[id].fold = fold;
        }
        if let Some(place) = self.early.find_message(&pattern) {
            self.receive_early(id, place);
        } else if let Some(error) = self.loss(peer) {
            self.fail(id, error.clone());
        } else {
            self.operations[id].stage = Stage::Posted(self.posted.push(pattern, id));
        }
        Request(id)
    }

    #[inline(never)]
    fn receive_early(&mut self, id: u32, place: u32) {
        let message = self.remove_early(place);
        self.hand_over(id, message);
    }

    /// Starts to receive a message that was set aside.
    pub fn receive_message(&mut self, message: Message, buffer: Buffer) -> Request {
        let id = self.operations.add(Stage::Receiving, 0, message.0, buffer);
        self.hand_over(id, message);
        Request(id)
    }

    /// The status of the earliest message that `pattern` accepts, or of the loss that rules one out.
    pub(crate) fn probe(&mut self, peer: u32, pattern: &Envelope) -> Option<Status> {
        match self.early.find_message(pattern) {
            Some(place) => Some(probed(self.early.key(place), self.early.get_mut(place))),
            None => self.loss(peer).map(|error| Err(error.clone()).into()),
        }
    }

    /// Sets aside the earliest message that `pattern` accepts.
    pub(crate) fn claim(&mut self, peer: u32, pattern: &Envelope) -> Option<crate::Result<Message>> {
        match self.early.find_message(pattern) {
            Some(place) => Some(Ok(self.remove_early(place))),
            None => self.loss(peer).map(|error| Err(error.clone())),
        }
    }

    #[inline]
    pub(super) fn remove_early(&mut self, place: u32) -> Message {
        let message = Message(self.early.key(place), self.early.remove(place));
        self.prepaid -= usize::from(message.1.is_prepaid());
        message
    }

    pub(super) fn add_early(&mut self, envelope: Envelope, early: Early) {
        self.events += 1;
        self.prepaid += usize::from(early.is_prepaid());
        self.early.push(envelope, early);
    }

    #[inline]
    fn hand_over(&mut self, id: u32, Message(envelope, early): Message) {
        match early {
            Early::Stored { peer, bytes } => self.receive_whole(id, peer as usize, envelope, &bytes),
            Early::Held { peer, holder, len } => {
                self.matched(id, peer as usize, envelope, len);
                self.refund(peer as usize, len);
                self.audit_match(id, Whereabouts::Held(holder));
                // From here on it is the holder that a lost peer fails.
                self.operations[id].stage = Stage::External;
                match self.operations[holder].stage {
                    Stage::Done => self.forward(holder, id),
                    _ => self.operations[holder].then = Then::Forward(id),
                }
            }
            Early::Announced { peer, message, offer } => {
                self.matched_announcement(id, peer as usize, envelope, &message);
                self.accept(id, message, offer.map(|offer| *offer));
            }
            Early::Failure { peer } => self.receive_failure(id, peer as usize),
        }
        self.do_chores();
    }

    /// Notes which message the receive `id` gets.
    #[inline(always)]
    pub(super) fn matched(&mut self, id: u32, peer: usize, envelope: Envelope, len: usize) -> &mut Operation {
        let operation = &mut self.operations[id];
        if operation.envelope.context != envelope.context {
            operation.error = Some(at_odds(envelope));
        }
        (operation.stage, operation.peer, operation.envelope) = (Stage::Receiving, peer as u32, envelope);
        (operation.len, operation.cursor) = (len, len);
        operation
    }

    pub(super) fn matched_announcement(
        &mut self,
        id: u32,
        peer: usize,
        envelope: Envelope,
        message: &Announcement,
    ) {
        self.matched(id, peer, envelope, message.len);
        self.audit_match(id, Whereabouts::Announced(peer, message.send));
        if message.prepaid {
            self.refund(peer, message.len);
        }
    }

    #[inline(always)]
    pub(super) fn receive_whole(&mut self, id: u32, peer: usize, envelope: Envelope, bytes: &[u8]) {
        self.matched(id, peer, envelope, bytes.len()).store(0, bytes);
        self.refund(peer, bytes.len());
        self.finish_receive(id);
    }

    #[cold]
    pub(super) fn receive_failure(&mut self, id: u32, peer: usize) {
        self.fail(id, error!(Other, "the collective has failed on rank {peer} of the job, which knows why"));
    }

    #[inline(always)]
    pub(super) fn finish_receive(&mut self, id: u32) {
        let operation = &mut self.operations[id];
        if operation.len > operation.buffer.len() {
            truncate(operation);
        } else if operation.len < operation.buffer.len()
            && operation.envelope.context & Context::COLLECTIVE != 0
            && operation.error.is_none()
        {
            operation.error =
                Some(too_short(operation.envelope.source, operation.len, operation.buffer.len()));
        }
        self.complete(id);
    }

    /// A receive of the engine's own, with memory for a message that came early.
    pub(super) fn add_holder(&mut self, peer: usize, envelope: Envelope, len: usize) -> u32 {
        let mut storage = self.scratch.take(len);
        // SAFETY: the operation owns the storage until `forward` frees both.
        let buffer = unsafe { Buffer::bytes(storage.as_mut_ptr().cast(), len) };
        let holder = self.operations.add(Stage::Receiving, peer as u32, envelope, buffer);
        self.matched(holder, peer, envelope, len).owned = Owned::Storage(storage);
        holder
    }

    /// Passes what a complete holder has to the receive that matched it.
    pub(super) fn forward(&mut self, holder: u32, id: u32) {
        if let Some(error) = self.operations[holder].error.take() {
            self.fail(id, error);
        } else {
            let held = &self.operations[holder].buffer;
            self.operations[id].store(0, held.payload(0, held.len()).as_slice().expect("storage is dense"));
            self.finish_receive(id);
        }
        if let Owned::Storage(storage) = std::mem::replace(&mut self.operations[holder].owned, Owned::Nothing)
        {
            self.scratch.keep(storage);
        }
        self.operations.remove(holder);
    }
}

#[cold]
fn truncate(operation: &mut Operation) {
    let (len, room) = (operation.len, operation.buffer.len());
    let Envelope { source, tag, .. } = operation.envelope;
    operation.len = room;
    operation.error = Some(error!(
        Truncate,
        "message truncated: rank {source} sent {len} bytes with tag {tag}, and the receive has room for {room}"
    ));
}

#[cold]
fn at_odds(Envelope { source, tag, .. }: Envelope) -> Error {
    error!(
        NotSame,
        "rank {source} of the job is at odds with this one in collective {tag}: the ranks' counts differ, or they call collectives in different orders"
    )
}

#[cold]
fn too_short(source: u32, len: usize, due: usize) -> Error {
    error!(
        NotSame,
        "rank {source} of the job sent {len} bytes where {due} were due; give every rank the same count"
    )
}
