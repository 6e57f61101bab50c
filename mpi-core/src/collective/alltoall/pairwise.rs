//! In turn t, the ranks whose numbers add up to t (mod p) swap blocks. A rank takes a window of w turns
//! at once. Ranks may differ in their windows: both of a pair are always ready for the earliest
//! turn that is not over.
//!
//! Cost: ⌈p / w⌉ α + (p − 1) n β, and p − 1 messages from each rank. Empty blocks cost nothing.

use crate::collective::select::{WINDOW, WINDOW_BYTES};
use crate::collective::{Blocks, Team};

#[inline(always)]
fn partner(team: Team<'_>, turn: usize) -> usize {
    if turn >= team.rank() { turn - team.rank() } else { turn + team.size() - team.rank() }
}

#[inline(always)]
pub async fn run(team: Team<'_>, send: &Blocks, receive: &Blocks) {
    let (mut first, mut batch) = (0, team.batch());
    while first < team.size() {
        let turns = first..team.size().min(first + WINDOW);
        let partners = turns.map(|turn| partner(team, turn)).filter(|&partner| partner != team.rank());
        for to in partners.clone() {
            batch.send_any(team, to, &send.get(to));
        }
        if first == 0 {
            team.copy(&send.get(team.rank()), &receive.get(team.rank()));
        }
        for from in partners {
            batch.receive_any(team, from, receive.get(from));
        }
        batch.finish().await;
        first += WINDOW;
    }
}

pub async fn in_place(team: Team<'_>, blocks: &Blocks) {
    let mut partners =
        (0..team.size()).map(|turn| partner(team, turn)).filter(|&partner| partner != team.rank());
    loop {
        let (mut count, mut bytes) = (0, 0);
        for partner in partners.clone().take(WINDOW) {
            if bytes < WINDOW_BYTES {
                (count, bytes) = (count + 1, bytes + blocks.get(partner).len());
            }
        }
        if count == 0 {
            return;
        }
        let scratch = team.scratch(bytes);
        let (mut used, mut batch) = (0, team.batch());
        for partner in partners.clone().take(count) {
            let block = blocks.get(partner);
            let aside = scratch.slice(used, block.len());
            used += block.len();
            team.copy(&block, &aside);
            batch.send_any(team, partner, &aside);
        }
        for partner in partners.by_ref().take(count) {
            batch.receive_any(team, partner, blocks.get(partner));
        }
        batch.finish().await;
    }
}
