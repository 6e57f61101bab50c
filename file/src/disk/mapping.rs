//! Writes many small pieces of a local file at once, and none of the bytes between them.
//!
//! No system call scatters over a file, but one does over memory. So a part of the file is mapped, and
//! `process_vm_readv` copies from this process into it. Where a store of our own would raise `SIGBUS`,
//! as when the disk is full or the file was cut short, the kernel's copy just stops.

use std::fs::File;

use memmap2::{MmapOptions, MmapRaw};

use crate::view::Piece;

/// The most that the pieces of one write span.
pub const REACH: usize = 4 << 20;
/// From a multiple of `REACH` on, so much holds them all.
const LEN: usize = 2 * REACH;

/// It is kept between writes, for its page faults cost more than the copy.
#[derive(Default)]
pub struct Mapping {
    /// `LEN` bytes, with their offset in the file.
    place: Option<(MmapRaw, usize)>,
    is_refused: bool,
}

impl Mapping {
    /// Copies `bytes` to rising `pieces`, one or more, which lie within the file. Returns whether all went.
    pub fn write(&mut self, file: &File, pieces: &[Piece], mut bytes: &[u8]) -> bool {
        let (start, end) = (pieces[0].start, pieces[pieces.len() - 1].end);
        assert!(end - start <= REACH);
        if !self.is_refused && self.place.as_ref().is_none_or(|&(_, at)| start < at || end > at + LEN) {
            let offset = start / REACH * REACH;
            let map = MmapOptions::new().offset(offset as u64).len(LEN).map_raw(file);
            *self = Self { is_refused: map.is_err(), place: map.ok().map(|map| (map, offset)) };
        }
        let (Some((map, offset)), false) = (&self.place, self.is_refused) else { return false };
        let vector = |base: *const u8, iov_len| libc::iovec { iov_base: base.cast_mut().cast(), iov_len };
        let target = |piece: &Piece| vector(map.as_ptr().wrapping_add(piece.start - offset), piece.len());
        pieces.chunks(libc::UIO_MAXIOV as usize).all(|pieces| {
            let targets = Vec::from_iter(pieces.iter().map(target));
            let len = pieces.iter().map(Piece::len).sum();
            let source = vector(bytes.split_off(..len).expect("bytes for each piece").as_ptr(), len);
            // SAFETY: the targets lie in the mapping, to which there is no reference, and the source is only read.
            let copied = unsafe {
                libc::process_vm_readv(libc::getpid(), targets.as_ptr(), targets.len() as _, &source, 1, 0)
            };
            self.is_refused = copied < 0;
            copied == len.cast_signed()
        })
    }
}
