//! Groups: ordered sets of the job's ranks (MPI 4.1 §7.3). Nothing here takes more than
//! `n log n` steps for `n` members.

#[cfg(test)]
mod tests;

use std::mem;
use std::sync::Arc;

use crate::{Result, ensure, error};

/// An ordered set of ranks of the job. Two are equal if they have the same members in the same order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    size: usize,
    /// Each member's rank in the job; `None` if that is always its rank in the group.
    members: Option<Arc<[u32]>>,
    /// The group's ranks, sorted by rank in the job; `None` if they are in that order already.
    sorted: Option<Arc<[u32]>>,
}

/// How alike two groups or two communicators are, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    /// The same communicator, or groups with the same members in the same order.
    Identical,
    /// Different communicators with the same members in the same order.
    Congruent,
    /// The same members in another order.
    Similar,
    /// Different members.
    Unequal,
}

impl Group {
    /// The job's first `size` ranks.
    pub fn first(size: usize) -> Self {
        Self { size, members: None, sorted: None }
    }

    /// These ranks of the job, which are all different.
    pub fn of(members: impl IntoIterator<Item = usize>) -> Self {
        let members: Vec<u32> = members.into_iter().map(|rank| rank as u32).collect();
        let ranks = 0..members.len() as u32;
        if members.iter().copied().eq(ranks.clone()) {
            return Self::first(members.len());
        }
        let sorted = (!members.is_sorted()).then(|| {
            let mut sorted: Vec<_> = ranks.collect();
            sorted.sort_unstable_by_key(|&rank| members[rank as usize]);
            sorted.into()
        });
        Self { size: members.len(), members: Some(members.into()), sorted }
    }

    /// The number of members.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// One more than the highest rank in the job of any member.
    pub fn end(&self) -> usize {
        self.members.as_ref().and_then(|it| it.iter().max()).map_or(self.size, |&last| last as usize + 1)
    }

    /// The rank in the job of member `rank`.
    #[inline(always)]
    pub fn job_rank(&self, rank: usize) -> Option<usize> {
        match &self.members {
            None => (rank < self.size).then_some(rank),
            Some(members) => members.get(rank).map(|&member| member as usize),
        }
    }

    /// The same, where a rank outside the group is an error.
    pub fn member(&self, rank: usize) -> Result<usize> {
        let (named, size) = (rank as isize, self.size);
        self.job_rank(rank).ok_or_else(|| error!(Rank, "there is no rank {named} in a group of size {size}"))
    }

    /// Each member's rank in the job.
    pub fn members(&self) -> impl Iterator<Item = usize> {
        (0..self.size).filter_map(|rank| self.job_rank(rank))
    }

    /// The rank in the group of a rank of the job, if it is a member.
    pub fn rank_of(&self, job_rank: usize) -> Option<usize> {
        let Some(members) = &self.members else { return (job_rank < self.size).then_some(job_rank) };
        let Some(sorted) = &self.sorted else {
            return members.binary_search_by_key(&job_rank, |&member| member as usize).ok();
        };
        let place = sorted.binary_search_by_key(&job_rank, |&rank| members[rank as usize] as usize).ok()?;
        Some(sorted[place] as usize)
    }

    /// Whether a rank of the job is a member.
    pub fn contains(&self, job_rank: usize) -> bool {
        self.rank_of(job_rank).is_some()
    }

    /// How alike the two are. Groups are never merely congruent.
    pub fn compare(&self, other: &Self) -> Likeness {
        if self == other {
            Likeness::Identical
        } else if self.size == other.size && self.members().all(|member| other.contains(member)) {
            Likeness::Similar
        } else {
            Likeness::Unequal
        }
    }

    /// Its members, then the rest of those of `other`.
    pub fn union(&self, other: &Self) -> Self {
        Self::of(self.members().chain(other.members().filter(|&member| !self.contains(member))))
    }

    /// Those of its members that are in `other`.
    pub fn intersection(&self, other: &Self) -> Self {
        Self::of(self.members().filter(|&member| other.contains(member)))
    }

    /// Those of its members that are not in `other`.
    pub fn difference(&self, other: &Self) -> Self {
        Self::of(self.members().filter(|&member| !other.contains(member)))
    }

    /// The members that have these ranks, in this order.
    pub fn include(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Self> {
        let (mut members, mut seen) = (Vec::new(), vec![false; self.size]);
        for rank in ranks {
            members.push(self.member(rank)?);
            ensure!(!mem::replace(&mut seen[rank], true), Rank, "rank {rank} is listed twice");
        }
        Ok(Self::of(members))
    }

    /// The members that have none of these ranks.
    pub fn exclude(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Self> {
        Ok(self.difference(&self.include(ranks)?))
    }
}
