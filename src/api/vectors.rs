//! Collectives on vectors whose lengths only their senders know. Each sends the lengths first.

use shrimpi_core::{Result, ensure};

use super::data::zero;
use crate::{Comm, Data};

/// A length that says that the root has made a mistake, so that no rank waits for its items.
const REFUSED: usize = usize::MAX;

fn cut<T: Data>(all: &[T], counts: &[usize]) -> Vec<Vec<T>> {
    let mut rest = all;
    counts.iter().map(|&count| rest.split_off(..count).unwrap_or_default().to_vec()).collect()
}

/// The items of all `parts`, and the counts for `size` ranks.
fn join<T: Data>(parts: &[impl AsRef<[T]>], size: usize) -> (Vec<T>, Vec<usize>) {
    let counts = Vec::from_iter(parts.iter().map(|part| part.as_ref().len()));
    let mut all = Vec::with_capacity(counts.iter().sum());
    parts.iter().for_each(|part| all.extend_from_slice(part.as_ref()));
    (all, if counts.len() == size { counts } else { vec![REFUSED; size] })
}

/// Collectives on vectors of any length, within one group.
impl Comm {
    /// Makes `items` the root's, length and all.
    pub fn bcast_vec<T: Data>(&self, items: &mut Vec<T>, root: usize) -> Result<()> {
        self.core.require_intra()?;
        let mut len = items.len();
        self.bcast(&mut len, root)?;
        items.resize(len, zero());
        self.bcast(items, root)
    }

    /// Gives the root every rank's `items`, in rank order. The others get none.
    pub fn gather_vecs<T: Data>(&self, items: &[T], root: usize) -> Result<Vec<Vec<T>>> {
        self.core.require_intra()?;
        let mut counts = vec![0; if self.rank() == root { self.size() } else { 0 }];
        self.gather(&items.len(), &mut counts, root)?;
        let mut all = vec![zero(); counts.iter().sum()];
        self.gatherv(items, &mut all, &counts, root).map(|()| cut(&all, &counts))
    }

    /// Every rank's `items`, in rank order.
    pub fn allgather_vecs<T: Data>(&self, items: &[T]) -> Result<Vec<Vec<T>>> {
        let counts = self.allgather_value(items.len())?;
        let mut all = vec![zero(); counts.iter().sum()];
        self.allgatherv(items, &mut all, &counts).map(|()| cut(&all, &counts))
    }

    /// Gives each rank one of the root's `parts`. Other ranks' are ignored.
    pub fn scatter_vecs<T: Data>(&self, parts: &[impl AsRef<[T]>], root: usize) -> Result<Vec<T>> {
        self.core.require_intra()?;
        let (size, mut len) = (self.size(), 0);
        let (all, counts) = if self.rank() == root { join(parts, size) } else { Default::default() };
        self.scatter(&counts, &mut len, root)?;
        ensure!(len != REFUSED, Count, "the root does not have one part for each of the {size} ranks");
        let mut own = vec![zero(); len];
        self.scatterv(&all, &counts, &mut own, root).map(|()| own)
    }

    /// Sends one of `parts` to each rank, and returns theirs, both in rank order.
    pub fn alltoall_vecs<T: Data>(&self, parts: &[impl AsRef<[T]>]) -> Result<Vec<Vec<T>>> {
        self.core.require_intra()?;
        let size = self.size();
        let ((all, counts), mut theirs) = (join(parts, size), vec![0; size]);
        self.alltoall(&counts, &mut theirs)?;
        for (rank, &len) in theirs.iter().enumerate() {
            ensure!(len != REFUSED, Count, "rank {rank} does not have one part for each of the {size} ranks");
        }
        let mut received = vec![zero(); theirs.iter().sum()];
        self.alltoallv(&all, &counts, &mut received, &theirs).map(|()| cut(&received, &theirs))
    }
}
