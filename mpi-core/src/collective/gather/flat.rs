//! Every rank sends its block straight to the root.
//!
//! Cost, for blocks of n bytes: α + (p − 1) n β, and p − 1 messages to the root.

use super::Gather;
use crate::collective::{Root, Team};

#[inline(always)]
pub async fn run(team: Team<'_>, Gather { send, receive, root }: &Gather) {
    if let (&Root::Rank(root), Some(send)) = (root, send)
        && root != team.rank()
    {
        if !team.skips(send.len()) {
            team.send_alone(root, send).await;
        }
        return;
    }
    if let (&Root::Rank(root), Some(send)) = (root, send) {
        team.copy(send, &receive.get(root));
    }
    let mut batch = team.batch();
    for from in (0..team.size()).filter(|&from| from != team.rank()) {
        batch.receive_any(team, from, receive.get(from));
    }
    batch.finish().await;
}
