//! Arrivals are reported up a tree, and the release is passed down it.
//!
//! Cost: 2 ⌈log_k p⌉ α, and 2 (p − 1) messages in all. No rank but the root of a flat tree waits
//! more than once, which is what counts when ranks share CPUs.

use crate::Buffer;
use crate::collective::{Algorithm, Blocks, Team, Tree, bcast, gather};

/// Rank 0 does `meanwhile` when all have arrived, and before any leaves.
pub async fn run(team: Team<'_>, shape: Algorithm, meanwhile: impl Future<Output = ()>) {
    let tree = Tree::new(team, 0, shape);
    gather::tree::collect(team, tree, &Blocks::even(Buffer::empty(), 0), 0).await;
    if tree.parent().is_none() {
        meanwhile.await;
    }
    bcast::tree::run(team, tree, &Buffer::empty()).await;
}
