//! Each host's leader collects its blocks, the leaders gather them all, and each tells its host.
//! The blocks travel in the order of their hosts.
//!
//! Cost: an allgather among the hosts, and a gather and a broadcast within a host.

use super::Allgather;
use crate::collective::levels::Levels;
use crate::collective::{Bcast, Blocks, Collective, Gather, Root, Team};

pub async fn run(team: Team<'_>, call: &Allgather) {
    let (placement, levels) = (team.placement(), Levels::new(team, 0));
    let direct = call.receive.whole().filter(|_| placement.in_order);
    let scratch = team.scratch(if direct.is_some() { 0 } else { call.receive.total() });
    let whole = direct.unwrap_or(&scratch);
    let blocks =
        Blocks::packed(whole.clone(), placement.order().map(|member| call.receive.get(member).len()));

    let here = placement.hosts().nth(levels.here).expect("this host is one of them");
    let receive = Blocks::listed(here.map(|place| blocks.get(place)));
    Gather { send: Some(call.own(team)), receive, root: Root::Rank(levels.leader) }.within(levels.host).await;
    if let Some(leaders) = levels.leaders() {
        let receive = Blocks::packed(whole.clone(), placement.hosts().map(|places| blocks.run(places).len()));
        Allgather { send: None, receive }.within(leaders).await;
    }
    Bcast::of(whole, levels.leader).within(levels.host).await;
    if direct.is_none() {
        for (place, member) in placement.order().enumerate() {
            team.copy(&blocks.get(place), &call.receive.get(member));
        }
    }
}
