//! Which pairs of endpoints are worth a try, and in what order.

use std::cmp::Reverse;
use std::collections::HashSet;

use crate::ports::by_port;
use crate::wire::{Card, Endpoint, Kind, Route};

/// Each route that fails may cost a probe's time-out. A host with more than two ports gets two for each.
const MAX_ROUTES: usize = 4;

/// The likeliest routes between two cards, best first. Among equals, the leader's own order decides.
pub fn plan(leader: &Card, follower: &Card) -> Vec<Route> {
    let pairs =
        leader.endpoints.iter().flat_map(|near| follower.endpoints.iter().map(move |far| (near, far)));
    let mut pairs = Vec::from_iter(pairs.filter(|(near, far)| can_meet(near, far)));
    pairs.sort_by_key(|(near, far)| {
        let is_last_resort = near.kind != Kind::InfiniBand && near.address.is_unicast_link_local();
        (
            is_last_resort,
            near.kind,
            Reverse(near.speed.min(far.speed)),
            !is_ipv4(near),
            !(near.lane.is_full_member() && far.lane.is_full_member()),
            Reverse(likeness(near, far)),
        )
    });
    // Other ports are a better second try than other addresses of the same ports.
    let mut seen = HashSet::new();
    let (first, again): (Vec<_>, Vec<_>) = pairs
        .into_iter()
        .partition(|(near, far)| seen.insert((near.adapter, near.port, far.adapter, far.port)));
    let best = first.into_iter().chain(again).take(MAX_ROUTES.max(2 * by_port(&leader.endpoints).count()));
    best.map(|(near, far)| Route { ends: [near.clone(), far.clone()], mtu: near.mtu.min(far.mtu) }).collect()
}

/// The more, the likelier that two ports are on one rail.
fn likeness(near: &Endpoint, far: &Endpoint) -> u32 {
    if near.kind == Kind::InfiniBand && !near.managed {
        // Separate fabrics often share a prefix, and GUIDs say nothing. But a cluster's hosts are cabled alike.
        let alike = |same_device: bool| u32::from(same_device && near.port == far.port);
        return 2 * alike(near.device == far.device) + alike(near.adapter == far.adapter);
    }
    // The last bits number the hosts of a subnet.
    (near.address.to_bits() ^ far.address.to_bits()).leading_zeros().min(if is_ipv4(near) { 120 } else { 64 })
}

fn can_meet(near: &Endpoint, far: &Endpoint) -> bool {
    let same_network = if near.kind == Kind::InfiniBand && !near.managed {
        // A LID means something only within its subnet.
        near.address.segments()[..4] == far.address.segments()[..4]
            && near.lane.key << 1 == far.lane.key << 1
            && (near.lane.is_full_member() || far.lane.is_full_member())
    } else {
        is_ipv4(near) == is_ipv4(far)
            && near.address.is_unicast_link_local() == far.address.is_unicast_link_local()
    };
    near.kind == far.kind && near.managed == far.managed && same_network
}

fn is_ipv4(endpoint: &Endpoint) -> bool {
    endpoint.address.to_ipv4_mapped().is_some()
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Endpoints by adapter, kind and address.
    pub fn card(endpoints: &[(u8, Kind, &str)], mtu: u16) -> Card {
        let endpoint = |&(adapter, kind, address): &(u8, Kind, &str)| Endpoint {
            device: format!("dev{adapter}"),

            adapter,
            kind,
            address: address.parse().unwrap(),
            mtu,
            ..crate::wire::tests::card().endpoints.remove(0)
        };
        Card { endpoints: endpoints.iter().map(endpoint).collect(), problems: String::new() }
    }

    /// The places of each route's ends on their cards.
    fn places(leader: &Card, follower: &Card) -> Vec<(usize, usize)> {
        let routes = plan(leader, follower);
        assert!(routes.iter().all(|route| route.mtu == 2048));
        let place = |card: &Card, end| card.endpoints.iter().position(|it| it == end).unwrap();
        routes.iter().map(|it| (place(leader, &it.ends[0]), place(follower, &it.ends[1]))).collect()
    }

    fn order(leader: &[(u8, Kind, &str)], follower: &[(u8, Kind, &str)]) -> Vec<(usize, usize)> {
        places(&card(leader, 4096), &card(follower, 2048))
    }

    #[test]
    fn tables_that_differ_meet_on_the_shared_subnet() {
        let roce = |address| (0, Kind::RoceV2, address);
        let leader = [roce("fe80::1"), roce("::ffff:172.16.0.1"), roce("::ffff:10.1.0.1")];
        let follower = [roce("::ffff:10.1.0.2"), roce("fd00::2"), roce("fe80::2")];
        assert_eq!(order(&leader, &follower), [(2, 0), (1, 0), (0, 2)]);
    }

    #[test]
    fn infiniband_comes_first_and_stays_in_its_subnet() {
        let leader = [(0, Kind::RoceV2, "::ffff:10.1.0.1"), (1, Kind::InfiniBand, "fe80::1")];
        let follower = [
            (0, Kind::InfiniBand, "fe80:0:0:1::2"),
            (1, Kind::InfiniBand, "fe80::2"),
            (2, Kind::RoceV2, "::ffff:10.1.0.2"),
        ];
        assert_eq!(order(&leader, &follower), [(1, 1), (0, 2)]);
    }

    #[test]
    fn other_ports_are_tried_before_other_addresses() {
        let roce = |adapter, address| (adapter, Kind::RoceV2, address);
        let leader = [roce(0, "::ffff:10.1.0.1"), roce(0, "::ffff:10.1.0.9"), roce(1, "::ffff:10.2.0.1")];
        assert_eq!(order(&leader, &[roce(0, "::ffff:10.1.0.2")]), [(0, 0), (2, 0), (1, 0)]);
    }

    #[test]
    fn like_rails_are_tried_first_whatever_their_guids() {
        let rails =
            |guids: [&'static str; 2]| [0, 1].map(|rail| (rail, Kind::InfiniBand, guids[rail as usize]));
        let (leader, follower) = (rails(["fe80::a:1", "fe80::f0:1"]), rails(["fe80::f0:2", "fe80::a:2"]));
        assert_eq!(order(&leader, &follower), [(0, 0), (1, 1), (0, 1), (1, 0)]);
    }

    #[test]
    fn a_partition_joins_two_ports_if_one_is_a_full_member() {
        let with = |keys: &[u16]| {
            let mut card = card(&vec![(0, Kind::InfiniBand, "fe80::1"); keys.len()], 2048);
            card.endpoints.iter_mut().zip(keys).for_each(|(end, &key)| end.lane.key = key);
            card
        };
        let routes = places(&with(&[0x8001, 0x8002, 0x8003, 0x7fff]), &with(&[0x8003, 0x0002, 0x7fff]));
        assert_eq!(routes, [(2, 0), (1, 1)]);
    }

    #[test]
    fn unlike_fabrics_have_no_route() {
        assert_eq!(order(&[(0, Kind::InfiniBand, "fe80::1")], &[(0, Kind::RoceV1, "fe80::2")]), []);
    }
}
