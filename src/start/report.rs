//! What `SHRIMPI_DEBUG` and `SHRIMPI_STATS` print.

use std::collections::BTreeMap;
use std::io::Write;

use shrimpi_core::Runtime;
use shrimpi_meeting::hardware::{cpus, list};

use super::card;
use super::plan::Plan;

/// Writes a line in one piece, so that those of different ranks do not mix.
pub fn say(rank: usize, text: &str) {
    let _ = std::io::stderr().write_all(format!("shrimpi: rank {rank} {text}\n").as_bytes());
}

/// Where this rank runs, and how it reaches each peer.
pub fn placement(runtime: &Runtime, plan: Option<&Plan>) {
    let (rank, size) = (runtime.rank(), runtime.size());
    let host = plan.map_or_else(card::node_name, |plan| plan.host_of(rank).name.clone());
    let waiting =
        if runtime.is_crowded() { "yields when idle, as ranks outnumber CPUs" } else { "spins when idle" };
    let (pid, cpus) = (std::process::id(), list(&cpus()));
    say(rank, &format!("of {size} on {host}: pid {pid}, bound to CPUs {cpus}, {waiting}"));
    let Some(plan) = plan else { return };
    let mut routes: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for peer in (0..size).filter(|&peer| peer != rank) {
        routes.entry((runtime.lock().traffic(peer).1, plan.reason(rank, peer))).or_default().push(peer);
    }
    for ((transport, reason), peers) in routes {
        let noun = if peers.len() == 1 { "rank" } else { "ranks" };
        say(rank, &format!("reaches {noun} {} by {transport}: {reason}", list(&peers)));
    }
}

/// What this rank has sent, by transport, and the transports' own counters.
pub fn counters(runtime: &Runtime) -> Vec<(String, u64)> {
    let mut engine = runtime.lock();
    // The line has the same fields whichever of the built-in transports are open.
    let built_in = [shrimpi_shm::NAME, shrimpi_verbs::NAME, shrimpi_tcp::NAME];
    let mut totals = BTreeMap::from(built_in.map(|name| (name, (0, 0))));
    for (traffic, name) in (0..runtime.size()).map(|peer| engine.traffic(peer)) {
        let total = totals.entry(name).or_default();
        *total = (total.0 + traffic.messages, total.1 + traffic.bytes);
    }
    let sent = |(name, (messages, bytes))| {
        [(format!("{name}_messages"), messages), (format!("{name}_bytes"), bytes)]
    };
    let mut counters = Vec::from_iter(totals.into_iter().flat_map(sent));
    let first_own = counters.len();
    counters.extend(shrimpi_verbs::COUNTERS.map(|name| (name.into(), 0)));
    for (name, count) in engine.transports().flat_map(|transport| transport.counters()) {
        match counters[first_own..].iter_mut().find(|(known, _)| known == name) {
            Some((_, total)) => *total += count,
            None => counters.push((name.into(), count)),
        }
    }
    counters
}
