//! Graphs that every rank knows in full (MPI 4.1 §8.5.3).

use shrimpi_core::{Result, ensure, error};

use crate::Edge;

/// Each rank's neighbours. A rank may be its own neighbour, or another's more than once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Graph {
    /// For each rank, where its neighbours stop in `edges`.
    pub ends: Vec<usize>,
    /// The neighbours of each rank in turn.
    pub edges: Vec<usize>,
}

impl Graph {
    /// Fails unless the two agree.
    pub fn new(ends: Vec<usize>, edges: Vec<usize>) -> Result<Self> {
        let are_totals = ends.is_sorted() && ends.last().copied().unwrap_or(0) == edges.len();
        ensure!(are_totals, Arg, "the index must hold running totals of the ranks' numbers of neighbours");
        if let Some(&rank) = edges.iter().find(|&&rank| rank >= ends.len()) {
            return Err(error!(Rank, "an edge leads to rank {} in a graph of {}", rank as isize, ends.len()));
        }
        Ok(Self { ends, edges })
    }

    /// The neighbours of `rank`.
    pub fn neighbours_of(&self, rank: usize) -> Result<&[usize]> {
        let size = self.ends.len();
        ensure!(rank < size, Rank, "there is no rank {} in a graph of {size}", rank as isize);
        Ok(self.edges_of(rank))
    }

    pub(crate) fn all_edges(&self) -> impl Iterator<Item = Edge> + Clone {
        let from = |source| move |&destination| Edge { source, destination, weight: 1 };
        (0..self.ends.len()).flat_map(move |source| self.edges_of(source).iter().map(from(source)))
    }

    pub(crate) fn edges_of(&self, rank: usize) -> &[usize] {
        &self.edges[rank.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[rank]]
    }
}
