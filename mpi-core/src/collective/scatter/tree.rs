//! Each rank gets the blocks of its whole subtree from its parent, and passes on its children's.
//!
//! Cost, for blocks of n bytes: ⌈log_k p⌉ α + (p − 1) n β, and p − 1 messages in all.

use crate::collective::{Algorithm, Blocks, Scatter, Team, Tree};

pub async fn run(team: Team<'_>, call: &Scatter, shape: Algorithm, len: usize) {
    let tree = Tree::new(team, call.root.rank(), shape);
    let subtree = tree.subtree();
    match (tree.parent(), &call.receive) {
        (Some(parent), Some(receive)) if subtree.len() == 1 => team.receive(parent, receive.clone()).await,
        (Some(_), Some(receive)) => {
            let scratch = team.scratch(subtree.len() * len);
            let blocks = Blocks::even(scratch.clone(), len);
            spread(team, tree, &blocks, subtree.start).await;
            team.copy(&blocks.get(team.rank() - subtree.start), receive);
        }
        (_, receive) => {
            spread(team, tree, &call.send, 0).await;
            if let Some(receive) = receive {
                team.copy(&call.send.get(team.rank()), receive);
            }
        }
    }
}

/// Fills the subtree's part of `blocks`, which begin with that of rank `first`, and sends it down.
pub async fn spread(team: Team<'_>, tree: Tree, blocks: &Blocks, first: usize) {
    let part = |ranks: std::ops::Range<usize>| blocks.run(ranks.start - first..ranks.end - first);
    if let Some(parent) = tree.parent() {
        team.receive(parent, part(tree.subtree())).await;
    }
    let mut batch = team.batch();
    for level in tree.levels().rev() {
        for child in tree.children(level) {
            batch.add(team.send(child, &part(tree.block(child, level))));
        }
        batch.finish().await;
    }
}
