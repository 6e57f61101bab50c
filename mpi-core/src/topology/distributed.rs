//! Graphs of which each rank knows its own edges (MPI 4.1 §8.5.4).

use super::Topology;
use crate::{Comm, Result, error};

/// An edge, seen from one of its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    /// The rank at the other end.
    pub rank: usize,
    /// Its weight, which means nothing in a graph without weights.
    pub weight: u32,
}

/// An edge, seen from anywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The rank that sends along it.
    pub source: usize,
    /// The rank that receives.
    pub destination: usize,
    /// Its weight, likewise.
    pub weight: u32,
}

/// One rank's edges.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Adjacency {
    /// Those that lead to it.
    pub sources: Vec<Link>,
    /// Those that lead from it.
    pub destinations: Vec<Link>,
    /// Whether the graph has weights.
    pub weighted: bool,
}

impl Comm {
    /// The same ranks, each with the edges that it names itself. Collective.
    pub fn with_adjacency(&self, adjacency: Adjacency) -> Result<Comm> {
        for link in adjacency.sources.iter().chain(&adjacency.destinations) {
            self.group().member(link.rank)?;
        }
        Ok(self.arrange(self.size(), Topology::Distributed(adjacency))?.expect("every rank has a place"))
    }

    /// The same ranks, joined by all the `edges` that any of them names. Both ends of an edge list
    /// it by the rank that named it, and then by its place in that rank's list. Collective.
    pub fn with_edges(&self, edges: &[Edge], weighted: bool) -> Result<Comm> {
        const FROM: u32 = 0;
        const TO: u32 = 1;
        self.require_intra()?;
        let mut letters = vec![Vec::new(); self.size()];
        for &Edge { source, destination, weight } in edges {
            self.group().member(source)?;
            self.group().member(destination)?;
            letters[source].push([TO, destination as u32, weight]);
            letters[destination].push([FROM, source as u32, weight]);
        }
        let mut adjacency = Adjacency { weighted, ..Adjacency::default() };
        for [way, rank, weight] in self.deliver(&letters)? {
            let links = if way == TO { &mut adjacency.destinations } else { &mut adjacency.sources };
            links.push(Link { rank: rank as usize, weight });
        }
        self.with_adjacency(adjacency)
    }

    /// This rank's edges.
    pub fn adjacency(&self) -> Result<&Adjacency> {
        match self.topology() {
            Some(Topology::Distributed(adjacency)) => Ok(adjacency),
            _ => Err(error!(Topology, "the communicator has no distributed graph topology")),
        }
    }
}
