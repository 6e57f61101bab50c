//! Each host's leader collects its blocks, and sends them to the root together.
//!
//! Cost: a gather within a host, and one message from each other host.

use crate::collective::{Blocks, Gather, Levels, Team};

pub async fn run(team: Team<'_>, call: &Gather, len: usize) {
    let (levels, is_root) = (Levels::new(team, call.root.rank()), team.rank() == call.root.rank());
    let (scratch, hosts, here) = levels.stage(team, is_root, len);
    let receive = Blocks::even(here.clone(), len);
    levels.host.run(Gather { send: Some(call.own()), receive, root: levels.leader.into() }).await;
    if let Some(leaders) = levels.leaders() {
        leaders.run(Gather { send: Some(here), receive: hosts, root: levels.root.into() }).await;
    }
    if is_root {
        for (place, member) in team.placement().order().enumerate() {
            team.copy(&scratch.slice(place * len, len), &call.receive.get(member));
        }
    }
}
