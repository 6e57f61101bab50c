//! Each host's leader collects its blocks, the leaders gather them all, and each tells its host.
//! The blocks travel in the order of their hosts.
//!
//! Cost: an allgather among the hosts, and a gather and a broadcast within a host.

use crate::collective::{Allgather, Blocks, Gather, Levels, Team};

pub async fn run(team: Team<'_>, call: &Allgather) {
    let (placement, levels) = (team.placement(), Levels::new(team, 0));
    let direct = call.receive.whole().filter(|_| placement.in_order);
    let scratch = team.scratch(if direct.is_some() { 0 } else { call.receive.total() });
    let whole = direct.unwrap_or(&scratch);
    let lens = placement.order().map(|member| call.receive.get(member).len());
    let blocks = Blocks::packed(whole.clone(), lens);

    let here = placement.hosts().nth(levels.here).expect("this host is one of them");
    let receive = Blocks::listed(here.map(|place| blocks.get(place)));
    levels.host.run(Gather { send: Some(call.own(team.rank())), receive, root: levels.leader.into() }).await;
    if let Some(leaders) = levels.leaders() {
        let receive = Blocks::packed(whole.clone(), placement.hosts().map(|places| blocks.run(places).len()));
        leaders.run(Allgather { send: None, receive }).await;
    }
    levels.host.bcast(whole, levels.leader).await;
    if direct.is_none() {
        for (place, member) in placement.order().enumerate() {
            team.copy(&blocks.get(place), &call.receive.get(member));
        }
    }
}
