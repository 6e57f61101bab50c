//! A rank moves its own pieces, a batch at a time. Small ones that lie close together are read as one
//! stretch, and written through a mapping where that is safe. A stretch is never written back.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use shrimpi_core::{Buffer, Result};

use crate::Way;
use crate::disk::{Disk, REACH, Sharing};
use crate::hints::{Choice, Hints};
use crate::view::{Piece, View};

/// The most pieces that are listed at a time.
pub const BATCH: usize = 16 << 10;
/// The most bytes of scattered memory that are packed at a time.
const STAGE: usize = 4 << 20;
/// So many bytes take about as long to copy as a request does to make: to the kernel, and to a server.
const NEAR: (usize, usize) = (4 << 10, 64 << 10);
/// Fewer pieces do not repay a mapping.
const MANY: usize = 16;

/// Stored bytes that are to be moved to or from a stream.
pub struct Slab<'a> {
    pub disk: &'a Disk,
    pub view: &'a View,
    pub hints: &'a Hints,
    pub way: Way,
    /// The byte of the stream at which the buffer begins.
    pub start: usize,
    pub buffer: Buffer,
}

/// Moves a slab. Returns how many bytes that were.
pub fn transfer(&Slab { disk, view, hints, way, start, ref buffer }: &Slab) -> Result<usize> {
    let (mut pieces, mut stage, mut done) = (Vec::new(), Vec::new(), 0);
    while done < buffer.len() {
        let most = (buffer.len() - done).min(if buffer.as_ptr().is_some() { usize::MAX } else { STAGE });
        let len = view.list(start + done..start + done + most, BATCH, &mut pieces);
        stage.resize(if buffer.as_ptr().is_some() { 0 } else { len }, 0);
        let moved = match (way, buffer.slice(done, len).as_ptr()) {
            // SAFETY: these are one byte or more, which the buffer's maker keeps writable and to this call alone.
            (Way::Read, Some(at)) => read(disk, hints, &pieces, unsafe { from_raw_parts_mut(at, len) }),
            // SAFETY: these are one byte or more, which the buffer's maker keeps readable and unchanged.
            (Way::Write, Some(at)) => write(disk, hints, &pieces, unsafe { from_raw_parts(at, len) }),
            (Way::Read, None) => {
                read(disk, hints, &pieces, &mut stage).inspect(|&found| buffer.write(done, &stage[..found]))
            }
            (Way::Write, None) => {
                buffer.payload(done, len).copy_to(&mut stage);
                write(disk, hints, &pieces, &stage)
            }
        }?;
        done += moved;
        if moved < len {
            break;
        }
    }
    Ok(done)
}

/// Cuts `pieces` into groups of rising ones, small and close together, that span at most `reach`.
fn groups(mut pieces: &[Piece], choice: Choice, near: usize, reach: usize) -> impl Iterator<Item = &[Piece]> {
    let near = if choice == Choice::Disable { 0 } else { near };
    std::iter::from_fn(move || {
        let start = pieces.first()?.start;
        let joins = |pair: &&[Piece]| {
            let is_near = pair[1].start.wrapping_sub(pair[0].end) < near;
            is_near && pair[0].len().max(pair[1].len()) < near && pair[1].end - start <= reach
        };
        pieces.split_off(..=pieces.windows(2).take_while(joins).count())
    })
}

/// Fills `bytes` from `pieces`, up to the file's end. Returns how many there were.
fn read(disk: &Disk, hints: &Hints, pieces: &[Piece], bytes: &mut [u8]) -> Result<usize> {
    let (mut sieve, mut done) = (Vec::new(), 0);
    let near = if disk.sharing == Sharing::Local { NEAR.0 } else { NEAR.1 };
    for group in groups(pieces, hints.joins[0], near, hints.sieve) {
        let span = group[0].start..group[group.len() - 1].end;
        let found = if group.len() == 1 {
            disk.read(span.start, &mut bytes[done..done + span.len()]).inspect(|found| done += found)?
        } else {
            sieve.resize(span.len().max(sieve.len()), 0);
            let found = disk.read(span.start, &mut sieve[..span.len()])?;
            for piece in group {
                let piece = &sieve[found.min(piece.start - span.start)..found.min(piece.end - span.start)];
                bytes[done..done + piece.len()].copy_from_slice(piece);
                done += piece.len();
            }
            found
        };
        if found < span.len() {
            break;
        }
    }
    Ok(done)
}

/// Writes `bytes` to `pieces`. Returns how many that were: all.
pub fn write(disk: &Disk, hints: &Hints, pieces: &[Piece], bytes: &[u8]) -> Result<usize> {
    let mut done = 0;
    for group in groups(pieces, hints.joins[1], NEAR.0, REACH) {
        let mut own = &bytes[done..][..group.iter().map(Piece::len).sum()];
        done += own.len();
        if group.len() < MANY || !disk.write_mapped(group, own)? {
            for piece in group {
                disk.write(piece.start, own.split_off(..piece.len()).expect("bytes for each piece"))?;
            }
        }
    }
    Ok(done)
}
