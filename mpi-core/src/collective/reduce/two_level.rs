//! Each host reduces to its leader, and the leaders reduce to the root.
//!
//! Cost: a reduction within a host, and one among the hosts.

use crate::Buffer;
use crate::collective::{Levels, Operands, Reduce, Team};

pub async fn run(team: Team<'_>, root: usize, operands: Operands<'_>) {
    let levels = Levels::new(team, root);
    let leaders = levels.leaders();
    let scratch = (leaders.is_some() && team.rank() != root).then(|| team.scratch(operands.len()));
    let sum = scratch.as_deref().unwrap_or(operands.output);
    let to = |root: usize, input: &Buffer| Reduce {
        send: Some(input.clone()),
        receive: sum.clone(),
        reducer: operands.reducer.clone(),
        root: root.into(),
    };
    levels.host.run(to(levels.leader, operands.input)).await;
    if let Some(leaders) = leaders {
        leaders.run(to(levels.root, sum)).await;
    }
}
