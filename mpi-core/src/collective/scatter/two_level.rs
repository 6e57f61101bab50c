//! The root sends each host's blocks to its leader together, who hands them out.
//!
//! Cost: one message to each other host, and a scatter within a host.

use crate::collective::{Blocks, Levels, Scatter, Team};

pub async fn run(team: Team<'_>, call: &Scatter, len: usize) {
    let (levels, is_root) = (Levels::new(team, call.root.rank()), team.rank() == call.root.rank());
    let (scratch, hosts, here) = levels.stage(team, is_root, len);
    if is_root {
        for (place, member) in team.placement().order().enumerate() {
            team.copy(&call.send.get(member), &scratch.slice(place * len, len));
        }
    }
    if let Some(leaders) = levels.leaders() {
        leaders.run(Scatter { send: hosts, receive: Some(here.clone()), root: levels.root.into() }).await;
    }
    let (send, receive) = (Blocks::even(here, len), call.receive.clone());
    levels.host.run(Scatter { send, receive, root: levels.leader.into() }).await;
}
