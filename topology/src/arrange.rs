//! Giving a communicator a topology, and asking for it (MPI 4.1 §8.5).

use std::borrow::Borrow;

use shrimpi_core::collective::{Alltoall, Blocks};
use shrimpi_core::group::Group;
use shrimpi_core::{Buffer, Comm, Result, ensure, error};

use crate::{Adjacency, Cartesian, Edge, Graph, Link, Topology, reorder};

/// The most edges of a distributed graph that is reordered, as every rank must hold them all.
const MOST_EDGES: usize = 1 << 20;
/// Which way an edge leads at one of its ends.
const FROM: usize = 0;
const TO: usize = 1;

/// One end of an edge, as it travels: its [`side`], the node at the other end, and the weight.
type End = [u32; 3];

/// What topologies add to a communicator.
pub trait Arrange: Borrow<Comm> + Into<Comm> {
    /// The shape that its ranks form, if they have one.
    fn topology(&self) -> Option<&Topology> {
        self.borrow().attachment()
    }

    /// This process's rank in a topology of `nodes` ranks made from this communicator, if it has one.
    fn place_among(&self, nodes: usize) -> Result<Option<usize>> {
        let (rank, size) = (self.borrow().rank(), self.borrow().size());
        self.borrow().require_intra()?;
        ensure!(nodes <= size, Arg, "the topology has {nodes} ranks, and the communicator {size}");
        Ok((rank < nodes).then_some(rank))
    }

    /// Arranges the first ranks as `grid`; any others get `None`. Collective.
    fn with_grid(&self, grid: Cartesian) -> Result<Option<Comm>> {
        first(self.borrow(), grid.size, Topology::Cartesian(grid))
    }

    /// The grid that its ranks form.
    fn grid(&self) -> Result<&Cartesian> {
        match self.topology() {
            Some(Topology::Cartesian(grid)) => Ok(grid),
            _ => Err(error!(Topology, "the communicator has no Cartesian topology")),
        }
    }

    /// The slice of the grid through this rank that spans the dimensions to `keep`. Collective.
    fn subgrid(&self, keep: &[bool]) -> Result<Comm> {
        let comm = self.borrow();
        let (slice, members) = self.grid()?.slice(comm.rank(), keep)?;
        let group = comm.group().include(members)?;
        Ok(give(comm, group, Topology::Cartesian(slice))?.expect("a rank is in its own slice"))
    }

    /// Arranges the first ranks as `graph`; any others get `None`. Collective.
    fn with_graph(&self, graph: Graph) -> Result<Option<Comm>> {
        first(self.borrow(), graph.ends.len(), Topology::Graph(graph))
    }

    /// The graph that its ranks form.
    fn graph(&self) -> Result<&Graph> {
        match self.topology() {
            Some(Topology::Graph(graph)) => Ok(graph),
            _ => Err(error!(Topology, "the communicator has no graph topology")),
        }
    }

    /// The same ranks, each with the edges that it names itself. Collective.
    fn with_adjacency(&self, adjacency: Adjacency) -> Result<Comm> {
        let comm = self.borrow();
        for link in adjacency.sources.iter().chain(&adjacency.destinations) {
            comm.group().member(link.rank)?;
        }
        Ok(first(comm, comm.size(), Topology::Distributed(adjacency))?.expect("every rank has a place"))
    }

    /// The same ranks, joined by all the `edges` that any of them names. Both ends of an edge list
    /// it by the rank that named it, and then by its place in that rank's list. Collective.
    fn with_edges(&self, edges: &[Edge], weighted: bool) -> Result<Comm> {
        let comm = self.borrow();
        comm.require_intra()?;
        let mut letters = vec![Vec::new(); comm.size()];
        for &Edge { source, destination, weight } in edges {
            comm.group().member(source)?;
            comm.group().member(destination)?;
            letters[source].push([side(source, TO), destination as u32, weight]);
            letters[destination].push([side(destination, FROM), source as u32, weight]);
        }
        self.with_adjacency(adjacency_at(comm.rank(), &deliver(comm, &letters)?, weighted))
    }

    /// By node of a grid or a graph, the rank that should take it so that neighbours share a host.
    fn best_ranks(&self, topology: &Topology) -> Vec<usize> {
        match topology {
            Topology::Cartesian(grid) => reorder::of_grid(self.borrow(), grid),
            Topology::Graph(graph) => reorder::of_graph(self.borrow(), graph.ends.len(), graph.all_edges()),
            Topology::Distributed(_) => (0..self.borrow().size()).collect(),
        }
    }

    /// The same topology, with its nodes taken by such ranks. Collective.
    fn reordered(self) -> Result<Comm> {
        let comm: Comm = self.into();
        let Some(topology) = comm.topology().filter(|_| reorder::matters(&comm, comm.size())) else {
            return Ok(comm);
        };
        let (ranks, topology) = match topology {
            Topology::Distributed(own) => redistribute(&comm, own)?,
            _ => (comm.best_ranks(topology), topology.clone()),
        };
        Ok(give(&comm, comm.group().include(ranks)?, topology)?.expect("every rank has a place"))
    }

    /// This rank's edges.
    fn adjacency(&self) -> Result<&Adjacency> {
        match self.topology() {
            Some(Topology::Distributed(adjacency)) => Ok(adjacency),
            _ => Err(error!(Topology, "the communicator has no distributed graph topology")),
        }
    }
}

impl Arrange for Comm {}

/// A node, and which `way` an edge leads there, in one number.
fn side(node: usize, way: usize) -> u32 {
    (node << 1 | way) as u32
}

/// The edges of `node`, in the order of its `ends`.
fn adjacency_at(node: usize, ends: &[End], weighted: bool) -> Adjacency {
    let link = |&[_, rank, weight]: &End| Link { rank: rank as usize, weight };
    let links = |way| ends.iter().filter(|end| end[0] == side(node, way)).map(link).collect();
    Adjacency { sources: links(FROM), destinations: links(TO), weighted }
}

/// The best rank for each node of a distributed graph, and the edges of the node that this rank takes.
fn redistribute(comm: &Comm, own: &Adjacency) -> Result<(Vec<usize>, Topology)> {
    if comm.survey(comm.ticket(), own.destinations.len())?.iter().sum::<usize>() > MOST_EDGES {
        return Ok(((0..comm.size()).collect(), Topology::Distributed(own.clone())));
    }
    let end = |way| move |link: &Link| [side(comm.rank(), way), link.rank as u32, link.weight];
    let ends = own.sources.iter().map(end(FROM)).chain(own.destinations.iter().map(end(TO)));
    let all = deliver(comm, &vec![ends.collect(); comm.size()])?;
    let edge = |&[side, rank, weight]: &End| {
        (side as usize & 1 == TO).then_some(Edge {
            source: side as usize >> 1,
            destination: rank as usize,
            weight,
        })
    };
    let ranks = reorder::of_graph(comm, comm.size(), all.iter().filter_map(edge));
    let node = ranks.iter().position(|&rank| rank == comm.rank()).expect("every rank has a place");
    Ok((ranks, Topology::Distributed(adjacency_at(node, &all, own.weighted))))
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
fn deliver(comm: &Comm, lists: &[Vec<End>]) -> Result<Vec<End>> {
    let mut lens: Vec<_> = lists.iter().map(Vec::len).collect();
    // SAFETY: the call ends before `lens` is used again, and any bytes make a number.
    let whole = unsafe { Buffer::of(&raw mut lens[..]) };
    comm.run(&Alltoall { send: None, receive: Blocks::even(whole, size_of::<usize>()) })?;

    let mut arrived = vec![[0; 3]; lens.iter().sum()];
    // SAFETY: likewise for `arrived`; and the call only reads `lists`.
    let (send, whole) = unsafe {
        (Blocks::listed(lists.iter().map(|list| Buffer::of(&list[..]))), Buffer::of(&raw mut arrived[..]))
    };
    let receive = Blocks::packed(whole, lens.iter().map(|len| len * size_of::<End>()));
    comm.run(&Alltoall { send: Some(send), receive })?;
    Ok(arrived)
}
