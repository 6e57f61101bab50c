//! Where a message goes, and how its receive ends.

use std::ptr::NonNull;

use super::envelope::Envelope;
use super::requests::{Request, Requests, Status};
use crate::{Buffer, Error, ErrorClass, Fold, error};

/// A receive's buffer, and how a message goes into it.
#[derive(Clone, Copy)]
pub(super) struct Room<'a>(pub &'a Buffer, pub Option<&'a Fold>);

impl Room<'_> {
    #[inline(always)]
    fn store(self, offset: usize, bytes: &[u8]) {
        match self {
            Self(buffer, None) => buffer.write(offset, bytes),
            Self(buffer, Some(fold)) => fold.apply(buffer, offset, bytes),
        }
    }

    /// Puts a whole message there, unless a receive of `pattern` would have to fail.
    #[inline(always)]
    pub fn store_whole(self, pattern: Envelope, envelope: Envelope, bytes: &[u8]) -> Option<Status> {
        (fits(pattern, bytes.len(), self.0.len()) && pattern.context == envelope.context).then_some(())?;
        self.store(0, bytes);
        Some(Status::of(envelope, bytes.len()))
    }
}

/// In a collective, a message must fit exactly.
#[inline(always)]
fn fits(envelope: Envelope, len: usize, room: usize) -> bool {
    len == room || len < room && !envelope.is_collective()
}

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
        Room(&self.buffer, self.fold.as_ref()).store(offset, &bytes[..bytes.len().min(room)]);
    }

    /// The first `len` bytes, if a message can be written there as it is.
    pub fn region(&self, len: usize) -> Option<NonNull<[u8]>> {
        (self.fold.is_none() && len <= self.buffer.len()).then(|| self.buffer.region(len))?
    }

    /// Completes the receive of a message of `len` bytes.
    #[inline(always)]
    pub fn finish(self, requests: &mut Requests, envelope: Envelope, len: usize) {
        let room = self.buffer.len();
        let agrees = self.context == envelope.context;
        let error = (!(fits(envelope, len, room) && agrees)).then(|| misfit(envelope, len, room, agrees));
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
    at_odds(source as usize, tag, &text, len > room)
}

/// The error of a rank that disagrees with `rank` of the job on the collective with `tag`, by what that has done.
pub fn at_odds(rank: usize, tag: i32, deed: &str, is_too_long: bool) -> Error {
    let class = if is_too_long { ErrorClass::Truncate } else { ErrorClass::NotSame };
    let (cause, tag) =
        ("the ranks' counts differ, or they call collectives in different orders", tag & !Envelope::APART);
    Error::new(class, format_args!("rank {rank} of the job {deed} in collective number {tag}: {cause}"))
}
