//! Messages that have come before their receives.

use std::collections::HashMap;
use std::mem::ManuallyDrop;

use smallvec::SmallVec;

use super::audit::Label;
use super::matching::Queue;
use super::packet::{BUFFERABLE, PREPAID};
use crate::Buffer;
use crate::engine::envelope::Envelope;
use crate::engine::requests::{Note, Request, Status};
use crate::pool::Area;
use crate::transport::Offer;

/// A receive of the engine's own, with memory for an early message.
pub struct Holder {
    pub request: Request,
    pub area: Area,
    pub buffer: Buffer,
    /// What it has taken of the spare; 0 if its sender has paid.
    pub charge: usize,
}

/// A message that no receive has matched yet. There may be millions, so it is small.
pub enum Early {
    /// All of it is here.
    Stored { peer: u32, bytes: SmallVec<[u8; 16]> },
    /// It is here, or on its way.
    Held { peer: u32, holder: Box<Holder> },
    /// Its sender has lent it.
    Announced { peer: u32, flags: u8, number: u64, len: usize, offer: Option<Box<Offer>> },
    /// Its sender could not make it.
    Failure { peer: u32 },
}

impl Early {
    pub fn note(&self, envelope: Envelope) -> Note {
        let (peer, len) = match self {
            Self::Stored { peer, bytes } => (*peer, bytes.len()),
            Self::Held { peer, holder } => (*peer, holder.buffer.len()),
            Self::Announced { peer, len, .. } => (*peer, *len),
            Self::Failure { peer } => (*peer, 0),
        };
        Note { is_outgoing: false, peer, envelope, len }
    }

    /// Whether it is an announcement with `flag`.
    pub fn has(&self, flag: u8) -> bool {
        matches!(self, Self::Announced { flags, .. } if flags & flag != 0)
    }

    fn loan(&self) -> Option<(u32, u64)> {
        if let Self::Announced { peer, number, .. } = self { Some((*peer, *number)) } else { None }
    }
}

/// A message that a matched probe has set aside for one receive.
#[must_use]
pub struct Message {
    pub(in crate::engine) envelope: Envelope,
    /// Leaked if the message is never received, as its bytes may still be arriving.
    pub(super) early: ManuallyDrop<Early>,
    pub(super) label: Option<Box<Label>>,
}

impl Message {
    /// Its source, tag and length.
    pub fn status(&self) -> Status {
        Status::of(self.envelope, self.early.note(self.envelope).len)
    }
}

#[derive(Default)]
pub struct Earlies {
    pub queue: Queue<Early>,
    /// How many are prepaid announcements.
    pub prepaid: usize,
    /// No bufferable announcement before this place is worth another look; with `None`, none at all.
    pub bookmark: Option<u32>,
    /// The places of the announcements, by peer and loan. It is kept from a cancel until the queue is empty.
    loans: Option<HashMap<(u32, u64), u32>>,
}

impl Earlies {
    pub fn note(&mut self, place: u32) -> Note {
        let envelope = self.queue.key(place);
        self.queue.get_mut(place).note(envelope)
    }

    #[inline]
    pub fn push(&mut self, envelope: Envelope, early: Early) -> u32 {
        let (loan, is_prepaid, is_bufferable) = (early.loan(), early.has(PREPAID), early.has(BUFFERABLE));
        let place = self.queue.push(envelope, early);
        if let Some(loan) = loan {
            self.prepaid += usize::from(is_prepaid);
            self.bookmark = self.bookmark.or((is_bufferable && !is_prepaid).then_some(place));
            self.loans.as_mut().map(|loans| loans.insert(loan, place));
        }
        place
    }

    #[inline]
    pub fn remove(&mut self, place: u32) -> Early {
        if self.bookmark == Some(place) {
            self.bookmark = self.queue.after(place);
        }
        let early = self.queue.remove(place);
        self.forget(&early);
        early
    }

    /// Puts what is no announcement in the place of another message.
    pub fn replace(&mut self, place: u32, early: Early) -> Early {
        let old = std::mem::replace(self.queue.get_mut(place), early);
        self.forget(&old);
        old
    }

    #[inline]
    fn forget(&mut self, early: &Early) {
        self.prepaid -= usize::from(early.has(PREPAID));
        if let Some(loans) = &mut self.loans {
            early.loan().map(|loan| loans.remove(&loan));
            self.loans.take_if(|_| self.queue.is_empty());
        }
    }

    /// The place of an announcement.
    pub fn find_loan(&mut self, peer: usize, loan: u64) -> Option<u32> {
        let all = self.queue.newest_first().filter_map(|(place, early)| Some((early.loan()?, place)));
        self.loans.get_or_insert_with(|| all.collect()).get(&(peer as u32, loan)).copied()
    }
}
