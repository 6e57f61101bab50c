//! A block that has d places to go makes one hop for each bit of d. In round i, all blocks with
//! bit i set go 2ⁱ places on in one message.
//!
//! Cost: ⌈log₂ p⌉ (α + n β p / 2).

use crate::collective::{Alltoall, Team};

pub async fn run(team: Team<'_>, call: &Alltoall, len: usize) {
    let (size, half) = (team.size(), team.size() / 2);
    // A slot for each distance, then the blocks that leave in a round, then those that come.
    let scratch = team.scratch((size + 2 * half) * len);
    let slots = |first: usize, count: usize| scratch.slice(first * len, count * len);
    for distance in 0..size {
        team.copy(&call.outgoing().get(team.after(distance)), &slots(distance, 1));
    }
    let mut hop = 1;
    while hop < size {
        let moving = (hop..size).filter(|distance| distance & hop != 0).enumerate();
        let count = moving.clone().count();
        moving.clone().for_each(|(place, distance)| team.copy(&slots(distance, 1), &slots(size + place, 1)));
        team.shift((team.after(hop), &slots(size, count)), (team.before(hop), slots(size + half, count)))
            .await;
        moving.for_each(|(place, distance)| team.copy(&slots(size + half + place, 1), &slots(distance, 1)));
        hop *= 2;
    }
    for distance in 0..size {
        team.copy(&slots(distance, 1), &call.receive.get(team.before(distance)));
    }
}
