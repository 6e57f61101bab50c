//! Each rank reduces a share of the vector, and the root gathers the shares (Rabenseifner's
//! reduction). A long vector goes in pieces that stay in the cache.
//!
//! Cost: 2 ⌈log₂ p⌉ α for each piece, and 2 n β (p − 1) / p.

use crate::collective::reduce_scatter::shares::{into_shares, pieces};
use crate::collective::{Algorithm, Operands, Team, Tree, gather};

pub async fn run(team: Team<'_>, root: usize, operands: Operands<'_>) {
    let tree = Tree::new(team, root, Algorithm::Binomial);
    for (team, (offset, len)) in pieces(team, operands) {
        let scratch = (team.rank() != root).then(|| team.scratch(len));
        let output = scratch.as_deref().cloned().unwrap_or_else(|| operands.output.slice(offset, len));
        let piece = Operands { input: &operands.input.slice(offset, len), output: &output, ..operands };
        let shares = into_shares(team, piece).await;
        gather::tree::collect(team, tree, &shares, 0).await;
    }
}
