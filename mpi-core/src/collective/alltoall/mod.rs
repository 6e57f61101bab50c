//! `MPI_Alltoall`, `MPI_Alltoallv` and `MPI_Alltoallw`. In the costs, n is the size of one block.

mod bruck;
mod pairwise;

use super::{Algorithm, Alltoall, Collective, Kind, Pair, Step, Team, check_in_place};
use crate::{Comm, Result};

impl Collective for Alltoall {
    #[inline(always)]
    fn check(&self, comm: &Comm) -> Result<()> {
        check_in_place(&self.send, true, comm)?;
        self.outgoing().check(comm.peers().size())?;
        self.receive.check(comm.peers().size())
    }

    async fn within(&self, team: Team<'_>) {
        let even = self.receive.even_len().filter(|&len| !team.skips(len));
        if even.is_some() && team.shares(Kind::Alltoall, Step::Alltoall(self)) {
            return;
        }
        let (len, allows) = (even.unwrap_or(0), |algorithm| even.is_some() || algorithm != Algorithm::Bruck);
        match (team.select(Kind::Alltoall, len, allows), &self.send) {
            (Algorithm::Bruck, _) => bruck::run(team.indirect(), self, len).await,
            (_, Some(send)) => pairwise::run(team, send, &self.receive).await,
            (_, None) => pairwise::in_place(team, &self.receive).await,
        }
    }

    #[inline(always)]
    fn in_pair(&self, pair: Pair<'_>) -> bool {
        let Some(send) = &self.send else { return false };
        pair.swap_blocks(&send.get(pair.rank ^ 1), &send.get(pair.rank), &self.receive)
    }

    async fn between(&self, _: Team<'_>, remote: Team<'_>) {
        remote.swap_with_all(|to| self.outgoing().get(to), &self.receive).await;
    }
}
