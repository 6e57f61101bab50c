use super::{Axis, Cartesian, Edge, Graph, Link, Topology};
use crate::sim::Simulator;

fn grid(axes: &[(usize, bool)]) -> Cartesian {
    Cartesian::new(axes.iter().map(|&(len, periodic)| Axis { len, periodic })).unwrap()
}

#[test]
fn what_is_sent_one_way_along_an_axis_arrives_from_the_other() {
    let grid = grid(&[(1, true), (2, true), (1, true), (3, true), (2, false), (1, false)]);
    let all: Vec<_> = (0..grid.size()).map(|rank| grid.neighbours(rank)).collect();
    for (from, to) in (0..grid.size()).flat_map(|from| (0..grid.size()).map(move |to| (from, to))) {
        let sent = all[from].sends.iter().filter(|send| send.1 == to).map(|send| send.0 ^ 1);
        let received = all[to].receives.iter().filter(|receive| receive.1 == from).map(|receive| receive.0);
        assert!(sent.eq(received), "from {from} to {to}");
    }
    assert_eq!((all[0].indegree, all[0].outdegree), (12, 12));
    assert_eq!(all[0].sends, [(0, 0), (1, 0), (2, 6), (3, 6), (4, 0), (5, 0), (6, 4), (7, 2), (9, 1)]);
}

#[test]
fn a_graph_keeps_the_order_of_its_edges() {
    let neighbours = Topology::Graph(Graph::new(vec![1, 4], vec![1, 1, 0, 1]).unwrap()).neighbours(1);
    assert_eq!(neighbours.sends, [(0, 1), (1, 0), (2, 1)]);
    assert_eq!(neighbours.receives, neighbours.sends);
}

#[test]
fn a_subgrid_holds_the_ranks_that_share_the_dropped_coordinates() {
    let whole = grid(&[(2, false), (3, true), (2, true)]);
    Simulator::new(13).chaos().run(|world| {
        let backward = world.split(Some(0), -(world.rank() as i64)).unwrap().unwrap();
        let Some(comm) = backward.with_grid(whole.clone()).unwrap() else {
            return assert_eq!(world.rank(), 0);
        };
        for keep in (0..8).map(|bits| [1, 2, 4].map(|bit| bits & bit != 0)) {
            let part = |rank, kept| -> Vec<_> {
                let coordinates = whole.coordinates(rank).unwrap().into_iter().zip(keep);
                coordinates.filter(|pair| pair.1 == kept).map(|pair| pair.0).collect()
            };
            let (slice, me) = (comm.subgrid(&keep).unwrap(), comm.rank());
            let members = (0..12).filter(|&rank| part(rank, false) == part(me, false));
            assert!(slice.group().members().eq(members.map(|rank| 12 - rank)));
            assert_eq!(slice.grid().unwrap().coordinates(slice.rank()).unwrap(), part(me, true));
        }
    });
}

#[test]
fn edges_named_anywhere_reach_both_their_ends_in_one_order() {
    for (seed, size) in (0..12).zip([1, 2, 5, 9].into_iter().cycle()) {
        let mut random = fastrand::Rng::with_seed(seed);
        let edge = |weight| Edge { source: random.usize(..size), destination: random.usize(..size), weight };
        let edges: Vec<_> = (0..40).map(edge).collect();
        Simulator::new(size).seed(seed).chaos().run(|world| {
            let me = world.rank();
            let named = edges.chunks(40usize.div_ceil(size)).nth(me).unwrap_or_default();
            let comm = world.with_edges(named, true).unwrap();
            let links = |ends: fn(&Edge) -> (usize, usize)| -> Vec<_> {
                let mine = edges.iter().filter(|edge| ends(edge).0 == me);
                mine.map(|edge| Link { rank: ends(edge).1, weight: edge.weight }).collect()
            };
            assert_eq!(comm.adjacency().unwrap().sources, links(|edge| (edge.destination, edge.source)));
            assert_eq!(comm.adjacency().unwrap().destinations, links(|edge| (edge.source, edge.destination)));
        });
    }
}
