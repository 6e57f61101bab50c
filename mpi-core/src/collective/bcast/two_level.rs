//! The data goes to one leader on each host, and from there to the host's other ranks.
//!
//! Cost: a broadcast among the hosts, and one within a host.

use super::Bcast;
use crate::Buffer;
use crate::collective::levels::Levels;
use crate::collective::{Collective, Team};

pub async fn run(team: Team<'_>, buffer: &Buffer, root: usize) {
    let levels = Levels::new(team, root);
    if let Some(leaders) = levels.leaders() {
        Bcast::of(buffer, levels.root).within(leaders).await;
    }
    Bcast::of(buffer, levels.leader).within(levels.host).await;
}
