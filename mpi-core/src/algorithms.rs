//! The names of collectives and their algorithms, and a job's choices among them.

use std::any::Any;
use std::sync::Arc;

use derive_more::Display;

use crate::{Result, error};

/// A collective, with its `v` and `w` forms. It is shown as settings name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[display(rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is the call of that name")]
pub enum Kind {
    Barrier,
    Bcast,
    Reduce,
    Allreduce,
    ReduceScatter,
    Scan,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    #[display("neighbors")]
    Neighbours,
}

impl Kind {
    /// Those that have a choice of algorithms.
    pub const ALL: [Self; 10] = {
        use Kind::*;
        [Barrier, Bcast, Reduce, Allreduce, ReduceScatter, Scan, Gather, Scatter, Allgather, Alltoall]
    };
    pub(crate) const COUNT: usize = Self::Neighbours as usize + 1;

    /// Its built-in algorithms.
    pub fn algorithms(self) -> &'static [Algorithm] {
        use Algorithm::*;
        match self {
            Self::Barrier => &[Dissemination, Direct, Binomial, Knomial, Flat, TwoLevel, Shared],
            Self::Bcast => &[Binomial, Knomial, Flat, ScatterAllgather, TwoLevel, Shared],
            Self::Reduce => &[Binomial, Knomial, Flat, ScatterGather, TwoLevel, Shared],
            Self::Allreduce => &[Doubling, Direct, ReduceBcast, ScatterAllgather, TwoLevel, Shared],
            Self::ReduceScatter => &[Direct, Halving, ViaReduce],
            Self::Scan => &[Doubling, Chain],
            Self::Gather | Self::Scatter => &[Binomial, Knomial, Flat, TwoLevel],
            Self::Allgather => &[Direct, Bruck, Ring, TwoLevel, Shared],
            Self::Alltoall => &[Pairwise, Bruck, Shared],
            Self::Neighbours => &[],
        }
    }
}

/// A built-in way to do a collective. [`Kind::algorithms`] says which has which.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[display(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Algorithm {
    /// A tree in which a rank has one child at each level.
    Binomial,
    /// A tree in which it has several.
    Knomial,
    /// A tree in which all are children of the root.
    Flat,
    /// Every rank sends to every other at once.
    Direct,
    /// Signals go round the ring over growing distances.
    Dissemination,
    /// Whole vectors go over doubling distances.
    Doubling,
    /// Ever fewer blocks go over halving distances.
    Halving,
    /// Blocks are forwarded together over doubling distances.
    Bruck,
    /// Blocks go from each rank to the next, round the ring.
    Ring,
    /// Pieces go from each rank to the next, from the first to the last.
    Chain,
    /// Ranks swap blocks in pairs.
    Pairwise,
    /// Each rank gets a share of the result, and gives it to all.
    ScatterAllgather,
    /// Each rank gets a share of the result, and gives it to the root.
    ScatterGather,
    /// A reduction to one rank, which broadcasts the result.
    ReduceBcast,
    /// A reduction to one rank, which scatters the result.
    ViaReduce,
    /// Within each host, and among one leader from each.
    TwoLevel,
    /// On flags and buffers that the ranks of a host share.
    Shared,
}

/// The algorithms that replace the default choice. They must be the same on every rank.
#[derive(Clone, Debug, Default)]
pub struct Algorithms {
    /// Whether empty blocks and vectors are sent, so that a rank which expects more finds out.
    pub sends_empty: bool,
    chosen: [Option<Algorithm>; Kind::COUNT],
    /// A user's algorithms, of types that only the collectives know.
    pub(crate) custom: [Option<Arc<dyn Any + Send + Sync>>; Kind::COUNT],
    /// Likewise, what does collectives in shared memory.
    pub(crate) shared: Option<Arc<dyn Any + Send + Sync>>,
}

impl Algorithms {
    /// The collectives, each with the name of its algorithm, in a list such as `allreduce=doubling,bcast=flat`.
    /// `auto` is the empty list.
    pub fn entries(list: &str) -> Result<Vec<(Kind, &str)>> {
        let kinds = [&Kind::ALL[..], &[Kind::Neighbours]].concat();
        let entries = list.split(',').map(str::trim).filter(|entry| !matches!(*entry, "" | "auto"));
        let entries = entries.map(|entry| match entry.split_once('=') {
            Some((kind, name)) => Ok((find(kind, "the collectives", &kinds)?, name.trim())),
            None => Err(error!(Arg, "{entry:?} is not of the form allreduce=doubling")),
        });
        entries.collect()
    }

    /// Has the built-in algorithm of this `name` do `kind`.
    pub fn choose(&mut self, kind: Kind, name: &str) -> Result<()> {
        let algorithm = find(name, &format!("the algorithms of {kind}"), kind.algorithms())?;
        self.chosen[kind as usize] = Some(algorithm);
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn is_default(&self, kind: Kind) -> bool {
        self.chosen(kind).is_none() && self.custom[kind as usize].is_none()
    }

    #[inline(always)]
    #[doc(hidden)]
    pub fn chosen(&self, kind: Kind) -> Option<Algorithm> {
        self.chosen[kind as usize]
    }
}

fn find<T: Copy + ToString>(word: &str, among: &str, all: &[T]) -> Result<T> {
    let names = Vec::from_iter(all.iter().map(T::to_string));
    let found = names.iter().position(|name| name.eq_ignore_ascii_case(word.trim())).map(|it| all[it]);
    found.ok_or_else(|| error!(Arg, "{word:?} is not among {among}, which are {}", names.join(", ")))
}
