//! Every rank sends its block straight to the root.
//!
//! Cost, for blocks of n bytes: α + (p − 1) n β, and p − 1 messages to the root.

use crate::collective::{Gather, Root, Team};

#[inline(always)]
pub async fn run(team: Team<'_>, Gather { send, receive, root }: &Gather) {
    match (*root, send) {
        (Root::Rank(root), Some(send)) if root == team.rank() => team.copy(send, &receive.get(root)),
        (Root::Rank(_), Some(send)) if team.skips(send.len()) => return,
        (Root::Rank(root), Some(send)) => return team.send_alone(root, send).await,
        _ => {}
    }
    let mut batch = team.batch();
    for from in (0..team.size()).filter(|&from| from != team.rank()) {
        batch.receive_any(team, from, receive.get(from));
    }
    batch.finish().await;
}
