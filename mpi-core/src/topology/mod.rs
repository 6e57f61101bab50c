//! Virtual topologies: which ranks of a communicator are neighbours (MPI 4.1 §8). Ranks keep the
//! order that they have in the parent communicator.

mod balance;
mod cartesian;
mod distributed;
mod graph;
#[cfg(test)]
mod tests;

pub use balance::balance;
pub use cartesian::{Axis, Cartesian};
pub use distributed::{Adjacency, Edge, Link};
pub use graph::Graph;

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

/// One rank's messages in a neighbourhood collective. Posted in the order of these lists under one
/// tag, each send meets the right receive, even where two ranks are neighbours more than once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Neighbours {
    /// The number of blocks in the receive buffer.
    pub indegree: usize,
    /// The number of blocks in the send buffer.
    pub outdegree: usize,
    /// A block, and the rank that fills it. A block past the edge of a grid is left out.
    pub receives: Vec<(usize, usize)>,
    /// A block, and the rank that it goes to, likewise.
    pub sends: Vec<(usize, usize)>,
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
    fn neighbours(&self, rank: usize) -> Neighbours {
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
