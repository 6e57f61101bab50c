//! Giving a communicator a topology, and asking for it (MPI 4.1 §8.5).

use crate::topology::{Adjacency, Cartesian, Edge, Graph, Link, Topology};
use crate::{Comm, Result, error};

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

    /// Arranges the first ranks as `grid`; any others get `None`. Collective.
    pub fn with_grid(&self, grid: Cartesian) -> Result<Option<Comm>> {
        self.arrange(grid.size(), Topology::Cartesian(grid))
    }

    /// The grid that its ranks form.
    pub fn grid(&self) -> Result<&Cartesian> {
        match self.topology() {
            Some(Topology::Cartesian(grid)) => Ok(grid),
            _ => Err(error!(Topology, "the communicator has no Cartesian topology")),
        }
    }

    /// The slice of the grid through this rank that spans the dimensions to `keep`. Collective.
    pub fn subgrid(&self, keep: &[bool]) -> Result<Comm> {
        let (slice, members) = self.grid()?.slice(self.rank(), keep)?;
        let group = self.group().include(members)?;
        Ok(self.carve(group, Some(Topology::Cartesian(slice)))?.expect("a rank is in its own slice"))
    }

    /// Arranges the first ranks as `graph`; any others get `None`. Collective.
    pub fn with_graph(&self, graph: Graph) -> Result<Option<Comm>> {
        self.arrange(graph.ends().len(), Topology::Graph(graph))
    }

    /// The graph that its ranks form.
    pub fn graph(&self) -> Result<&Graph> {
        match self.topology() {
            Some(Topology::Graph(graph)) => Ok(graph),
            _ => Err(error!(Topology, "the communicator has no graph topology")),
        }
    }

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
