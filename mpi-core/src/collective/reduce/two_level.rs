//! Each host reduces to its leader, and the leaders reduce to the root.
//!
//! Cost: a reduction within a host, and one among the hosts.

use super::Operands;
use crate::collective::Team;
use crate::collective::placement::Levels;

pub async fn run(team: Team<'_>, root: usize, operands: Operands<'_>) {
    let levels = Levels::new(team, root);
    let leaders = levels.leaders();
    let scratch = (leaders.is_some() && team.rank() != root).then(|| team.scratch(operands.len()));
    let sum = scratch.as_deref().unwrap_or(operands.output);
    super::to(levels.host, levels.leader, Operands { output: sum, ..operands }).await;
    if let Some(leaders) = leaders {
        super::to(leaders, levels.root, Operands { input: sum, output: sum, ..operands }).await;
    }
}
