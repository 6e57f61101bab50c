//! The three kinds of topology, and a rank's neighbours in each.

use shrimpi_core::comm::Neighbours;

use crate::{Adjacency, Cartesian, Graph, Link};

/// The shape that a communicator's ranks form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Topology {
    /// A grid.
    Cartesian(Cartesian),
    /// A graph that every rank knows in full.
    Graph(Graph),
    /// A graph of which each rank knows its own edges.
    Distributed(Adjacency),
}

impl Topology {
    pub(crate) fn neighbours(&self, rank: usize) -> Neighbours {
        let ranks = |links: &[Link]| links.iter().map(|link| link.rank).enumerate().collect();
        let (receives, sends): (Vec<_>, Vec<_>) = match self {
            Self::Cartesian(grid) => return grid.neighbours(rank),
            Self::Graph(graph) => {
                let both: Vec<_> = graph.edges_of(rank).iter().copied().enumerate().collect();
                (both.clone(), both)
            }
            Self::Distributed(adjacency) => (ranks(&adjacency.sources), ranks(&adjacency.destinations)),
        };
        Neighbours { indegree: receives.len(), outdegree: sends.len(), receives, sends }
    }
}

impl Cartesian {
    pub(crate) fn neighbours(&self, rank: usize) -> Neighbours {
        let blocks: Vec<_> =
            (0..self.axes().len()).flat_map(|index| self.either_side(rank, index, 1)).collect();
        let (degree, entry) = (blocks.len(), |block: usize| Some((block, blocks[block]?)));
        // What a rank sends downwards arrives from above. That matters where one rank is on both
        // sides, so the receives of each dimension are posted the other way round.
        let receives = (0..degree).filter_map(|block| entry(block ^ 1)).collect();
        Neighbours {
            indegree: degree,
            outdegree: degree,
            receives,
            sends: (0..degree).filter_map(entry).collect(),
        }
    }
}
