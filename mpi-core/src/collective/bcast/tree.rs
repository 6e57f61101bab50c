//! Each rank gets the data from its parent, and passes it to its children, largest subtrees first.
//!
//! Cost: ⌈log_k p⌉ (α + (k − 1) n β), and p − 1 messages in all.

use crate::Buffer;
use crate::collective::{Team, Tree};

#[inline(always)]
pub async fn run(team: Team<'_>, tree: Tree, buffer: &Buffer) {
    if let Some(parent) = tree.parent() {
        team.receive(parent, buffer.clone()).await;
    }
    let mut batch = team.batch();
    for level in tree.levels().rev() {
        let children = tree.children(level);
        let alone = children.len() == 1;
        for child in children {
            batch.add(if alone { team.send_alone(child, buffer) } else { team.send(child, buffer) });
        }
        batch.finish().await;
    }
}
