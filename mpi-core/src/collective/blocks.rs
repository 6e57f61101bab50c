//! A buffer for each rank.

use std::ops::Range;

use smallvec::SmallVec;

use crate::{Buffer, Result, error};

/// One block of bytes for each rank of a group, or for each neighbour.
///
/// Even blocks allow more algorithms. So if one rank gives a call even blocks, all must, even those
/// whose blocks the call ignores.
#[derive(Clone)]
pub struct Blocks(Layout);

#[derive(Clone)]
enum Layout {
    /// The end of `whole` may cut the last ones short.
    Even {
        whole: Buffer,
        len: usize,
    },
    /// `cuts` has where each block begins, and where the last ends.
    Packed {
        whole: Buffer,
        cuts: SmallVec<[usize; 5]>,
    },
    Listed(SmallVec<[Buffer; 2]>),
}

impl Blocks {
    /// `whole`, cut every `len` packed bytes.
    #[inline(always)]
    pub fn even(whole: Buffer, len: usize) -> Self {
        Self(Layout::Even { whole, len })
    }

    /// `whole`, cut into blocks of these lengths in packed bytes.
    #[inline]
    pub fn packed(whole: Buffer, lens: impl IntoIterator<Item = usize>) -> Self {
        let (mut cuts, mut end) = (SmallVec::new(), 0usize);
        cuts.push(0);
        for len in lens {
            end = end.saturating_add(len);
            cuts.push(end);
        }
        Self(Layout::Packed { whole, cuts })
    }

    /// Blocks that lie anywhere.
    #[inline]
    pub fn listed(blocks: impl IntoIterator<Item = Buffer>) -> Self {
        Self(Layout::Listed(blocks.into_iter().collect()))
    }

    /// `count` blocks that lie anywhere, unless `block` fails for one.
    #[inline(always)]
    pub fn try_listed<E>(count: usize, mut block: impl FnMut(usize) -> Result<Buffer, E>) -> Result<Self, E> {
        let mut blocks = SmallVec::with_capacity(count);
        for index in 0..count {
            blocks.push(block(index)?);
        }
        Ok(Self(Layout::Listed(blocks)))
    }

    /// `whole` in `count` nearly even blocks, each of whole items of `item` bytes.
    pub(super) fn shares(whole: &Buffer, count: usize, item: usize) -> Self {
        // Blocks that begin on a cache line are not written by two ranks' copies at once.
        let unit = if item.is_power_of_two() { item.max(64) } else { item };
        Self::even(whole.clone(), whole.len().div_ceil(count).next_multiple_of(unit))
    }

    /// Block number `index`.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Buffer {
        match &self.0 {
            Layout::Listed(blocks) => blocks[index].clone(),
            _ => self.run(index..index + 1),
        }
    }

    /// The length of each block, if they are even.
    #[inline(always)]
    pub fn even_len(&self) -> Option<usize> {
        match self.0 {
            Layout::Even { len, .. } => Some(len),
            _ => None,
        }
    }

    /// The bytes in all blocks together.
    #[inline(always)]
    pub(super) fn total(&self) -> usize {
        match &self.0 {
            Layout::Even { whole, .. } | Layout::Packed { whole, .. } => whole.len(),
            Layout::Listed(blocks) => blocks.iter().fold(0, |sum, block| sum.saturating_add(block.len())),
        }
    }

    /// The buffer that the blocks are cut from, unless they are listed.
    #[inline(always)]
    pub fn whole(&self) -> Option<&Buffer> {
        match &self.0 {
            Layout::Even { whole, .. } | Layout::Packed { whole, .. } => Some(whole),
            Layout::Listed(_) => None,
        }
    }

    /// Consecutive blocks as one buffer. They must not be listed.
    #[inline(always)]
    pub(super) fn run(&self, blocks: Range<usize>) -> Buffer {
        let (whole, start, end) = match &self.0 {
            Layout::Even { whole, len } => {
                (whole, whole.len().min(blocks.start * len), whole.len().min(blocks.end * len))
            }
            Layout::Packed { whole, cuts } => (whole, cuts[blocks.start], cuts[blocks.end]),
            Layout::Listed(_) => unreachable!("listed blocks are packed before they are joined"),
        };
        whole.slice(start, end - start)
    }

    /// Blocks of the same lengths, cut from `whole`.
    pub(super) fn over(&self, whole: &Buffer) -> Self {
        let whole = whole.clone();
        match &self.0 {
            Layout::Even { len, .. } => Self::even(whole, *len),
            Layout::Packed { cuts, .. } => Self(Layout::Packed { whole, cuts: cuts.clone() }),
            Layout::Listed(blocks) => Self::packed(whole, blocks.iter().map(Buffer::len)),
        }
    }

    /// Fails unless there are exactly `count` blocks.
    #[inline(always)]
    pub(super) fn check(&self, count: usize) -> Result<()> {
        let fits = match &self.0 {
            Layout::Even { whole, len } => len.checked_mul(count) == Some(whole.len()),
            Layout::Packed { whole, cuts } => cuts.len() == count + 1 && cuts[count] == whole.len(),
            Layout::Listed(blocks) => blocks.len() == count,
        };
        if fits { Ok(()) } else { Err(self.misfit(count)) }
    }

    #[cold]
    fn misfit(&self, count: usize) -> crate::Error {
        error!(Count, "the counts do not cut {} bytes into {count} blocks, one for each rank", self.total())
    }
}

/// `0..len` in consecutive pieces of about `most` bytes, each of whole items: their offsets and lengths.
/// There is at least one.
pub(super) fn pieces(len: usize, most: usize, item: usize) -> impl Iterator<Item = (usize, usize)> {
    let step = most.next_multiple_of(item);
    (0..len.max(1)).step_by(step).map(move |offset| (offset, step.min(len - offset)))
}
