//! Puts the ranks' pictures into words, in a few dozen lines however many ranks there are.

use std::collections::{BTreeMap, HashMap};

use pathfinding::prelude::{bfs_loop, topological_sort_into_groups};

use crate::meeting::hardware;
use crate::meeting::notes::{Picture, Sample, Transfer, Wait};

/// The most lines for the ranks in one call, for unmatched messages, and the most ranks in a list.
const FEW: usize = 8;

pub fn deadlock(pictures: &[Option<Picture>], is_checked: bool) -> String {
    let mut lines = vec!["deadlock: no rank can go on, and no message is in flight".to_owned()];
    lines.extend(describe(pictures));
    let waits = || pictures.iter().flatten().flat_map(|picture| &picture.waits);
    let any = |test: fn(&Transfer) -> bool| waits().flat_map(|wait| &wait.obstacles.shown).any(test);
    // Sends that wait for each other, with no receive started.
    let only_sends =
        |picture: &Picture| picture.pending.shown.iter().all(|it| it.is_outgoing && !it.is_collective);
    let is_sending =
        |rank: usize| matches!(&pictures[rank], Some(it) if only_sends(it) && !it.pending.shown.is_empty());
    if find_cycle(&edges(pictures)).is_some_and(|cycle| cycle.into_iter().all(is_sending)) {
        lines
            .push("A send may wait for its receive. To exchange data, use MPI_Sendrecv or MPI_Irecv.".into());
    }
    if any(|it| it.is_collective) {
        let check = if is_checked { "" } else { "; `mpiexec --check` compares them" };
        lines.push(format!("Every rank must call a collective, in the same order{check}."));
    }
    lines.join("\n  ")
}

pub fn snapshot(heading: &str, pictures: &[Option<Picture>]) -> String {
    let also = |(rank, picture): (usize, &Option<Picture>)| {
        let Picture { waits, pending, .. } = picture.as_ref().filter(|it| !it.waits.is_empty())?;
        let is_awaited = |it: &Transfer| waits.iter().any(|wait| wait.obstacles.shown.contains(it));
        let shown =
            Vec::from_iter(pending.shown.iter().filter(|it| !it.is_collective && !is_awaited(it)).cloned());
        (!shown.is_empty())
            .then(|| format!("also pending at rank {rank}: {}", sample(&Sample { shown, ..*pending })))
    };
    let also = pictures.iter().enumerate().filter_map(also).take(FEW).collect();
    [vec![format!("{heading}; this is what its ranks are waiting for")], describe(pictures), also]
        .concat()
        .join("\n  ")
}

/// For each rank, those that it waits for.
fn edges(pictures: &[Option<Picture>]) -> Vec<Vec<usize>> {
    pictures.iter().map(|picture| picture.iter().flat_map(awaited).collect()).collect()
}

fn describe(pictures: &[Option<Picture>]) -> Vec<String> {
    let (mut lines, edges) = (states(pictures), edges(pictures));
    if let Some(cycle) = find_cycle(&edges) {
        let mut names: Vec<_> = cycle.iter().chain(&cycle[..1]).map(|rank| format!("rank {rank}")).collect();
        if cycle.len() > FEW {
            names.splice(FEW / 2..cycle.len() - 1, [format!("({} more)", cycle.len() - 1 - FEW / 2)]);
        }
        lines.push(format!("cycle: {}", names.join(" -> ")));
    }
    let has_finalized = |rank: usize| matches!(pictures.get(rank), Some(Some(it)) if it.has_finalized);
    let mut waits =
        edges.iter().enumerate().flat_map(|(rank, peers)| peers.iter().map(move |&it| (rank, it)));
    if let Some((rank, peer)) = waits.find(|&(rank, peer)| peer != rank && has_finalized(peer)) {
        lines.push(format!("rank {rank} waits for rank {peer}, which has finalized"));
    }
    lines.extend(unmatched(pictures));
    lines
}

/// The ranks that this one is known to wait for.
fn awaited(picture: &Picture) -> impl Iterator<Item = usize> {
    let others = picture.waits.iter().flat_map(|wait| &wait.others).flat_map(|(_, ranks)| ranks).copied();
    picture.waits.iter().flat_map(|wait| &wait.obstacles.shown).filter_map(|it| it.peer).chain(others)
}

/// A line for each set of ranks that do the same; past a few for one call, a line for all the rest.
fn states(pictures: &[Option<Picture>]) -> Vec<String> {
    let mut ranks_by_state: HashMap<String, Vec<usize>> = HashMap::new();
    let mut lines_by_call: HashMap<&str, usize> = HashMap::new();
    for (rank, picture) in pictures.iter().enumerate() {
        for (call, mut state) in doings(picture) {
            if picture.is_some() && !ranks_by_state.contains_key(&state) {
                let lines = lines_by_call.entry(call).or_default();
                *lines += 1;
                if *lines > FEW {
                    state =
                        if call.is_empty() { "also not waiting".into() } else { format!("also in {call}") };
                }
            }
            ranks_by_state.entry(state).or_default().push(rank);
        }
    }
    let sorted = ranks_by_state.into_iter().map(|(state, ranks)| ((ranks[0], state), ranks));
    let sorted: BTreeMap<_, _> = sorted.collect();
    sorted.into_iter().map(|((_, state), ranks)| format!("{}: {state}", list(ranks))).collect()
}

/// Each call that a rank waits in, with its state there; or else no call, with what it does.
fn doings(picture: &Option<Picture>) -> Vec<(&str, String)> {
    let Some(Picture { waits, has_finalized, call, pending, .. }) = picture else {
        return vec![("", "not waiting: computing, testing, or busy with messages".into())];
    };
    if waits.is_empty() {
        let doing = call.as_ref().map_or("computing or testing".into(), |call| format!("busy in {call}"));
        let pending = Some(sample(pending)).filter(|text| !text.is_empty()).unwrap_or("nothing".into());
        return vec![("", format!("not waiting: {doing}; pending: {pending}"))];
    }
    let state =
        |wait: &Wait| if *has_finalized { format!("finalized, in {}", wait.call) } else { state(wait) };
    waits.iter().map(|wait| (&*wait.call, state(wait))).collect()
}

fn state(Wait { call, place, obstacles, others }: &Wait) -> String {
    let others = Vec::from_iter(others.iter().map(|(words, _)| words.as_str())).join("; ");
    let awaited = if others.is_empty() { sample(obstacles) } else { others };
    format!("in {call}{place}{}{awaited}", if awaited.is_empty() { "" } else { ", waiting for " })
}

fn sample(Sample { shown, more }: &Sample) -> String {
    let mut parts: Vec<_> = shown.iter().map(Transfer::to_string).collect();
    // A collective's own messages all read the same.
    parts.dedup();
    if *more > 0 && shown.iter().any(|transfer| !transfer.is_collective) {
        parts.push(format!("{more} more"));
    }
    parts.join("; ")
}

/// "ranks 0-3,7".
fn list(mut ranks: Vec<usize>) -> String {
    ranks.dedup();
    let all = hardware::list(&ranks);
    let runs = Vec::from_iter(all.split(','));
    match runs.len() {
        _ if ranks.len() == 1 => format!("rank {all}"),
        ..=FEW => format!("ranks {all}"),
        _ => format!("ranks {},... ({} in all)", runs[..FEW].join(","), ranks.len()),
    }
}

/// The messages that no receive has matched, the nearest misses first.
fn unmatched(pictures: &[Option<Picture>]) -> Vec<String> {
    let (mut found, mut total) = (Vec::new(), 0);
    for (rank, picture) in pictures.iter().enumerate().filter_map(|(rank, it)| Some((rank, it.as_ref()?))) {
        total += picture.unmatched.shown.len() + picture.unmatched.more;
        for message in &picture.unmatched.shown {
            let receives = picture.waits.iter().flat_map(|wait| &wait.obstacles.shown);
            let misses = receives.filter_map(|receive| Some((receive.differences(message)?, receive)));
            found.push((misses.min_by_key(|(differences, _)| differences.len()), rank, message));
        }
    }
    found.sort_by_key(|(miss, ..)| miss.as_ref().map_or(usize::MAX, |(differences, _)| differences.len()));
    found.truncate(FEW);
    let mut lines = Vec::new();
    for (miss, rank, message) in &found {
        let (len, address) = (message.len, message.address());
        lines.push(format!("unmatched at rank {rank}: a message of {len} bytes {address}"));
        if let Some((differences, receive)) = miss
            && let [difference] = differences[..]
        {
            lines.push(format!("  only its {difference} differs from that of {receive}"));
        }
    }
    let more = total - found.len();
    lines.extend((more > 0).then(|| format!("and {more} more unmatched messages")));
    lines
}

/// Ranks of which each waits for the next, and the last for the first.
fn find_cycle(edges: &[Vec<usize>]) -> Option<Vec<usize>> {
    let awaited = |&rank: &usize| edges[rank].iter().copied().filter(|&peer| peer < edges.len());
    let (_, mut tangled) = topological_sort_into_groups(&Vec::from_iter(0..edges.len()), awaited).err()?;
    tangled.sort_unstable();
    tangled.iter().find_map(|rank| Some(bfs_loop(rank, awaited)?.split_last()?.1.to_vec()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_on_a_thousand_ranks_is_short() {
        let sample = |peer: usize, tag| {
            let (peer, comm, tag) = (Some(peer % 1000), "MPI_COMM_WORLD".into(), Some(tag));
            let transfer =
                Transfer { is_outgoing: false, peer, context: 0, comm, tag, is_collective: false, len: 4 };
            Sample { shown: vec![transfer], more: 0 }
        };
        let picture = |rank: usize| {
            let waits = vec![Wait {
                call: "MPI_Recv".into(),
                place: String::new(),
                obstacles: sample(rank + 1, 1),
                others: Vec::new(),
            }];
            Some(Picture { waits, unmatched: sample(rank + 1, 2), ..Picture::default() })
        };
        let report = deadlock(&(0..1000).map(picture).collect::<Vec<_>>(), false);
        assert!(report.lines().count() < 30 && report.lines().all(|line| line.len() < 120), "{report}");
        for words in
            ["ranks 8-999: also in MPI_Recv", "rank 3 -> (995 more) -> rank 999 -> rank 0", "992 more"]
        {
            assert!(report.contains(words), "{report}");
        }
    }

    #[test]
    fn two_ways_to_one_rank_are_no_cycle() {
        assert_eq!(find_cycle(&[vec![1, 2], vec![3], vec![3], vec![]]), None);
        assert_eq!(find_cycle(&[vec![1, 2], vec![], vec![3], vec![1, 2]]), Some(vec![2, 3]));
    }
}
