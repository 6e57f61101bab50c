//! A rank holds partial results for the h blocks from its own on, at first all p. In each round it
//! hands the farther half to the rank ⌈h/2⌉ places on, and folds in what comes from as far back
//! (Träff's circulant algorithm). Any p is as good as a power of two, but the operation must commute.
//!
//! Cost: ⌈log₂ p⌉ α + n β (p − 1) / p. Blocks that wrap round the end go as a second message.

use crate::Buffer;
use crate::collective::{Blocks, ReduceScatter, Side, Team};
use crate::op::Reducer;

/// `work` holds the partial results, and may be `input`. `sum` is this rank's block of either, or
/// overlaps neither.
pub async fn run(team: Team<'_>, input: &Blocks, work: &Blocks, sum: &Buffer, reducer: &Reducer) {
    if team.size() == 1 {
        return team.copy(&input.get(0), sum);
    }
    let (mut partial, mut held) = (input, team.size());
    let mut sends = team.batch();
    while held > 1 {
        let kept = held.div_ceil(2);
        for blocks in team.arc(kept..held) {
            sends.add(team.send(team.after(kept), &partial.run(blocks)));
        }
        if held == team.size() && held & 1 == 1 {
            // Nothing comes for the middle block, which would have moved it to `work`.
            team.copy(&input.get(team.after(kept - 1)), &work.get(team.after(kept - 1)));
        }
        for blocks in team.arc(0..held - kept) {
            let out = if kept == 1 { sum.clone() } else { work.run(blocks.clone()) };
            team.fold((team.before(kept), Side::Left), reducer, &partial.run(blocks), &out).await;
        }
        sends.finish().await;
        (partial, held) = (work, kept);
    }
}

pub async fn in_scratch(team: Team<'_>, call: &ReduceScatter, sum: &Buffer) {
    let scratch = team.scratch(call.send.total());
    run(team, &call.send, &call.send.over(&scratch), sum, &call.reducer).await;
}
