//! Each rank folds its children's vectors into its own, and sends the result to its parent.
//!
//! Cost: ⌈log_k p⌉ (α + (k − 1) n β), and p − 1 messages in all.

use crate::collective::{Operands, Team, Tree};

#[inline(always)]
pub async fn run(team: Team<'_>, tree: Tree, Operands { input, output, reducer }: Operands<'_>) {
    let parent = tree.parent();
    if tree.subtree().len() == 1 {
        return match parent {
            Some(parent) => team.send_alone(parent, input).await,
            None => team.copy(input, output),
        };
    }
    let scratch = parent.map(|_| team.scratch(input.len()));
    let (mut partial, sum) = (input, scratch.as_deref().unwrap_or(output));
    for level in tree.levels() {
        for child in tree.children(level) {
            team.fold((child, team.side_of(child)), reducer, partial, sum).await;
            partial = sum;
        }
    }
    if let Some(parent) = parent {
        team.send_alone(parent, sum).await;
    }
}
