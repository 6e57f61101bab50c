//! The data goes to one leader on each host, and from there to the host's other ranks.
//!
//! Cost: a broadcast among the hosts, and one within a host.

use crate::Buffer;
use crate::collective::{Levels, Team};

pub async fn run(team: Team<'_>, buffer: &Buffer, root: usize) {
    let levels = Levels::new(team, root);
    if let Some(leaders) = levels.leaders() {
        leaders.bcast(buffer, levels.root).await;
    }
    levels.host.bcast(buffer, levels.leader).await;
}
