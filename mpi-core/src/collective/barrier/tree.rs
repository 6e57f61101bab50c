//! Arrivals are reported up a tree, and the release is passed down it.
//!
//! Cost: 2 ⌈log_k p⌉ α, and 2 (p − 1) messages in all. No rank but the root of a flat tree waits
//! more than once, which is what counts when ranks share CPUs.

use crate::Buffer;
use crate::collective::tree::Tree;
use crate::collective::{Algorithm, Team, bcast};

/// Rank 0 does `meanwhile` when all have arrived, and before any leaves.
pub async fn run(team: Team<'_>, shape: Algorithm, meanwhile: impl Future<Output = ()>) {
    let tree = Tree::new(team, 0, shape);
    let mut batch = team.batch();
    for child in tree.levels().flat_map(|level| tree.children(level)) {
        batch.add(team.receive(child, Buffer::empty()));
    }
    batch.finish().await;
    match tree.parent() {
        Some(parent) => team.send(parent, &Buffer::empty()).await,
        None => meanwhile.await,
    }
    bcast::tree::run(team, tree, &Buffer::empty()).await;
}
