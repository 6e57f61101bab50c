//! Writes many small pieces of a local file at once, and none of the bytes between them.
//!
//! No system call scatters over a file, but one does over memory. So a part of the file is mapped, and
//! `process_vm_readv` copies from this process into it. Where a store of our own would raise `SIGBUS`,
//! as when the disk is full or the file was cut short, the kernel's copy just stops.

use std::fs::File;
use std::ptr;

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use crate::view::Piece;

/// The most that the pieces of one write span.
pub const REACH: usize = 4 << 20;
/// From a multiple of `REACH` on, so much holds them all.
const LEN: usize = 2 * REACH;

/// It is kept between writes, for its page faults cost more than the copy.
#[derive(Default)]
pub struct Mapping {
    /// The offset in the file and the address, of `LEN` bytes.
    place: Option<(usize, usize)>,
    is_refused: bool,
}

impl Mapping {
    /// Copies `bytes` to rising `pieces`, one or more, which lie within the file. Returns whether all went.
    pub fn write(&mut self, file: &File, pieces: &[Piece], mut bytes: &[u8]) -> bool {
        let span = pieces[0].start..pieces[pieces.len() - 1].end;
        let Some((offset, address)) = self.cover(file, span) else { return false };
        let vector =
            |address, iov_len| libc::iovec { iov_base: ptr::with_exposed_provenance_mut(address), iov_len };
        pieces.chunks(libc::UIO_MAXIOV as usize).all(|pieces| {
            let targets: Vec<_> =
                pieces.iter().map(|it| vector(address + (it.start - offset), it.len())).collect();
            let source =
                bytes.split_off(..pieces.iter().map(Piece::len).sum()).expect("bytes for each piece");
            let source = vector(source.as_ptr().expose_provenance(), source.len());
            // SAFETY: the targets lie in the mapping, to which there is no reference, and the source is only read.
            let copied = unsafe {
                libc::process_vm_readv(libc::getpid(), targets.as_ptr(), targets.len() as _, &source, 1, 0)
            };
            self.is_refused = copied < 0;
            copied == source.iov_len.cast_signed()
        })
    }

    fn cover(&mut self, file: &File, span: Piece) -> Option<(usize, usize)> {
        assert!(span.len() <= REACH);
        if !self.is_refused
            && self.place.is_none_or(|(offset, _)| span.start < offset || span.end > offset + LEN)
        {
            let (offset, rights) = (span.start / REACH * REACH, ProtFlags::READ | ProtFlags::WRITE);
            // SAFETY: the kernel chooses the address, so nothing is replaced.
            let address =
                unsafe { mmap(ptr::null_mut(), LEN, rights, MapFlags::SHARED, file, offset as u64) };
            let place = address.ok().map(|address| (offset, address.expose_provenance()));
            *self = Self { place, is_refused: place.is_none() };
        }
        self.place.filter(|_| !self.is_refused)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if let Some((_, address)) = self.place {
            // SAFETY: it is this value's own mapping, to which there is no reference.
            let _ = unsafe { munmap(ptr::with_exposed_provenance_mut(address), LEN) };
        }
    }
}
