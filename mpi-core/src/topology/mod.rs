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

use crate::{Comm, Result, error};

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

impl Comm {
    /// This process's rank in a topology of `nodes` ranks made from this communicator, if it has one.
    pub fn place_among(&self, nodes: usize) -> Result<Option<usize>> {
        self.require_intra()?;
        if nodes > self.size() {
            return Err(error!(Arg, "the topology has {nodes} ranks, and the communicator {}", self.size()));
        }
        Ok((self.rank() < nodes).then_some(self.rank()))
    }

    /// The first `nodes` ranks get a communicator with `topology`. Collective.
    fn arrange(&self, nodes: usize, topology: Topology) -> Result<Option<Comm>> {
        self.place_among(nodes)?;
        let group =
            if nodes == self.size() { self.group().clone() } else { self.group().include(0..nodes)? };
        self.carve(group, Some(topology))
    }
}
