//! Groups: ordered sets of the job's ranks.

use std::sync::Arc;

/// An ordered set of ranks of the job.
#[derive(Clone, Debug)]
pub struct Group {
    size: usize,
    /// Each member's rank in the job; `None` if that is its rank in the group.
    members: Option<Arc<[u32]>>,
}

impl Group {
    /// The job's first `size` ranks.
    pub fn first(size: usize) -> Self {
        Self { size, members: None }
    }

    /// These ranks of the job, which are all different.
    pub fn of(members: impl IntoIterator<Item = usize>) -> Self {
        let members: Arc<[u32]> = members.into_iter().map(|rank| rank as u32).collect();
        let in_order = members.iter().enumerate().all(|(rank, &member)| rank == member as usize);
        Self { size: members.len(), members: (!in_order).then_some(members) }
    }

    /// The number of members.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// The rank in the job of member `rank`.
    #[inline(always)]
    pub fn job_rank(&self, rank: usize) -> Option<usize> {
        match &self.members {
            None => (rank < self.size).then_some(rank),
            Some(members) => members.get(rank).map(|&member| member as usize),
        }
    }
}
