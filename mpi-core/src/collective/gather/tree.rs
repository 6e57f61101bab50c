//! Each rank collects the blocks of its subtree, and sends them to its parent together.
//!
//! Cost, for blocks of n bytes: ⌈log_k p⌉ α + (p − 1) n β, and p − 1 messages in all.

use crate::collective::{Algorithm, Blocks, Gather, Team, Tree};

pub async fn run(team: Team<'_>, call: &Gather, shape: Algorithm, len: usize) {
    let tree = Tree::new(team, call.root.rank(), shape);
    let subtree = tree.subtree();
    match tree.parent() {
        Some(parent) if subtree.len() == 1 => team.send_alone(parent, &call.own()).await,
        Some(_) => {
            let scratch = team.scratch(subtree.len() * len);
            let blocks = Blocks::even(scratch.clone(), len);
            team.copy(&call.own(), &blocks.get(team.rank() - subtree.start));
            collect(team, tree, &blocks, subtree.start).await;
        }
        None => {
            team.copy(&call.own(), &call.receive.get(team.rank()));
            collect(team, tree, &call.receive, 0).await;
        }
    }
}

/// Completes the subtree's part of `blocks`, which begin with that of rank `first`, and sends it up.
pub async fn collect(team: Team<'_>, tree: Tree, blocks: &Blocks, first: usize) {
    let part = |ranks: std::ops::Range<usize>| blocks.run(ranks.start - first..ranks.end - first);
    let mut batch = team.batch();
    for level in tree.levels() {
        for child in tree.children(level) {
            batch.add(team.receive(child, part(tree.block(child, level))));
        }
    }
    batch.finish().await;
    if let Some(parent) = tree.parent() {
        team.send_alone(parent, &part(tree.subtree())).await;
    }
}
