//! Makes each collective call once, and compares what it gives with the reference.

use std::time::Duration;

use super::case::{Case, Items, value};
use shrimpi_core::Buffer;
use shrimpi_core::collective::*;

pub fn check(kind: Kind, case: &Case<'_>) {
    match kind {
        Kind::Barrier => case.run(Barrier),
        Kind::Bcast => bcast(case),
        Kind::Reduce | Kind::Allreduce | Kind::Scan => reduction(kind, case),
        Kind::ReduceScatter => reduce_scatter(case),
        Kind::Gather => gather(case),
        Kind::Scatter => scatter(case),
        Kind::Allgather | Kind::Alltoall => among_all(kind, case),
        _ => unreachable!("{kind:?} needs a topology"),
    }
}

fn values(owner: usize, len: usize) -> Vec<u64> {
    (0..len).map(|index| value(owner, 0, index)).collect()
}

fn unless(in_place: bool, items: &Items) -> Option<Buffer> {
    (!in_place).then(|| items.buffer())
}

fn bcast(case: &Case<'_>) {
    let items = case.items(&values(case.me(), case.count));
    case.run(Bcast { buffer: items.buffer(), root: case.root() });
    items.expect(&values(if case.root() == Root::Elsewhere { case.me() } else { case.root }, case.count));
}

fn reduction(kind: Kind, case: &Case<'_>) {
    let (me, mut owners) = (case.me(), case.peers());
    let in_place = case.in_place && (kind != Kind::Reduce || me == case.root);
    let own = values(me, case.count);
    let before = if in_place { own.clone() } else { vec![7; case.count] };
    let (input, output) = (case.operand(&own), case.operand(&before));
    let (send, receive, reducer) = (unless(in_place, &input), output.buffer(), case.reducer());
    match kind {
        Kind::Allreduce => case.run(Allreduce { send, receive, reducer }),
        Kind::Reduce => {
            case.run(Reduce { send, receive, reducer, root: case.root() });
            owners.retain(|_| me == case.root);
        }
        _ => {
            case.run(Scan { send, receive, reducer, exclusive: case.other_form });
            owners.truncate(me + usize::from(!case.other_form));
        }
    }
    output.expect(&if owners.is_empty() { before } else { case.reduced(&owners, case.count) });
    input.expect(&own);
}

fn reduce_scatter(case: &Case<'_>) {
    let (comm, rank) = (case.comm, case.comm.rank());
    // Two groups must have vectors of one length.
    let len = |rank| if comm.is_inter() { case.count * comm.peers().size() } else { case.len(rank, 0) };
    let (start, total): (usize, usize) = ((0..rank).map(len).sum(), (0..comm.size()).map(len).sum());
    let own = values(case.me(), total);
    let (input, output) = (case.operand(&own), case.operand(&vec![7; len(rank)]));
    let send = match case.other_form {
        true => Blocks::packed(input.buffer(), (0..comm.size()).map(|rank| 8 * len(rank))),
        false => Blocks::even(input.buffer(), 8 * len(0)),
    };
    case.run(ReduceScatter { send, receive: unless(case.in_place, &output), reducer: case.reducer() });
    let share = &case.reduced(&case.peers(), start + len(rank))[start..];
    if case.in_place {
        input.expect(&[share, &own[share.len()..]].concat());
    } else {
        output.expect(share);
        input.expect(&own);
    }
}

/// The blocks that `block` gives for each peer, joined; only this rank's own if `only_own`.
fn joined(case: &Case<'_>, only_own: bool, block: impl Fn(usize) -> Vec<u64>) -> Vec<u64> {
    let shown = |peer| if !only_own || peer == case.me() { block(peer) } else { vec![7; block(peer).len()] };
    case.peers().into_iter().flat_map(shown).collect()
}

fn gather(case: &Case<'_>) {
    let (is_root, peers) = (case.me() == case.root, case.peers());
    let block = |owner| if is_root { case.block(owner, case.root) } else { Vec::new() };
    let before: Vec<_> =
        joined(case, true, block).iter().map(|&v| if case.in_place { v } else { 7 }).collect();
    let (input, output) = (case.items(&case.block(case.me(), case.root)), case.items(&before));
    let receive = case.blocks(&output, peers.iter().map(|&peer| block(peer).len()));
    case.run(Gather { send: unless(case.in_place && is_root, &input), receive, root: case.root() });
    output.expect(&joined(case, false, block));
}

fn scatter(case: &Case<'_>) {
    let (is_root, peers) = (case.me() == case.root, case.peers());
    let block = |target| if is_root { case.block(case.root, target) } else { Vec::new() };
    let (all, own) = (joined(case, false, block), case.block(case.root, case.me()));
    let (input, output) = (case.items(&all), case.items(&vec![7; own.len()]));
    let (send, receive) = (
        case.blocks(&input, peers.iter().map(|&peer| block(peer).len())),
        unless(case.in_place && is_root, &output),
    );
    let gets_one = receive.is_some() && matches!(case.root(), Root::Rank(_));
    case.run(Scatter { send, receive, root: case.root() });
    output.expect(&if gets_one { own } else { vec![7; own.len()] });
    input.expect(&all);
}

fn among_all(kind: Kind, case: &Case<'_>) {
    let (me, peers) = (case.me(), case.peers());
    let incoming = |owner| case.block(owner, if kind == Kind::Alltoall { me } else { 0 });
    let outgoing = match kind {
        Kind::Alltoall => joined(case, false, |target| case.block(me, target)),
        _ => incoming(me),
    };
    let before = match kind {
        _ if !case.in_place => vec![7; joined(case, false, incoming).len()],
        Kind::Alltoall => outgoing.clone(),
        _ => joined(case, true, incoming),
    };
    let (input, output) = (case.items(&outgoing), case.items(&before));
    let lens: Vec<_> = peers.iter().map(|&peer| incoming(peer).len()).collect();
    let receive = case.blocks(&output, lens.iter().copied());
    if kind == Kind::Alltoall {
        case.run(Alltoall {
            send: (!case.in_place).then(|| case.blocks(&input, lens.iter().copied())),
            receive,
        });
    } else {
        case.run(Allgather { send: unless(case.in_place, &input), receive });
    }
    output.expect(&joined(case, false, incoming));
    input.expect(&outgoing);
}

#[test]
fn no_rank_leaves_a_barrier_before_the_last_has_come() {
    const LATE: Duration = Duration::from_secs(1);
    for &algorithm in Kind::Barrier.algorithms() {
        for size in 2..=33 {
            let job = shrimpi_sim::Simulator::new(size).hosts(super::PLACEMENTS[size % 5]);
            job.algorithms(super::forcing(Kind::Barrier, algorithm)).run(|world| {
                for (round, late) in (1..).zip(0..size) {
                    if world.rank() == late {
                        world.compute(LATE);
                    }
                    world.run(&Barrier).unwrap();
                    assert!(world.cost().time >= round * LATE, "{algorithm:?} did not wait for rank {late}");
                }
            });
        }
    }
}
