//! Giving a communicator a topology, and asking for it (MPI 4.1 §8.5).

use shrimpi_core::collective::{Alltoall, Blocks};
use shrimpi_core::group::Group;
use shrimpi_core::{Buffer, Comm, Result, error};

use crate::{Adjacency, Cartesian, Edge, Graph, Link, Topology, reorder};

/// The most edges of a distributed graph that is reordered, as every rank must hold them all.
const MOST_EDGES: usize = 1 << 20;
/// Which way a link leads, in a list for another rank.
const FROM: u32 = 0;
const TO: u32 = 1;

/// What topologies add to a communicator.
pub trait Arrange {
    /// The shape that its ranks form, if they have one.
    fn topology(&self) -> Option<&Topology>;

    /// This process's rank in a topology of `nodes` ranks made from this communicator, if it has one.
    fn place_among(&self, nodes: usize) -> Result<Option<usize>>;

    /// Arranges the first ranks as `grid`; any others get `None`. Collective.
    fn with_grid(&self, grid: Cartesian) -> Result<Option<Comm>>;

    /// The grid that its ranks form.
    fn grid(&self) -> Result<&Cartesian>;

    /// The slice of the grid through this rank that spans the dimensions to `keep`. Collective.
    fn subgrid(&self, keep: &[bool]) -> Result<Comm>;

    /// Arranges the first ranks as `graph`; any others get `None`. Collective.
    fn with_graph(&self, graph: Graph) -> Result<Option<Comm>>;

    /// The graph that its ranks form.
    fn graph(&self) -> Result<&Graph>;

    /// The same ranks, each with the edges that it names itself. Collective.
    fn with_adjacency(&self, adjacency: Adjacency) -> Result<Comm>;

    /// The same ranks, joined by all the `edges` that any of them names. Both ends of an edge list
    /// it by the rank that named it, and then by its place in that rank's list. Collective.
    fn with_edges(&self, edges: &[Edge], weighted: bool) -> Result<Comm>;

    /// By node of a grid or a graph, the rank that should take it so that neighbours share a host.
    fn best_ranks(&self, topology: &Topology) -> Vec<usize>;

    /// The same topology, with its nodes taken by such ranks. Collective.
    fn reordered(self) -> Result<Comm>;

    /// This rank's edges.
    fn adjacency(&self) -> Result<&Adjacency>;
}

impl Arrange for Comm {
    fn topology(&self) -> Option<&Topology> {
        self.attachment()
    }

    fn place_among(&self, nodes: usize) -> Result<Option<usize>> {
        self.require_intra()?;
        if nodes > self.size() {
            return Err(error!(Arg, "the topology has {nodes} ranks, and the communicator {}", self.size()));
        }
        Ok((self.rank() < nodes).then_some(self.rank()))
    }

    fn with_grid(&self, grid: Cartesian) -> Result<Option<Comm>> {
        first(self, grid.size(), Topology::Cartesian(grid))
    }

    fn grid(&self) -> Result<&Cartesian> {
        match self.topology() {
            Some(Topology::Cartesian(grid)) => Ok(grid),
            _ => Err(error!(Topology, "the communicator has no Cartesian topology")),
        }
    }

    fn subgrid(&self, keep: &[bool]) -> Result<Comm> {
        let (slice, members) = self.grid()?.slice(self.rank(), keep)?;
        let group = self.group().include(members)?;
        Ok(give(self, group, Topology::Cartesian(slice))?.expect("a rank is in its own slice"))
    }

    fn with_graph(&self, graph: Graph) -> Result<Option<Comm>> {
        first(self, graph.ends().len(), Topology::Graph(graph))
    }

    fn graph(&self) -> Result<&Graph> {
        match self.topology() {
            Some(Topology::Graph(graph)) => Ok(graph),
            _ => Err(error!(Topology, "the communicator has no graph topology")),
        }
    }

    fn with_adjacency(&self, adjacency: Adjacency) -> Result<Comm> {
        for link in adjacency.sources.iter().chain(&adjacency.destinations) {
            self.group().member(link.rank)?;
        }
        Ok(first(self, self.size(), Topology::Distributed(adjacency))?.expect("every rank has a place"))
    }

    fn with_edges(&self, edges: &[Edge], weighted: bool) -> Result<Comm> {
        self.require_intra()?;
        let mut letters = vec![Vec::new(); self.size()];
        for &Edge { source, destination, weight } in edges {
            self.group().member(source)?;
            self.group().member(destination)?;
            letters[source].push([TO, destination as u32, weight]);
            letters[destination].push([FROM, source as u32, weight]);
        }
        let mut adjacency = Adjacency { weighted, ..Adjacency::default() };
        for [way, rank, weight] in deliver(self, &letters)? {
            let links = if way == TO { &mut adjacency.destinations } else { &mut adjacency.sources };
            links.push(Link { rank: rank as usize, weight });
        }
        self.with_adjacency(adjacency)
    }

    fn best_ranks(&self, topology: &Topology) -> Vec<usize> {
        match topology {
            Topology::Cartesian(grid) => reorder::of_grid(self, grid),
            Topology::Graph(graph) => {
                let of = |source| {
                    graph.edges_of(source).iter().map(move |&destination| Edge {
                        source,
                        destination,
                        weight: 1,
                    })
                };
                reorder::of_graph(self, graph.ends().len(), (0..graph.ends().len()).flat_map(of))
            }
            Topology::Distributed(_) => (0..self.size()).collect(),
        }
    }

    fn reordered(self) -> Result<Comm> {
        let Some(topology) = self.topology().filter(|_| reorder::matters(&self, self.size())) else {
            return Ok(self);
        };
        let (ranks, topology) = match topology {
            Topology::Distributed(own) => redistribute(&self, own)?,
            _ => (self.best_ranks(topology), topology.clone()),
        };
        Ok(give(&self, self.group().include(ranks)?, topology)?.expect("every rank has a place"))
    }

    fn adjacency(&self) -> Result<&Adjacency> {
        match self.topology() {
            Some(Topology::Distributed(adjacency)) => Ok(adjacency),
            _ => Err(error!(Topology, "the communicator has no distributed graph topology")),
        }
    }
}

/// The best rank for each node of a distributed graph, and the edges of the node that this rank takes.
fn redistribute(comm: &Comm, own: &Adjacency) -> Result<(Vec<usize>, Topology)> {
    let tell_all = |list: Vec<[u32; 3]>| deliver(comm, &vec![list; comm.size()]);
    let counts = tell_all(vec![[own.destinations.len() as u32, 0, 0]])?;
    if counts.iter().map(|count| count[0] as usize).sum::<usize>() > MOST_EDGES {
        return Ok(((0..comm.size()).collect(), Topology::Distributed(own.clone())));
    }
    let ways = [(FROM, &own.sources), (TO, &own.destinations)];
    let list = ways.into_iter().flat_map(|(way, links)| links.iter().map(move |link| (way, link)));
    let all = tell_all(
        list.map(|(way, link)| [(comm.rank() as u32) << 1 | way, link.rank as u32, link.weight]).collect(),
    )?;
    let edge = |&[end, rank, weight]: &[u32; 3]| Edge {
        source: end as usize >> 1,
        destination: rank as usize,
        weight,
    };
    let ranks = reorder::of_graph(comm, comm.size(), all.iter().filter(|it| it[0] & 1 == TO).map(edge));
    let node = ranks.iter().position(|&rank| rank == comm.rank()).expect("every rank has a place") as u32;
    let links = |way| {
        all.iter()
            .filter(|it| it[0] == node << 1 | way)
            .map(|it| Link { rank: it[1] as usize, weight: it[2] })
            .collect()
    };
    Ok((
        ranks,
        Topology::Distributed(Adjacency {
            sources: links(FROM),
            destinations: links(TO),
            weighted: own.weighted,
        }),
    ))
}

/// The first `nodes` ranks of `parent` get a communicator with `topology`. Collective.
fn first(parent: &Comm, nodes: usize, topology: Topology) -> Result<Option<Comm>> {
    parent.place_among(nodes)?;
    let group =
        if nodes == parent.size() { parent.group().clone() } else { parent.group().include(0..nodes)? };
    give(parent, group, topology)
}

/// The ranks of `group` get a communicator with `topology`. Collective.
fn give(parent: &Comm, group: Group, topology: Topology) -> Result<Option<Comm>> {
    parent.create_arranged(group, |rank| (topology.neighbours(rank), topology))
}

/// Sends each rank its list, and returns those that arrive, joined in order of rank.
fn deliver(comm: &Comm, lists: &[Vec<[u32; 3]>]) -> Result<Vec<[u32; 3]>> {
    let mut lens: Vec<_> = lists.iter().map(Vec::len).collect();
    // SAFETY: the call ends before `lens` is used again, and any bytes make a number.
    let whole = unsafe { Buffer::bytes(lens.as_mut_ptr().cast(), size_of_val(&lens[..])) };
    comm.run(&Alltoall { send: None, receive: Blocks::even(whole, size_of::<usize>()) })?;

    let mut arrived = vec![[0; 3]; lens.iter().sum()];
    // SAFETY: likewise for `arrived`; and the call only reads `lists`.
    let (send, whole) = unsafe {
        let send = lists.iter().map(|list| Buffer::bytes(list.as_ptr().cast(), size_of_val(&list[..])));
        (Blocks::listed(send), Buffer::bytes(arrived.as_mut_ptr().cast(), size_of_val(&arrived[..])))
    };
    let receive = Blocks::packed(whole, lens.iter().map(|len| len * size_of::<[u32; 3]>()));
    comm.run(&Alltoall { send: Some(send), receive })?;
    Ok(arrived)
}
