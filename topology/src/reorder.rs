//! Gives the nodes of a topology to ranks so that neighbours share a host, by recursive bisection:
//! half the hosts get the nodes at one end of the topology, and the other half the rest.
//! Every rank works out the same, in O(e log² n) steps for n nodes and e edges.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use shrimpi_core::Comm;

use crate::{Cartesian, Edge};

/// By node, its neighbours either way, with the weights of their edges.
type Links = Vec<Vec<(usize, u64)>>;

/// Whether `nodes` ranks of `comm` could be placed better or worse: some share a host, and not all.
pub fn matters(comm: &Comm, nodes: usize) -> bool {
    comm.host_count() > 1 && (2..nodes).contains(&hosts(comm, nodes).len())
}

/// The first ranks, by host.
fn hosts(comm: &Comm, nodes: usize) -> Vec<Vec<usize>> {
    let mut hosts = BTreeMap::<_, Vec<_>>::new();
    (0..nodes).for_each(|rank| hosts.entry(comm.host_of(rank)).or_default().push(rank));
    hosts.into_values().collect()
}

/// By node of `grid`, its rank in `comm`. Its ends are those of its longest side.
pub fn of_grid(comm: &Comm, grid: &Cartesian) -> Vec<usize> {
    let axes = 0..grid.axes.len();
    let next =
        |(source, axis)| Some(Edge { source, destination: grid.either_side(source, axis, 1)[1]?, weight: 1 });
    let edges = (0..grid.size).flat_map(|node| axes.clone().map(move |axis| (node, axis))).filter_map(next);
    place(comm, grid.size, edges, |nodes, _| {
        let along = |axis| nodes.iter().map(move |&node| grid.coordinate(node, axis));
        let length =
            |&axis: &usize| along(axis).max().zip(along(axis).min()).map(|(most, least)| most - least);
        let longest = axes.clone().rev().max_by_key(length).unwrap_or(0);
        nodes.sort_by_key(|&node| (grid.coordinate(node, longest), node));
    })
}

/// By node of a graph, its rank in `comm`. A first sweep finds an end, from which the second starts.
pub fn of_graph(comm: &Comm, nodes: usize, edges: impl Iterator<Item = Edge> + Clone) -> Vec<usize> {
    place(comm, nodes, edges, |nodes, links| {
        sweep(nodes, links);
        nodes.reverse();
        sweep(nodes, links);
    })
}

/// Orders `nodes` from the first on. The next is always the one with the heaviest ties to those before it.
fn sweep(nodes: &mut [usize], links: &Links) {
    let mut ties = BTreeMap::from_iter(nodes.iter().map(|&node| (node, 0)));
    // Among equals, the one that has waited longest.
    let mut queue =
        BinaryHeap::from_iter(nodes.iter().enumerate().map(|(age, &node)| (0, Reverse(age), node)));
    for (age, place) in nodes.iter_mut().enumerate() {
        let (.., node) =
            std::iter::from_fn(|| queue.pop()).find(|it| ties.remove(&it.2).is_some()).expect("one is left");
        *place = node;
        for &(other, weight) in &links[node] {
            ties.entry(other).and_modify(|tie| {
                *tie += weight;
                queue.push((*tie, Reverse(age), other));
            });
        }
    }
}

/// The ranks keep their order unless another has less weight between hosts.
fn place(
    comm: &Comm,
    count: usize,
    edges: impl Iterator<Item = Edge> + Clone,
    order: impl Fn(&mut [usize], &Links),
) -> Vec<usize> {
    let same = Vec::from_iter(0..count);
    if !matters(comm, count) {
        return same;
    }
    let mut links: Links = vec![Vec::new(); count];
    for Edge { source, destination, weight } in edges.clone() {
        links[source].push((destination, weight.into()));
        links[destination].push((source, weight.into()));
    }
    let (hosts, mut nodes, mut ranks) = (hosts(comm, count), same.clone(), same.clone());
    let mut halves = vec![(&hosts[..], &mut nodes[..])];
    while let Some((hosts, nodes)) = halves.pop() {
        if let [host] = hosts {
            nodes.sort_unstable();
            nodes.iter().zip(host).for_each(|(&node, &rank)| ranks[node] = rank);
        } else {
            order(nodes, &links);
            let (near, far) = hosts.split_at(hosts.len() / 2);
            let (first, second) = nodes.split_at_mut(near.iter().map(Vec::len).sum());
            halves.extend([(near, first), (far, second)]);
        }
    }
    let cut = |ranks: &[usize]| -> u64 {
        let crosses = |edge: &Edge| comm.host_of(ranks[edge.source]) != comm.host_of(ranks[edge.destination]);
        edges.clone().filter(crosses).map(|edge| u64::from(edge.weight)).sum()
    };
    if cut(&ranks) < cut(&same) { ranks } else { same }
}
