//! The k-nomial tree that rooted collectives share.
//!
//! The ranks are cut into aligned blocks of 1, k, k², … The root leads the blocks that it is in, and
//! every other block is led by its first rank. A leader's children lead the other blocks within its
//! own. So every subtree is a range of ranks, whichever the root is: reductions keep rank order, and
//! gathers need no rotation.

use std::ops::Range;

use super::select::RADIX;
use super::{Algorithm, Team};

/// One rank's view of the tree.
#[derive(Clone, Copy)]
pub(super) struct Tree {
    rank: usize,
    size: usize,
    root: usize,
    /// k is 2 to this power.
    bits: u32,
    /// This rank leads a block of k to this power.
    height: u32,
}

impl Tree {
    /// The tree of [`Algorithm::Flat`] or [`Algorithm::Knomial`], or else the binomial one.
    #[inline(always)]
    pub fn new(team: Team<'_>, root: usize, shape: Algorithm) -> Self {
        let bits = match shape {
            Algorithm::Flat => 31,
            Algorithm::Knomial => RADIX.ilog2(),
            _ => 1,
        };
        let mut tree = Self { rank: team.rank(), size: team.size(), root, bits, height: 0 };
        while 1 << (tree.height * bits) < tree.size && tree.leader(tree.rank, tree.height + 1) == tree.rank {
            tree.height += 1;
        }
        tree
    }

    /// The leader of the block at `level` that `rank` is in.
    #[inline(always)]
    fn leader(&self, rank: usize, level: u32) -> usize {
        let block = self.block(rank, level);
        if block.contains(&self.root) { self.root } else { block.start }
    }

    /// The block at `level` that `rank` is in.
    #[inline(always)]
    pub fn block(&self, rank: usize, level: u32) -> Range<usize> {
        let len = 1 << (level * self.bits);
        let start = rank & !(len - 1);
        start..self.size.min(start + len)
    }

    /// This rank and all below it.
    #[inline(always)]
    pub fn subtree(&self) -> Range<usize> {
        self.block(self.rank, self.height)
    }

    #[inline(always)]
    pub fn parent(&self) -> Option<usize> {
        (self.rank != self.root).then(|| self.leader(self.rank, self.height + 1))
    }

    /// The levels at which this rank may have children, from the smallest subtrees up.
    #[inline(always)]
    pub fn levels(&self) -> Range<u32> {
        0..self.height
    }

    /// The children that lead blocks at `level`. Each block borders on those before it, or on this rank's.
    #[inline(always)]
    pub fn children(&self, level: u32) -> impl ExactSizeIterator<Item = usize> + use<> {
        let (shift, ranks) = (level * self.bits, self.block(self.rank, level + 1));
        let (first, mine, last) = (ranks.start >> shift, self.rank >> shift, (ranks.end - 1) >> shift);
        (first..last).map(move |turn| (if turn < mine { first + mine - 1 - turn } else { turn + 1 }) << shift)
    }
}
