//! Where a message goes, and how its receive ends.

use std::ptr::NonNull;

use super::envelope::Envelope;
use super::requests::{Request, Requests, Status};
use crate::{Buffer, Error, ErrorClass, Fold, error};

/// A receive's buffer, and the request that completes when that is filled.
pub(super) struct Target {
    pub request: Request,
    pub buffer: Buffer,
    pub fold: Option<Fold>,
    /// What the message's context should be. In a collective it may differ by its stamp.
    pub context: u64,
}

impl Target {
    /// Puts a message's `bytes` at `offset`, but none past the end of the buffer.
    #[inline(always)]
    pub fn store(&self, offset: usize, bytes: &[u8]) {
        let Some(room) = self.buffer.len().checked_sub(offset) else { return };
        let bytes = &bytes[..bytes.len().min(room)];
        match &self.fold {
            None => self.buffer.write(offset, bytes),
            Some(fold) => fold.apply(&self.buffer, offset, bytes),
        }
    }

    /// The first `len` bytes, if a message can be written there as it is.
    pub fn region(&self, len: usize) -> Option<NonNull<[u8]>> {
        (self.fold.is_none() && len <= self.buffer.len()).then(|| self.buffer.region(len))?
    }

    /// Completes the receive of a message of `len` bytes. In a collective it must fit exactly.
    #[inline(always)]
    pub fn finish(self, requests: &mut Requests, envelope: Envelope, len: usize) {
        let room = self.buffer.len();
        let fits = len == room || len < room && !envelope.is_collective();
        let agrees = self.context == envelope.context;
        let error = (!(fits && agrees)).then(|| misfit(envelope, len, room, agrees));
        requests.finish(self.request, Status { error, ..Status::of(envelope, len.min(room)) });
    }
}

#[cold]
fn misfit(envelope: Envelope, len: usize, room: usize, agrees: bool) -> Error {
    let Envelope { source, tag, .. } = envelope;
    if !envelope.is_collective() {
        return error!(
            Truncate,
            "message truncated: rank {source} sent {len} bytes with tag {tag}, and the receive has room for {room}"
        );
    }
    let text = match agrees {
        true => format!("sent {len} bytes where {room} were due"),
        false => "is at odds with this one".into(),
    };
    let class = if len > room { ErrorClass::Truncate } else { ErrorClass::NotSame };
    let cause = "the ranks' counts differ, or they call collectives in different orders";
    let tag = tag & !(1 << 30); // A `Ticket` may have this bit.
    Error::new(class, format_args!("rank {source} of the job {text} in collective number {tag}: {cause}"))
}
