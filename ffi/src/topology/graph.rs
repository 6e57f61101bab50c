//! Graph and distributed graph topologies.

use std::iter::repeat_n;

use shrimpi_topology::{Adjacency, Arrange, Edge, Graph, Link, Topology};

use super::{map, settle, store};
use crate::comm::create::derive;
use crate::group::{length, numbers};
use crate::prelude::*;

/// A graph's number of nodes, where the edges of each end, and the edges.
pub struct Edges(pub c_int, pub In<c_int>, pub In<c_int>);

impl Edges {
    /// The graph, if `comm` has enough ranks for it.
    fn on(self, comm: MPI_Comm) -> Result<Graph> {
        let Self(nnodes, index, edges) = self;
        comm.get()?.core.place_among(length(nnodes)?)?;
        let ends = index.slice(length(nnodes)?)?;
        // Checked here too, since the last of them says how far `edges` may be read.
        let total = ends.last().copied().filter(|_| ends.is_sorted() && ends[0] >= 0).unwrap_or(0);
        Ok(Graph::new(numbers(index, nnodes)?.collect(), numbers(edges, total)?.collect())?)
    }
}

/// Arranges a communicator's first ranks as a graph that each of them describes in full.
pub fn MPI_Graph_create(
    comm_old: MPI_Comm,
    graph: Edges,
    reorder: c_int,
    comm_graph: New<MPI_Comm>,
) -> Result {
    let graph = graph.on(comm_old)?;
    derive(comm_old, MPI_INFO_NULL, comm_graph, |core| settle(core.with_graph(graph)?, reorder))
}

/// The rank that `MPI_Graph_create` would give this process, or `MPI_UNDEFINED`.
pub fn MPI_Graph_map(comm: MPI_Comm, graph: Edges, newrank: Out<c_int>) -> Result {
    map(&comm.get()?.core, Topology::Graph(graph.on(comm)?), newrank)
}

/// The numbers of a graph's ranks and edges.
pub fn MPI_Graphdims_get(comm: MPI_Comm, nnodes: Out<c_int>, nedges: Out<c_int>) -> Result {
    let graph = comm.get()?.core.graph()?;
    nnodes.set(graph.ends.len() as c_int)?;
    nedges.set(graph.edges.len() as c_int)
}

/// The arrays that a graph was made from.
pub fn MPI_Graph_get(
    comm: MPI_Comm,
    maxindex: c_int,
    maxedges: c_int,
    index: Out<c_int>,
    edges: Out<c_int>,
) -> Result {
    let graph = comm.get()?.core.graph()?;
    store(index, maxindex, graph.ends.iter().copied())?;
    store(edges, maxedges, graph.edges.iter().copied())
}

/// The number of a rank's neighbours.
pub fn MPI_Graph_neighbors_count(comm: MPI_Comm, rank: c_int, nneighbors: Out<c_int>) -> Result {
    nneighbors.set(comm.get()?.core.graph()?.neighbours_of(rank as usize)?.len() as c_int)
}

/// A rank's neighbours.
pub fn MPI_Graph_neighbors(
    comm: MPI_Comm,
    rank: c_int,
    maxneighbors: c_int,
    neighbors: Out<c_int>,
) -> Result {
    store(neighbors, maxneighbors, comm.get()?.core.graph()?.neighbours_of(rank as usize)?.iter().copied())
}

fn is_weighted(weights: *const c_void) -> bool {
    weights.addr() != MPI_UNWEIGHTED
}

/// The number of edges that lead to a rank or from it, their other ends, and their weights.
#[derive(Clone, Copy)]
pub struct Side(pub c_int, pub In<c_int>, pub In<c_int>);
/// The room for those.
pub struct Room(pub c_int, pub Out<c_int>, pub Out<c_int>);

fn links(Side(degree, ranks, weights): Side) -> Result<Vec<Link>> {
    let mut links: Vec<_> = numbers(ranks, degree)?.map(|rank| Link { rank, weight: 1 }).collect();
    let is_empty = weights.address().addr() == MPI_WEIGHTS_EMPTY;
    ensure!(!is_empty || degree == 0, MPI_ERR_ARG, "the weights of {degree} edges are MPI_WEIGHTS_EMPTY");
    if is_weighted(weights.address()) {
        for (&weight, link) in weights.slice(links.len())?.iter().zip(&mut links) {
            link.weight =
                weight.try_into().map_err(|_| fail!(MPI_ERR_ARG, "the weight {weight} is negative"))?;
        }
    }
    Ok(links)
}

/// Arranges a communicator's ranks as a graph, of which each names its own edges.
pub fn MPI_Dist_graph_create_adjacent(
    comm_old: MPI_Comm,
    from: Side,
    to: Side,
    info: MPI_Info,
    reorder: c_int,
    comm_dist_graph: New<MPI_Comm>,
) -> Result {
    let weighted = is_weighted(from.2.address()) || is_weighted(to.2.address());
    let adjacency = Adjacency { sources: links(from)?, destinations: links(to)?, weighted };
    derive(comm_old, info, comm_dist_graph, |core| settle(Some(core.with_adjacency(adjacency)?), reorder))
}

/// Arranges a communicator's ranks as a graph, of which any rank may name any edge.
pub fn MPI_Dist_graph_create(
    comm_old: MPI_Comm,
    n: c_int,
    sources: In<c_int>,
    degrees: In<c_int>,
    destinations: In<c_int>,
    weights: In<c_int>,
    info: MPI_Info,
    reorder: c_int,
    comm_dist_graph: New<MPI_Comm>,
) -> Result {
    let add = |total: c_int, &degree: &c_int| total.checked_add(degree).filter(|_| degree >= 0);
    let total = degrees.slice(length(n)?)?.iter().try_fold(0, add);
    let total =
        total.ok_or_else(|| fail!(MPI_ERR_ARG, "a degree is negative, or their sum does not fit an int"))?;
    let sources =
        numbers(sources, n)?.zip(numbers(degrees, n)?).flat_map(|(rank, degree)| repeat_n(rank, degree));
    let edge = |(source, Link { rank, weight })| Edge { source, destination: rank, weight };
    let edges: Vec<_> = sources.zip(links(Side(total, destinations, weights))?).map(edge).collect();
    let weighted = is_weighted(weights.address());
    derive(comm_old, info, comm_dist_graph, |core| settle(Some(core.with_edges(&edges, weighted)?), reorder))
}

/// The numbers of edges that lead to and from this rank.
pub fn MPI_Dist_graph_neighbors_count(
    comm: MPI_Comm,
    indegree: Out<c_int>,
    outdegree: Out<c_int>,
    weighted: Out<c_int>,
) -> Result {
    let adjacency = comm.get()?.core.adjacency()?;
    indegree.set(c_int::exactly(adjacency.sources.len())?)?;
    outdegree.set(c_int::exactly(adjacency.destinations.len())?)?;
    weighted.set(adjacency.weighted.into())
}

/// The edges that lead to and from this rank, in the order of a neighbourhood collective's blocks.
pub fn MPI_Dist_graph_neighbors(comm: MPI_Comm, from: Room, to: Room) -> Result {
    let adjacency = comm.get()?.core.adjacency()?;
    for (links, Room(room, ranks, weights)) in [(&adjacency.sources, from), (&adjacency.destinations, to)] {
        store(ranks, room, links.iter().map(|link| link.rank))?;
        if adjacency.weighted && ![MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY].contains(&weights.address().addr()) {
            store(weights, room, links.iter().map(|link| link.weight as usize))?;
        }
    }
    Ok(())
}
