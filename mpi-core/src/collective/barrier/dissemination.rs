//! In round i each rank signals those 1, …, k − 1 times kⁱ places on, and waits for those as far back.
//! It has then heard, at first hand or not, from the kⁱ⁺¹ − 1 ranks before it.
//!
//! Cost: ⌈log_k p⌉ α, and up to k − 1 messages from each rank in each round. With k = p it is `direct`.

use crate::Buffer;
use crate::collective::Team;

#[inline(always)]
pub async fn run(team: Team<'_>, radix: usize) {
    let mut batch = team.batch();
    let mut step = 1;
    while step < team.size() {
        let distances = (1..radix).map(|times| times * step).take_while(|&distance| distance < team.size());
        for distance in distances.clone() {
            batch.add(team.send(team.after(distance), &Buffer::empty()));
        }
        for distance in distances {
            batch.add(team.receive(team.before(distance), Buffer::empty()));
        }
        batch.finish().await;
        step *= radix;
    }
}
