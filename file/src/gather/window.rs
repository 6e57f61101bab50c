//! An aggregator's image of a part of the file, and which bytes of it ranks have given.

use bytemuck::{Pod, Zeroable};
use shrimpi_core::Result;
use shrimpi_core::datatype::Runs;

use crate::Hints;
use crate::direct::{self, BATCH};
use crate::disk::Disk;
use crate::view::Piece;

/// Evenly spaced pieces of a window, as they travel: their start, length, stride and count.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Row([u32; 4]);

impl Row {
    /// Rising `runs` from `start` in their window on.
    pub fn new(start: usize, runs: Runs) -> Self {
        Self([start as u32, runs.len as u32, runs.stride as u32, runs.count as u32])
    }

    /// Visits the start and the length of each piece. The commonest lengths get a loop of their own,
    /// in which a copy is one instruction.
    #[inline(always)]
    fn each(self, mut visit: impl FnMut(usize, usize)) {
        let [first, len, stride, count] = self.0.map(|number| number as usize);
        let starts = (0..count).map(|i| first + i * stride);
        match len {
            4 => starts.for_each(|start| visit(start, 4)),
            8 => starts.for_each(|start| visit(start, 8)),
            _ => starts.for_each(|start| visit(start, len)),
        }
    }
}

#[derive(Default)]
pub struct Window {
    /// The offset of the window, and so of the image.
    base: usize,
    /// The part of the image in use.
    used: Piece,
    image: Vec<u8>,
    /// How far the image holds what was read.
    loaded: usize,
    /// A bit for each byte of the image that is to be written.
    given: Vec<u64>,
    /// One rank's pieces, and their bytes.
    rows: Vec<Row>,
    bytes: Vec<u8>,
}

impl Window {
    /// Begins a round in which `span` of the window at `base` is used.
    pub fn open(&mut self, base: usize, span: Piece) {
        (self.base, self.used, self.loaded) = (base, span.start - base..span.end - base, 0);
        grow(&mut self.image, self.used.end);
        self.given.clear();
        self.given.resize(self.used.end.div_ceil(64), 0);
    }

    /// The place for the next rank's rows, and for their bytes.
    pub fn room(&mut self, rows: usize, bytes: usize) -> (&mut [Row], &mut [u8]) {
        self.rows.resize(rows, Row::zeroed());
        grow(&mut self.bytes, bytes);
        (&mut self.rows, &mut self.bytes[..bytes])
    }

    pub fn load(&mut self, disk: &Disk) -> Result<()> {
        self.loaded =
            self.used.start + disk.read(self.base + self.used.start, &mut self.image[self.used.clone()])?;
        Ok(())
    }

    /// The bytes of the rank's rows, as far as the file has them.
    pub fn take(&mut self) -> &[u8] {
        let (image, bytes, mut done) = (&self.image[..self.loaded], &mut self.bytes[..], 0);
        for row in &self.rows {
            row.each(|start, len| {
                let mut copy = |piece: &[u8]| {
                    bytes[done..done + piece.len()].copy_from_slice(piece);
                    done += piece.len();
                };
                match image.get(start..start + len) {
                    Some(whole) => copy(whole),
                    None => copy(image.get(start..).unwrap_or_default()),
                }
            });
        }
        &self.bytes[..done]
    }

    /// Puts the rank's bytes where its rows say.
    pub fn put(&mut self) {
        let (image, given, bytes, mut done) = (&mut self.image[..], &mut self.given[..], &self.bytes[..], 0);
        for row in &self.rows {
            row.each(|start, len| {
                image[start..start + len].copy_from_slice(&bytes[done..done + len]);
                mark(given, start, start + len - 1);
                done += len;
            });
        }
    }

    /// Writes the bytes that were given. Those of a batch of stretches are first moved together.
    pub fn store(&mut self, disk: &Disk, hints: &Hints) -> Result<()> {
        let (mut pieces, mut start) = (Vec::new(), self.used.start);
        while start < self.used.end {
            let mut packed = start..start;
            pieces.clear();
            while start < self.used.end && pieces.len() < BATCH {
                let end = self.next(start, false);
                if packed.end != start {
                    self.image.copy_within(start..end, packed.end);
                }
                pieces.push(self.base + start..self.base + end);
                (packed.end, start) = (packed.end + end - start, self.next(end, true));
            }
            direct::write(disk, hints, &pieces, &self.image[packed])?;
        }
        Ok(())
    }

    /// The first byte from `start` on that `is_given`, or is not; else the end of those in use.
    fn next(&self, start: usize, is_given: bool) -> usize {
        let flip = if is_given { 0 } else { u64::MAX };
        let found = self.given.iter().enumerate().skip(start / 64).find_map(|(index, word)| {
            let bits = (word ^ flip) & u64::MAX << start.saturating_sub(64 * index);
            (bits != 0).then(|| 64 * index + bits.trailing_zeros() as usize)
        });
        found.unwrap_or(self.used.end)
    }
}

/// Makes `bytes` at least so long. What they hold is lost.
fn grow(bytes: &mut Vec<u8>, len: usize) {
    if bytes.len() < len {
        *bytes = vec![0; len];
    }
}

/// Sets the bits from `first` to `last`.
#[inline(always)]
fn mark(bits: &mut [u64], first: usize, last: usize) {
    let (from, to) = (u64::MAX << (first % 64), u64::MAX >> (63 - last % 64));
    if first / 64 == last / 64 {
        bits[first / 64] |= from & to;
    } else {
        bits[first / 64] |= from;
        bits[first / 64 + 1..last / 64].fill(u64::MAX);
        bits[last / 64] |= to;
    }
}
