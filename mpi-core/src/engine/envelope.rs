//! What a receive selects messages by.

use crate::context::Context;

/// The most ranks in a job: a header has 24 bits for the source.
pub const MAX_RANKS: usize = 1 << 24;

/// A message's address. As a pattern, its source and tag may be wildcards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Envelope {
    /// The communicator, and whether this is its collective traffic.
    pub context: u64,
    /// The sender's rank in the communicator.
    pub source: u32,
    /// Never negative in a message.
    pub tag: i32,
}

impl Envelope {
    /// The source that matches any.
    pub const ANY_SOURCE: u32 = u32::MAX;
    /// The tag that matches any.
    pub const ANY_TAG: i32 = -1;

    /// Set in the tags of collectives that have an order of their own.
    pub const APART: i32 = 1 << 30;

    /// Whether this pattern selects `message`.
    #[inline(always)]
    pub fn accepts(&self, message: &Envelope) -> bool {
        (self.context ^ message.context) & !Context::STAMP == 0
            && (self.source == message.source || self.source == Self::ANY_SOURCE)
            && (self.tag == message.tag || self.tag == Self::ANY_TAG)
    }

    #[inline(always)]
    pub(super) fn is_collective(&self) -> bool {
        self.context & Context::COLLECTIVE != 0
    }
}
