//! The neighbourhood collectives (MPI 4.1 §8.6): all sends and receives start at once.
//!
//! Cost: α, and one message along each edge.

use super::{Collective, Neighbours, Team};
use crate::{Comm, Result};

impl Collective for Neighbours {
    fn check(&self, comm: &Comm) -> Result<()> {
        let edges = comm.neighbours()?;
        self.send.check(edges.outdegree)?;
        self.receive.check(edges.indegree)
    }

    async fn within(&self, team: Team<'_>) {
        let edges = team.comm().neighbours().expect("the check has found a topology");
        let mut batch = team.batch();
        for &(block, to) in &edges.sends {
            batch.send_any(team, to, &self.send.get(block));
        }
        for &(block, from) in &edges.receives {
            batch.receive_any(team, from, self.receive.get(block));
        }
        batch.finish().await;
    }
}
