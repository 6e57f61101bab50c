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
        let ranks = |links: &[Link]| links.iter().map(|link| Some(link.rank)).collect();
        let both = |blocks: Vec<Option<usize>>| (blocks.clone(), blocks);
        let (sources, destinations) = match self {
            Self::Cartesian(grid) => {
                both((0..grid.axes.len()).flat_map(|index| grid.either_side(rank, index, 1)).collect())
            }
            Self::Graph(graph) => both(graph.edges_of(rank).iter().copied().map(Some).collect()),
            Self::Distributed(adjacency) => (ranks(&adjacency.sources), ranks(&adjacency.destinations)),
        };
        // What a rank of a grid sends downwards arrives from above. That matters where one rank is on both
        // sides, so the receives of each dimension are posted the other way round.
        let flip = usize::from(matches!(self, Self::Cartesian(_)));
        let (indegree, outdegree) = (sources.len(), destinations.len());
        let receives =
            (0..indegree).filter_map(|block| Some((block ^ flip, sources[block ^ flip]?))).collect();
        let sends = (0..outdegree).filter_map(|block| Some((block, destinations[block]?))).collect();
        Neighbours { indegree, outdegree, receives, sends }
    }
}
