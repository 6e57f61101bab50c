use super::{Axis, Cartesian, Graph, Topology};

fn grid(axes: &[(usize, bool)]) -> Cartesian {
    Cartesian::new(axes.iter().map(|&(len, periodic)| Axis { len, periodic })).unwrap()
}

#[test]
fn what_is_sent_one_way_along_an_axis_arrives_from_the_other() {
    let grid = grid(&[(1, true), (2, true), (1, true), (3, true), (2, false), (1, false)]);
    let all: Vec<_> = (0..grid.size).map(|rank| Topology::Cartesian(grid.clone()).neighbours(rank)).collect();
    for (from, to) in (0..grid.size).flat_map(|from| (0..grid.size).map(move |to| (from, to))) {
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
