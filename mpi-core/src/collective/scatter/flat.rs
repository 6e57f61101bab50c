//! The root sends every block straight to its rank.
//!
//! Cost, for blocks of n bytes: α + (p − 1) n β, and p − 1 messages from the root.

use crate::collective::{Root, Scatter, Team};

#[inline(always)]
pub async fn run(team: Team<'_>, Scatter { send, receive, root }: &Scatter) {
    let mut batch = team.batch();
    match (*root, receive) {
        (Root::Rank(root), Some(receive)) if root != team.rank() => {
            batch.receive_any(team, root, receive.clone())
        }
        (root, receive) => {
            for to in (0..team.size()).filter(|&to| to != team.rank()) {
                batch.send_any(team, to, &send.get(to));
            }
            if let (Root::Rank(root), Some(receive)) = (root, receive) {
                team.copy(&send.get(root), receive);
            }
        }
    }
    batch.finish().await;
}
