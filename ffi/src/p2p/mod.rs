//! Point-to-point communication: the two ends of a message, translated once for every way to use them.

pub mod buffered;
pub mod exchange;
pub mod partitioned;
pub mod probe;
pub mod receive;
pub mod send;

use shrimpi_core::comm::{Incoming, Outgoing, Pattern};

use crate::prelude::*;

/// A rank and a tag. A negative rank becomes a huge one, which the core refuses.
#[derive(Clone, Copy)]
pub struct Address(pub c_int, pub c_int);

impl Address {
    #[inline(always)]
    fn rank(self) -> Option<usize> {
        (self.0 != MPI_PROC_NULL).then_some(self.0 as usize)
    }

    #[inline(always)]
    fn outgoing(self, buffer: Buffer) -> Outgoing {
        let to = self.rank();
        Outgoing { buffer: if to.is_some() { check::reads(buffer) } else { buffer }, to, tag: self.1 }
    }

    /// `None` for `MPI_PROC_NULL`.
    #[inline(always)]
    fn pattern(self) -> Option<Pattern> {
        let from = (self.0 != MPI_ANY_SOURCE).then_some(self.rank()?);
        Some(Pattern { from, tag: (self.1 != MPI_ANY_TAG).then_some(self.1) })
    }

    #[inline(always)]
    fn incoming(self, buffer: Buffer) -> Incoming {
        let pattern = self.pattern();
        Incoming { buffer: if pattern.is_some() { check::writes(buffer) } else { buffer }, pattern }
    }
}
