//! Times every pair of hosts, and finds the slow links among them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::probe::tell;
use crate::table::Row;
use crate::transfer::{LARGE, SMALL, round_trips, speeds};

/// A link is slow if it takes this many times as long as a good one. Hops through switches alone may double it.
const FACTOR: u32 = 3;
/// Each pair is timed in this many separate rounds, and its best counts.
const PASSES: usize = 3;
/// The trips of the small message in each.
const SMALL_TRIPS: usize = 20;
/// The most slow links that get a row each.
const MOST_SHOWN: usize = 20;

/// The times one way between two ranks, for a small and a large message.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Timing {
    ranks: [usize; 2],
    times: [Duration; 2],
}

/// In each round every rank has another partner, or rests. The lower of a pair tells.
pub fn time() -> shrimpi_core::Result<()> {
    let world = shrimpi::init()?;
    let (rank, size) = (world.rank(), world.size());
    let mut best = vec![[Duration::MAX; 2]; size];
    for round in 0..PASSES * size {
        world.barrier()?;
        let peer = (round + size - rank) % size;
        if peer != rank {
            // Each trip counts alone, so that one in which a rank loses its CPU spoils no other.
            for size in [0; SMALL_TRIPS].into_iter().chain([1]) {
                let time = round_trips(&world, peer, [SMALL, LARGE][size], 1)?;
                best[peer][size] = time.min(best[peer][size]);
            }
        }
    }
    (rank + 1..size).for_each(|peer| tell(Timing { ranks: [rank, peer], times: best[peer] }));
    shrimpi::finalize()
}

/// The table's rows for the `timings` among the hosts of these `names`: a good link, and then the slow ones.
pub fn judge(names: &[&str], timings: &[Timing]) -> Vec<(String, Row)> {
    // One bad host of three spoils most pairs, so the median would not do.
    let good = [0, 1].map(|size| {
        let mut times = Vec::from_iter(timings.iter().map(|timing| timing.times[size]));
        times.sort();
        times.get(times.len() / 4).copied().unwrap_or_default()
    });
    let excess = |timing: &Timing| {
        (0..2).map(|size| timing.times[size].div_duration_f64(good[size])).fold(0., f64::max)
    };
    let mut slow = Vec::from_iter(timings.iter().filter(|timing| excess(timing) > FACTOR.into()));
    slow.sort_by(|a, b| excess(b).total_cmp(&excess(a)));
    let is_culprit = |host: &usize| slow.len() > 1 && slow.iter().all(|timing| timing.ranks.contains(host));
    let remedy = match (0..names.len()).find(is_culprit).map(|host| names[host]) {
        Some(host) => {
            &format!("every slow link has {host} at one end: check its cable, its port's speed and its load")
        }
        None => "check the cables and switches between the two, and that neither has fallen back to TCP",
    };
    let summary = format!("{} of {} are slow; a good one moves {}", slow.len(), timings.len(), speeds(good));
    let row = |timing: &&Timing| {
        let detail = format!("a slow link, by a factor of {:.0}: {}", excess(timing), speeds(timing.times));
        (timing.ranks.map(|rank| names[rank]).join(" <-> "), Row::fault("pairs", detail, remedy))
    };
    let mut rows = vec![("all".into(), Row::ok("pairs", summary))];
    rows.extend(slow.iter().take(MOST_SHOWN).map(row));
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_blamed_only_if_all_slow_links_are_its_own() {
        let judged = |large: [u64; 3]| {
            let timing = |(ranks, large)| Timing { ranks, times: [2, large].map(Duration::from_micros) };
            let timings = Vec::from_iter([[0, 1], [0, 2], [1, 2]].into_iter().zip(large).map(timing));
            judge(&["a", "b", "c"], &timings).split_off(1)
        };
        assert!(judged([100, 250, 90]).is_empty());
        assert!(
            matches!(&judged([100, 900, 90])[..], [(place, row)] if place == "a <-> c" && !row.remedy.as_ref().unwrap().contains("one end"))
        );
        let rows = judged([100, 900, 1000]);
        assert!(
            rows.len() == 2
                && rows[0].0 == "b <-> c"
                && rows[0].1.remedy.as_ref().unwrap().contains("has c at one end")
        );
    }
}
