//! The root scatters shares of the data down a binomial tree, and the ranks gather them all
//! (van de Geijn's broadcast).
//!
//! Cost: 2 ⌈log₂ p⌉ α + 2 n β (p − 1) / p.

use crate::Buffer;
use crate::collective::{Algorithm, Blocks, Team, Tree, allgather, scatter};

pub async fn run(team: Team<'_>, buffer: &Buffer, root: usize) {
    let (team, shares) = (team.sharing(), Blocks::shares(buffer, team.size(), 1));
    scatter::tree::spread(team, Tree::new(team, root, Algorithm::Binomial), &shares, 0).await;
    allgather::bruck::circulate(team, &shares, Some(root)).await;
}
