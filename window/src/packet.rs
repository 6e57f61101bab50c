//! The header of a window's packet.
//!
//! ```text
//! | word: 64 bits | kind: 8 | code: 8 | operation: 6 | flags: 2 | element: 8 | slot: 32 |
//! ```
//!
//! A target serves one origin's packets in order, and answers in that order, so no answer needs a name.

use bytemuck::CheckedBitPattern;
use shrimpi_core::datatype::{Basic, Datatype};
use shrimpi_core::engine::{FIRST_FREE_KIND, header};
use shrimpi_core::op::Builtin;
use shrimpi_core::transport::Header;

/// The engine's number for this protocol.
pub const KIND: u8 = FIRST_FREE_KIND + 1;

/// What a packet asks or tells. In an access, the word is where it begins. The first four are
/// *signals*, which a member counts by their numbers; their word is the sender's rank in the window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, CheckedBitPattern)]
#[repr(u8)]
pub enum Code {
    /// Its sender has granted its lock.
    Grant,
    /// It has opened its window to this rank.
    Post,
    /// It has ended its accesses.
    Complete,
    /// It has come to a fence, in a window of two.
    Fence,
    /// Stores the payload.
    Put,
    /// Answers with as many bytes as the payload says.
    Get,
    /// Accumulates the payload.
    Update,
    /// The same, and answers with what was there. For `MPI_NO_OP` the payload is a length.
    Fetch,
    /// Likewise for a compare-and-swap. The payload is the new value, and then the expected one.
    Swap,
    /// The bytes of a datatype's description, from the word on.
    Layout,
    /// Lays as many items of the last such datatype as the payload says over the window, at the word.
    Aim,
    /// Is answered once all before it is done. The word is a [`Depth`](crate::epoch::Depth).
    Flush,
    /// Asks for the lock, and is answered at once. The payload is the origin's slot.
    Lock,
    /// Gives it back, and is answered. In both, the word is 1 for an exclusive lock.
    Unlock,
    /// A lock in shared memory has been given back. It is answered.
    Wake,
    /// A signal in shared memory has been given.
    Nudge,
    /// The payload is a [`Batch`](crate::batch::Batch) of short packets.
    Batch,
    /// The next bytes of the oldest answer that is due.
    Answer,
    /// In place of that answer: the access at the word lies outside the window.
    Refusal,
    /// The same, of an access that is due no answer.
    Complaint,
}

#[derive(Clone, Copy, Debug)]
pub struct Packet {
    pub code: Code,
    /// The window, by its number at the target.
    pub slot: u32,
    pub word: u64,
    pub op: Builtin,
    pub element: Basic,
    /// Whether the word counts the packed bytes of the last `Aim`, and not those of the window.
    pub is_aimed: bool,
    /// Whether the origin may learn of its end without a flush, as from a request.
    pub is_watched: bool,
}

impl Packet {
    #[inline(always)]
    pub fn new(code: Code, slot: u32, word: u64) -> Self {
        let (op, element) = (Builtin::Replace, Basic::Byte);
        Self { code, slot, word, op, element, is_aimed: false, is_watched: false }
    }

    /// Whether it changes the window, with no answer to tell of that.
    #[inline(always)]
    pub fn is_write(self) -> bool {
        matches!(self.code, Code::Put | Code::Update)
    }

    /// The packed bytes of an element.
    #[inline(always)]
    pub fn unit(self) -> usize {
        Datatype::basic(self.element).size()
    }

    /// Whether the target answers it.
    #[inline(always)]
    pub fn is_question(self) -> bool {
        use Code::*;
        matches!(self.code, Get | Fetch | Swap | Flush | Lock | Unlock | Wake)
    }

    #[inline(always)]
    pub fn encode(self) -> Header {
        let op = (self.op as u8) << 2 | u8::from(self.is_aimed) << 1 | u8::from(self.is_watched);
        let upper = u32::from_be_bytes([0, self.code as u8, op, self.element as u8]);
        header(KIND, self.word, u64::from(upper) << 32 | u64::from(self.slot))
    }

    #[inline(always)]
    pub fn decode(Header(word, rest): Header) -> Option<Self> {
        let [_, code, op, element, ..] = rest.to_be_bytes();
        Some(Self {
            code: bytemuck::checked::try_cast(code).ok()?,
            slot: rest as u32,
            word,
            op: *Builtin::ALL.get(usize::from(op >> 2))?,
            element: *Basic::ALL.get(usize::from(element))?,
            is_aimed: op & 2 != 0,
            is_watched: op & 1 != 0,
        })
    }
}

/// The length that a payload states.
pub fn length(payload: &[u8]) -> Option<usize> {
    payload.try_into().ok().map(usize::from_ne_bytes)
}
