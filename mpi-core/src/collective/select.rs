//! Which algorithm runs when, and every other number that tunes the collectives.
//!
//! The first rule that fits wins. A rule may look only at what is the same on every rank. They
//! are for calls that go by messages: a blocking call on one host is first offered to `shared`.
//!
//! On one host a send costs a sixth of a round, so few rounds beat few messages up to `FEW` ranks.
//! When ranks share CPUs, every round costs each of them a context switch.

use super::Algorithm::{self, *};
use super::{Blocks, Kind, Reach, Team};
use crate::Buffer;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const ANY: usize = usize::MAX;

/// Up to so many ranks on a host, all may send to all.
const FEW: usize = 8;
/// Up to so many, one may serve all.
const SOME: usize = 32;

/// The k of k-nomial trees. A power of two.
pub const RADIX: usize = 8;
/// The k of the dissemination barrier, on one host and across hosts.
pub const BARRIER_RADIX: (usize, usize) = (4, 2);
/// Recursive doubling takes a vector in pieces of this size, which bounds its temporary memory.
pub const DOUBLING_PIECE: usize = 512 * KIB;
/// A rank's share of each piece of a long reduction: it is still in L2 when it is sent on.
pub const SHARE: usize = 256 * KIB;
/// The longest such piece, however many ranks share it.
pub const LONGEST_PIECE: usize = 16 * MIB;
/// The pieces that travel along a chain.
pub const CHAIN_PIECE: usize = 128 * KIB;
/// The pieces in which scattered items are laid out for an operation.
pub const STAGED_PIECE: usize = 32 * KIB;
/// The most pairs that a rank swaps blocks with at once.
pub const WINDOW: usize = 32;
/// In place, fewer: no more than have about this many bytes to set aside.
pub const WINDOW_BYTES: usize = 256 * KIB;

#[derive(Clone, Copy)]
enum Place {
    Anywhere,
    OneHost,
    /// On one host, in a job with more ranks than CPUs.
    Crowded,
    /// On several hosts, of which some have several ranks.
    SharedHosts,
}
use Place::*;

/// An algorithm; where it is good; and up to how many ranks and bytes.
struct Rule(Algorithm, Place, usize, usize);

#[inline(always)]
const fn rules(kind: Kind) -> &'static [Rule] {
    match kind {
        Kind::Barrier => &[
            Rule(Direct, Anywhere, 2, ANY),
            Rule(TwoLevel, Anywhere, ANY, ANY),
            Rule(Direct, OneHost, FEW, ANY),
            Rule(Flat, Crowded, ANY, ANY),
            Rule(Dissemination, Anywhere, ANY, ANY),
        ],
        Kind::Bcast => &[
            Rule(Binomial, Anywhere, 2, ANY),
            Rule(TwoLevel, Anywhere, ANY, ANY),
            Rule(Flat, Crowded, SOME, 4 * KIB),
            Rule(Knomial, Crowded, ANY, 4 * KIB),
            Rule(Binomial, Crowded, ANY, ANY),
            Rule(Knomial, OneHost, ANY, KIB),
            Rule(Binomial, Anywhere, ANY, 64 * KIB),
            Rule(Binomial, OneHost, FEW, 512 * KIB),
            Rule(ScatterAllgather, Anywhere, ANY, ANY),
        ],
        Kind::Reduce => &[
            Rule(Binomial, Anywhere, 2, ANY),
            Rule(TwoLevel, Anywhere, ANY, ANY),
            Rule(Flat, Crowded, SOME, 16 * KIB),
            Rule(Knomial, OneHost, ANY, KIB),
            Rule(Binomial, Anywhere, ANY, 32 * KIB),
            Rule(Binomial, Crowded, ANY, ANY),
            Rule(ScatterGather, Anywhere, ANY, ANY),
        ],
        Kind::Allreduce => &[
            Rule(Doubling, Anywhere, 2, DOUBLING_PIECE),
            Rule(ScatterAllgather, OneHost, 2, ANY),
            Rule(Doubling, Anywhere, 2, ANY),
            Rule(TwoLevel, Anywhere, ANY, ANY),
            Rule(Direct, OneHost, FEW, 256),
            Rule(ReduceBcast, Crowded, ANY, 16 * KIB),
            Rule(Doubling, Anywhere, ANY, 8 * KIB),
            Rule(Doubling, Anywhere, FEW, 16 * KIB),
            Rule(ScatterAllgather, Anywhere, ANY, ANY),
        ],
        // The bytes are those of all blocks together.
        Kind::ReduceScatter => &[
            Rule(Direct, Anywhere, 3, ANY),
            Rule(ViaReduce, SharedHosts, ANY, ANY),
            Rule(Direct, OneHost, FEW, ANY),
            Rule(ViaReduce, Crowded, ANY, 16 * KIB),
            Rule(Direct, Crowded, SOME, ANY),
            Rule(Halving, Anywhere, ANY, ANY),
            Rule(ViaReduce, Anywhere, ANY, 8 * KIB),
            Rule(Direct, Anywhere, ANY, ANY),
        ],
        Kind::Scan => &[
            Rule(Doubling, Anywhere, 2, ANY),
            Rule(Chain, Anywhere, 3, ANY),
            Rule(Doubling, Anywhere, ANY, 128 * KIB),
            Rule(Chain, Anywhere, FEW, ANY),
            Rule(Doubling, Anywhere, ANY, 2 * MIB),
            Rule(Chain, Anywhere, 8 * SOME, ANY),
            Rule(Doubling, Anywhere, ANY, ANY),
        ],
        // The bytes are those of one block.
        Kind::Gather | Kind::Scatter => &[
            Rule(Flat, Anywhere, 3, ANY),
            Rule(TwoLevel, Anywhere, ANY, 2 * KIB),
            Rule(Flat, OneHost, SOME, ANY),
            Rule(Knomial, OneHost, ANY, 256),
            Rule(Flat, OneHost, ANY, ANY),
            Rule(Binomial, Anywhere, ANY, 2 * KIB),
            Rule(Flat, Anywhere, ANY, ANY),
        ],
        // The bytes are those of all blocks together.
        Kind::Allgather => &[
            Rule(Direct, Anywhere, 2, ANY),
            Rule(TwoLevel, Anywhere, ANY, ANY),
            Rule(Direct, OneHost, FEW, ANY),
            Rule(Direct, Crowded, SOME, ANY),
            Rule(Bruck, Anywhere, ANY, 2 * MIB),
            Rule(Bruck, Crowded, ANY, ANY),
            Rule(Ring, Anywhere, 8 * SOME, ANY),
            Rule(Bruck, Anywhere, ANY, ANY),
        ],
        // The bytes are those of one block.
        Kind::Alltoall => &[
            Rule(Pairwise, Anywhere, FEW, ANY),
            Rule(Pairwise, OneHost, SOME, ANY),
            Rule(Bruck, Anywhere, ANY, 256),
            Rule(Pairwise, Anywhere, ANY, ANY),
        ],
        Kind::Neighbours => &[],
    }
}

impl Team<'_> {
    /// The algorithm for `bytes` bytes of `kind`, among those that the call's arguments allow.
    #[inline(always)]
    pub(super) fn select(self, kind: Kind, bytes: usize, allows: impl Fn(Algorithm) -> bool) -> Algorithm {
        let usable = |algorithm| {
            algorithm != Shared && (algorithm != TwoLevel || self.reach == Reach::Both) && allows(algorithm)
        };
        if let Some(chosen) = self.comm().algorithms().chosen(kind).filter(|&chosen| usable(chosen)) {
            return chosen;
        }
        let fits = |&&Rule(algorithm, place, most_ranks, most_bytes): &&Rule| {
            let is_there = match place {
                Anywhere => true,
                SharedHosts => self.reach == Reach::Both,
                OneHost => self.reach == Reach::Host,
                Crowded => self.reach == Reach::Host && self.runtime().is_crowded(),
            };
            self.size() <= most_ranks && bytes <= most_bytes && is_there && usable(algorithm)
        };
        rules(kind).iter().find(fits).expect("the last rule fits every call").0
    }

    /// The algorithm for a gather or a scatter, and the length of a block. Only the root knows the
    /// lengths of uneven blocks, so they cannot be forwarded.
    #[inline(always)]
    pub(super) fn select_rooted(
        self,
        kind: Kind,
        root: usize,
        blocks: &Blocks,
        own: &Option<Buffer>,
    ) -> (Algorithm, usize) {
        let Some(even) = blocks.even_len() else { return (Flat, 0) };
        let len = own.as_ref().filter(|_| self.rank() != root).map_or(even, Buffer::len);
        (if self.skips(len) { Flat } else { self.select(kind, len, |_| true) }, len)
    }
}
