//! The root sends each host's blocks to its leader together, who hands them out.
//!
//! Cost: one message to each other host, and a scatter within a host.

use super::Scatter;
use crate::collective::levels::Levels;
use crate::collective::{Blocks, Collective, Root, Team};

pub async fn run(team: Team<'_>, call: &Scatter, len: usize) {
    let (levels, is_root) = (Levels::new(team, call.root.rank()), team.rank() == call.root.rank());
    let (scratch, hosts, here) = levels.stage(team, is_root, len);
    if is_root {
        for (place, member) in team.placement().order().enumerate() {
            team.copy(&call.send.get(member), &scratch.slice(place * len, len));
        }
    }
    if let Some(leaders) = levels.leaders() {
        Scatter { send: hosts, receive: Some(here.clone()), root: Root::Rank(levels.root) }
            .within(leaders)
            .await;
    }
    let (send, receive) = (Blocks::even(here, len), call.receive.clone());
    Scatter { send, receive, root: Root::Rank(levels.leader) }.within(levels.host).await;
}
