//! In round i each rank sends its partial result 2ⁱ places on, and folds in what comes from as far
//! back (Hillis and Steele). An exclusive scan first moves every vector one rank on.
//!
//! Cost: ⌈log₂ p⌉ (α + n β), and at most one round more if it is exclusive.

use crate::collective::{Operands, Partial, Side, Team};

#[inline(always)]
pub async fn run(team: Team<'_>, operands: Operands<'_>, exclusive: bool) {
    let (rank, first) = (team.rank(), usize::from(exclusive));
    if rank < first {
        if team.size() > 1 {
            team.send_alone(1, operands.input).await;
        }
        return;
    }
    let mut partial = Partial::new(team, operands);
    let mut sends = team.batch();
    if exclusive {
        if rank + 1 < team.size() {
            sends.add(team.send(rank + 1, partial.buffer()));
        }
        partial.replace(rank - 1, !sends.is_empty()).await;
        sends.finish().await;
    }
    let mut distance = 1;
    while first + distance < team.size() {
        if rank + distance < team.size() {
            sends.add(team.send(rank + distance, partial.buffer()));
        }
        if rank >= first + distance {
            partial.fold((rank - distance, Side::Left), !sends.is_empty()).await;
        } else {
            partial.settle();
        }
        sends.finish().await;
        distance *= 2;
    }
    partial.settle();
}
