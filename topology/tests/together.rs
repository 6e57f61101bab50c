//! Topologies that the ranks make together.

use shrimpi_sim::Simulator;
use shrimpi_topology::{Arrange, Axis, Cartesian, Edge, Link};

#[test]
fn a_subgrid_holds_the_ranks_that_share_the_dropped_coordinates() {
    let whole =
        Cartesian::new([(2, false), (3, true), (2, true)].map(|(len, periodic)| Axis { len, periodic }))
            .unwrap();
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

#[test]
fn a_duplicate_keeps_the_topology_and_a_split_does_not() {
    let ring = Cartesian::new([Axis { len: 3, periodic: true }]).unwrap();
    Simulator::new(3).run(|world| {
        let comm = world.with_grid(ring.clone()).unwrap().unwrap();
        let (twin, part) = (comm.dup().unwrap(), comm.split(Some(0), 0).unwrap().unwrap());
        assert_eq!(twin.grid().unwrap(), &ring);
        assert_eq!(twin.neighbours().unwrap(), comm.neighbours().unwrap());
        assert!(part.topology().is_none() && part.neighbours().is_err());
    });
}

#[test]
fn reordering_puts_neighbours_on_one_host() {
    // Dealt in turn, no two neighbours on the ring and half of those on the grid share a host.
    Simulator::new(16).hosts(|rank| rank % 4).chaos().run(|world| {
        let grid = Cartesian::new([Axis { len: 4, periodic: false }; 2]).unwrap();
        let comm = world.with_grid(grid.clone()).unwrap().unwrap().reordered().unwrap();
        let pairs =
            (0..16).flat_map(|node| [0, 1].map(|axis| Some((node, grid.shift(node, axis, 1).unwrap()[1]?))));
        assert_eq!(pairs.flatten().filter(|&(a, b)| comm.host_of(a) != comm.host_of(b)).count(), 8);

        let next = |node: usize| (node + 1) % 16;
        let edge =
            Edge { source: world.rank(), destination: next(world.rank()), weight: world.rank() as u32 + 50 };
        let ring = world.with_edges(&[edge], true).unwrap().reordered().unwrap();
        let link = Link { rank: next(ring.rank()), weight: ring.rank() as u32 + 50 };
        assert_eq!(ring.adjacency().unwrap().destinations, [link]);
        assert_eq!((0..16).filter(|&node| ring.host_of(node) != ring.host_of(next(node))).count(), 4);
    });
}
