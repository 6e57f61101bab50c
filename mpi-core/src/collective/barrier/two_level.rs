//! The ranks of each host report to its leader, the leaders meet, and each releases its host.
//!
//! Cost: a barrier among the hosts, and a tree's way up and down within each.

use super::{Barrier, tree};
use crate::Buffer;
use crate::collective::{Algorithm, Kind, Levels, Step, Team};

pub async fn run(team: Team<'_>) {
    let levels = Levels::new(team, 0);
    let meet = async {
        if let Some(leaders) = levels.leaders() {
            leaders.run(Barrier).await;
        }
    };
    if levels.host.shares(Kind::Barrier, Step::Barrier { root: Some(0) }) {
        meet.await;
        levels.host.shares(Kind::Barrier, Step::Bcast { buffer: &Buffer::empty(), root: 0 });
        return;
    }
    let shape = if team.runtime().is_crowded() { Algorithm::Flat } else { Algorithm::Knomial };
    tree::run(levels.host, shape, meet).await;
}
