//! Each host reduces to its leader, the leaders reduce among themselves, and each tells its host.
//!
//! Cost: an allreduce among the hosts, and a reduction and a broadcast within a host.

use crate::collective::{Allreduce, Levels, Operands, Team, reduce};

pub async fn run(team: Team<'_>, operands: Operands<'_>) {
    let levels = Levels::new(team, 0);
    reduce::to(levels.host, levels.leader, operands).await;
    if let Some(leaders) = levels.leaders() {
        let (receive, reducer) = (operands.output.clone(), operands.reducer.clone());
        leaders.run(Allreduce { send: None, receive, reducer }).await;
    }
    levels.host.bcast(operands.output, levels.leader).await;
}
