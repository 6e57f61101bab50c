//! Which pairs of endpoints are worth a try, and in what order.

use std::cmp::Reverse;

use crate::wire::{Card, Endpoint, Kind, Route};

/// Each route that fails may cost a probe's time-out.
const MAX_ROUTES: usize = 4;

/// The likeliest routes between two cards, best first.
pub fn plan(leader: &Card, follower: &Card) -> Vec<Route> {
    let numbered = |card| (0..).zip::<&Vec<Endpoint>>(card);
    let mut pairs: Vec<_> = numbered(&leader.endpoints)
        .flat_map(|near| numbered(&follower.endpoints).map(move |far| (near, far)))
        .filter(|((_, near), (_, far))| can_meet(near, far))
        .collect();
    pairs.sort_by_key(|((_, near), (_, far))| {
        let is_last_resort = near.kind != Kind::InfiniBand && near.address.is_unicast_link_local();
        let distance = near.address.to_bits() ^ far.address.to_bits();
        (
            is_last_resort,
            near.kind,
            Reverse(near.speed.min(far.speed)),
            !is_ipv4(near),
            Reverse(distance.leading_zeros()),
        )
    });
    // Other ports are a better second try than other addresses of the same ports.
    let mut seen = Vec::new();
    let (first, again): (Vec<_>, Vec<_>) = pairs.into_iter().partition(|((_, near), (_, far))| {
        let ports = (near.adapter, near.port, far.adapter, far.port);
        let is_new = !seen.contains(&ports);
        seen.extend(is_new.then_some(ports));
        is_new
    });
    let route = |((leader, near), (follower, far)): ((u8, &Endpoint), (u8, &Endpoint))| Route {
        leader,
        follower,
        mtu: near.mtu.min(far.mtu),
    };
    first.into_iter().chain(again).take(MAX_ROUTES).map(route).collect()
}

fn can_meet(near: &Endpoint, far: &Endpoint) -> bool {
    let same_network = if near.kind == Kind::InfiniBand && !near.managed {
        // A LID means something only within its subnet.
        near.address.segments()[..4] == far.address.segments()[..4]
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
mod tests {
    use super::*;

    /// Endpoints by adapter, kind and address.
    fn card(endpoints: &[(u8, Kind, &str)], mtu: u16) -> Card {
        let endpoint = |&(adapter, kind, address): &(u8, Kind, &str)| Endpoint {
            device: format!("dev{adapter}"),
            adapter,
            port: 1,
            kind,
            managed: false,
            address: address.parse().unwrap(),
            gid_index: 0,
            lid: 1,
            mtu,
            speed: 100_000,
        };
        Card { endpoints: endpoints.iter().map(endpoint).collect(), problems: String::new() }
    }

    fn order(leader: &[(u8, Kind, &str)], follower: &[(u8, Kind, &str)]) -> Vec<(u8, u8)> {
        let routes = plan(&card(leader, 4096), &card(follower, 2048));
        assert!(routes.iter().all(|route| route.mtu == 2048));
        routes.iter().map(|route| (route.leader, route.follower)).collect()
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
    fn unlike_fabrics_have_no_route() {
        assert_eq!(order(&[(0, Kind::InfiniBand, "fe80::1")], &[(0, Kind::RoceV1, "fe80::2")]), []);
    }
}
