//! Each host's leader collects its blocks, and sends them to the root together.
//!
//! Cost: a gather within a host, and one message from each other host.

use super::Gather;
use crate::collective::levels::Levels;
use crate::collective::{Blocks, Collective, Root, Team};

pub async fn run(team: Team<'_>, call: &Gather, len: usize) {
    let (levels, is_root) = (Levels::new(team, call.root.rank()), team.rank() == call.root.rank());
    let (scratch, hosts, here) = levels.stage(team, is_root, len);
    let receive = Blocks::even(here.clone(), len);
    Gather { send: Some(call.own()), receive, root: Root::Rank(levels.leader) }.within(levels.host).await;
    if let Some(leaders) = levels.leaders() {
        Gather { send: Some(here), receive: hosts, root: Root::Rank(levels.root) }.within(leaders).await;
    }
    if is_root {
        for (place, member) in team.placement().order().enumerate() {
            team.copy(&scratch.slice(place * len, len), &call.receive.get(member));
        }
    }
}
