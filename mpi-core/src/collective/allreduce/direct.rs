//! Every rank sends its vector to every other, and combines all p itself.
//!
//! Cost: α + (p − 1) n β, and p − 1 messages from each rank.

use crate::collective::{Blocks, Operands, Team};

pub async fn run(team: Team<'_>, Operands { input, output, reducer }: Operands<'_>) {
    let scratch = team.scratch(team.size() * input.len());
    let vectors = Blocks::even(scratch.clone(), input.len());
    let mut batch = team.batch();
    for distance in 1..team.size() {
        batch.add(team.send(team.after(distance), input));
    }
    for from in (1..team.size()).map(|distance| team.before(distance)) {
        batch.add(team.receive(from, vectors.get(from)));
    }
    team.copy(input, &vectors.get(team.rank()));
    batch.finish().await;
    let sum = vectors.get(team.size() - 1);
    for rank in (0..team.size() - 1).rev() {
        team.combine(reducer, &vectors.get(rank), &sum);
    }
    team.copy(&sum, output);
}
