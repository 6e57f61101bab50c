//! `MPI_Scan` and `MPI_Exscan`.

mod chain;
mod doubling;

use super::{Algorithm, Collective, Kind, Operands, Scan, Team};
use crate::{Comm, Result};

impl Collective for Scan {
    #[inline(always)]
    fn check(&self, comm: &Comm) -> Result<()> {
        comm.require_intra()?;
        Operands::new(&self.send, &self.receive, &self.reducer).check(!self.exclusive || comm.rank() != 0)
    }

    async fn within(&self, team: Team<'_>) {
        let operands = Operands::new(&self.send, &self.receive, &self.reducer);
        if team.skips(operands.len()) {
            return;
        }
        match (team.select(Kind::Scan, operands.len(), |_| true), self.exclusive) {
            (Algorithm::Chain, false) => chain::inclusive(team, operands).await,
            (Algorithm::Chain, true) => chain::exclusive(team, operands).await,
            _ => doubling::run(team, operands, self.exclusive).await,
        }
    }
}
