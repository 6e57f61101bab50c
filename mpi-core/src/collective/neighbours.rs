//! The neighbourhood collectives (MPI 4.1 §8.6): all sends and receives start at once.
//!
//! Cost: α, and one message along each edge.

use super::{Blocks, Collective, Kind, Team};
use crate::{Buffer, Comm, Result};

/// Every rank sends a block along each edge of its communicator's topology.
pub struct Neighbours {
    /// What to send.
    pub send: Outgoing,
    /// For a block from each source.
    pub receive: Blocks,
}

/// What a rank sends to its neighbours.
pub enum Outgoing {
    /// The same to all (`MPI_Neighbor_allgather`).
    Same(Buffer),
    /// A block for each destination (`MPI_Neighbor_alltoall`).
    Each(Blocks),
}

impl Collective for Neighbours {
    const KIND: Kind = Kind::Neighbours;

    fn check(&self, comm: &Comm) -> Result<()> {
        let edges = comm.neighbours()?;
        if let Outgoing::Each(blocks) = &self.send {
            blocks.check(edges.outdegree)?;
        }
        self.receive.check(edges.indegree)
    }

    async fn within(&self, team: Team<'_>) {
        let edges = team.comm().neighbours().expect("the check has found a topology");
        let mut batch = team.batch();
        for &(block, to) in &edges.sends {
            match &self.send {
                Outgoing::Same(buffer) => batch.send_any(team, to, buffer),
                Outgoing::Each(blocks) => batch.send_any(team, to, &blocks.get(block)),
            }
        }
        for &(block, from) in &edges.receives {
            batch.receive_any(team, from, self.receive.get(block));
        }
        batch.finish().await;
    }
}
