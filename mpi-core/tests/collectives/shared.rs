//! The collectives in shared memory, on described machines.

use std::cell::RefCell;

use super::case::Case;
use super::machine::{Described, Transfers, site};
use super::mismatch::{call, is_mismatch, judge, one_odd};
use super::{PLACEMENTS, agrees, calls};
use shrimpi_board::Site;
use shrimpi_core::collective::*;
use shrimpi_core::datatype::{Basic, Datatype};
use shrimpi_core::op::Op;
use shrimpi_core::{Buffer, Comm};
use shrimpi_sim::{Failure, Simulator};

const KINDS: [Kind; 6] =
    [Kind::Barrier, Kind::Bcast, Kind::Reduce, Kind::Allreduce, Kind::Allgather, Kind::Alltoall];
const ALWAYS: &str =
    "barrier=shared,bcast=shared,reduce=shared,allreduce=shared,allgather=shared,alltoall=shared";

/// One cache, ranks in a row on small domains, ranks dealt round them, and no pattern.
fn machine(number: usize) -> Described {
    Described::new(move |rank| {
        let core = [0, rank, rank % 3 * 4 + rank / 3 % 4, rank * rank % 13][number % 4];
        [site(core, [2, 2, 2]); 2]
    })
}

fn one_host(size: usize, machine: &Described, list: &str) -> Simulator {
    Simulator::new(size).hosts(|_| 0).algorithms(machine.algorithms(list))
}

#[test]
fn they_agree_with_the_reference_on_any_tree_and_joined_to_the_network() {
    for (kind, size) in
        Kind::ALL.into_iter().flat_map(|kind| [2, 3, 4, 5, 7, 9, 12, 17, 35].map(|size| (kind, size)))
    {
        for number in 0..4 {
            let placement = [|_| 0, |_| 0, |rank| rank / 6, PLACEMENTS[3]][(number + size) % 4];
            let machine = machine(number);
            let job = Simulator::new(size).hosts(placement).algorithms(machine.algorithms(ALWAYS));
            let has_blocks = !matches!(kind, Kind::Bcast | Kind::Reduce | Kind::Allreduce | Kind::Scan);
            let longest = if has_blocks { 14 - 2 * size.ilog2() } else { 15 - size.ilog2() };
            let job = if number % 2 == 0 { job } else { job.chaos() };
            agrees(job, kind, (100 * number + size) as u64, |random| {
                let bits = random.u32(..=longest);
                random.usize(..=1 << bits)
            });
        }
    }
}

#[test]
fn data_of_many_pieces_is_whole() {
    for (kind, size, words) in [
        (Kind::Bcast, 5, 80_000),
        (Kind::Reduce, 3, 70_000),
        (Kind::Reduce, 9, 35_000),
        (Kind::Allreduce, 3, 70_000),
        (Kind::Allreduce, 9, 35_000),
        (Kind::Allgather, 3, 20_000),
    ] {
        let machine = machine(size / 5);
        agrees(one_host(size, &machine, ALWAYS), kind, 3, |_| words);
        assert_eq!(machine.boards(), (1, 1), "{kind:?}");
    }
}

#[test]
fn so_it_is_among_ranks_that_share_cpus() {
    // Of these seeds, some make the job a crowded one.
    let is_crowded = |&seed: &u64| {
        Simulator::new(1).chaos().seed(seed).run(|world| world.runtime().is_crowded()).results[0]
    };
    let cases = [(Kind::Allreduce, 3, 150_000), (Kind::Allreduce, 6, 90_000), (Kind::Reduce, 4, 150_000)];
    for ((kind, size, words), seed) in cases.into_iter().zip((0..).filter(is_crowded)) {
        one_host(size, &machine(0), ALWAYS).chaos().seed(seed).run(|world| {
            let mut random = fastrand::Rng::with_seed(seed);
            for variant in [0, 1, 0, 1] {
                assert!(world.runtime().is_crowded());
                let mut case = Case::new(world, variant, words - 20_000 * variant, &mut random);
                case.driver = 2;
                calls::check(kind, &case);
            }
        });
    }
}

#[test]
fn ranks_that_run_ahead_overwrite_nothing_that_is_still_to_be_read() {
    for (seed, size) in [3, 4, 6, 10].into_iter().enumerate() {
        one_host(size, &machine(seed), "").chaos().seed(seed as u64).run(|world| {
            let mut random = fastrand::Rng::with_seed(seed as u64);
            for _ in 0..12 {
                // A root that only posts, or leaves that only post, get as far ahead as their slots allow.
                let kind = [Kind::Bcast, Kind::Reduce, KINDS[random.usize(..6)]][random.usize(..3)];
                let (root, bits) =
                    (random.usize(..size), random.u32(..if kind == Kind::Bcast { 14 } else { 10 }));
                for _ in 0..random.usize(1..40) {
                    let count = random.usize(..=1 << bits);
                    let mut case = Case::new(world, random.usize(..2), count, &mut random);
                    (case.root, case.driver) = (root, 2);
                    calls::check(kind, &case);
                }
            }
        });
    }
}

/// The bits of a sum of floats whose order matters, at `root` or at all.
fn sum(world: &Comm, len: usize, root: Option<usize>) -> Vec<u64> {
    let mut random = fastrand::Rng::with_seed(world.rank() as u64);
    let mut values = vec![(random.f64() - 0.5) * 10f64.powi(random.i32(-3..3)); len];
    let datatype = Datatype::basic(Basic::Double);
    // SAFETY: the values outlive the call.
    let receive = unsafe { Buffer::new(values.as_mut_ptr().cast(), len, &datatype) }.unwrap();
    let reducer = Op::SUM.bind(&datatype).unwrap();
    match root {
        None => world.run(&Allreduce { send: None, receive, reducer }),
        Some(root) => {
            let send = (root != world.rank()).then(|| receive.clone());
            world.run(&Reduce { send, receive, reducer, root: root.into() })
        }
    }
    .unwrap();
    values
        .iter()
        .map(|value| value.to_bits())
        .filter(|_| root.is_none_or(|root| root == world.rank()))
        .collect()
}

#[test]
fn a_sum_of_floats_has_the_same_bits_on_every_rank_in_every_call_and_run() {
    for (number, size) in [(0, 7), (1, 21), (3, 12)] {
        let mut all = Vec::new();
        for seed in 0..3 {
            let calls = [(1, None), (1, Some(5)), (200, None), (20_000, None), (3000, Some(2)), (1, None)];
            let outcome = one_host(size, &machine(number), "").seed(seed).run(|world| {
                Vec::from_iter(calls.repeat(2).into_iter().flat_map(|(len, root)| sum(world, len, root)))
            });
            all.extend(outcome.results.concat());
        }
        assert!(all.iter().all(|&bits| bits == all[0]), "{size} ranks");
    }
}

#[test]
fn a_count_that_differs_is_an_error_and_no_rank_is_left_waiting() {
    let mut random = fastrand::Rng::with_seed(1);
    for (kind, size) in KINDS[1..].iter().flat_map(|&kind| [2, 3, 5, 11].map(|size| (kind, size))) {
        for pair in [(2, 4), (4, 2), (0, 3), (3, 0), (8, 200), (200, 8), (1000, 1001)] {
            let mut algorithms = machine(random.usize(..4)).algorithms(ALWAYS);
            algorithms.sends_empty = true;
            let job = Simulator::new(size).hosts(|_| 0).algorithms(algorithms).chaos();
            let counts = one_odd(size, random.usize(..size), pair);
            let all_return = judge(job, kind, &counts, random.usize(..size), 3 * random.usize(..200));
            assert!(all_return, "{kind:?} of {counts:?} deadlocks");
        }
    }
}

#[test]
fn after_ranks_have_disagreed_the_next_calls_are_right() {
    for (seed, size) in [3, 5, 9].into_iter().enumerate() {
        let outcome = one_host(size, &machine(seed), ALWAYS).chaos().seed(seed as u64).run(|world| {
            let (mut random, mut failures) = (fastrand::Rng::with_seed(seed as u64), 0);
            world.run(&Barrier).unwrap();
            for _ in 0..60 {
                // One rank has another collective, count or root.
                let mut draw = || (KINDS[random.usize(..6)], [1, 300][random.usize(..2)], random.usize(..2));
                let calls = [draw(), draw()];
                let (kind, count, root) = calls[usize::from(world.rank() == random.usize(..size))];
                let result = call(world, kind, count, root.into(), 0);
                assert!(result.is_ok() || is_mismatch(&result), "{result:?}");
                failures += usize::from(result.is_err());
                calls::check(KINDS[random.usize(..6)], &Case::new(world, 0, 130, &mut random));
            }
            failures
        });
        assert!(outcome.results.iter().sum::<usize>() > 60);
    }
}

#[test]
fn a_rank_that_never_comes_is_a_deadlock() {
    let outcome = one_host(4, &machine(0), ALWAYS).try_run(|world| {
        (0..if world.rank() == 2 { 1 } else { 2 }).for_each(|_| world.run(&Barrier).unwrap());
    });
    assert!(matches!(outcome, Err(Failure::Deadlock { .. })));
}

#[test]
fn only_communicators_in_use_get_boards_and_those_are_bounded_and_given_back() {
    let (machine, made) = (machine(1), RefCell::new(Vec::new()));
    let note = |world: &Comm| {
        world.run(&Barrier).unwrap();
        made.borrow_mut().extend((world.rank() == 0).then(|| machine.boards()));
        world.run(&Barrier).unwrap();
    };
    one_host(4, &machine, "").run(|world| {
        let twins = Vec::from_iter((0..70).map(|_| world.split(Some(0), 0).unwrap().unwrap()));
        twins.iter().for_each(|twin| twin.run(&Barrier).unwrap());
        note(world);
        twins.iter().for_each(|twin| assert_eq!(sum(twin, 1, None).len(), 1));
        drop(twins);
        note(world);
    });
    // The four simulated ranks share one allowance of 64 seats, of which the world has four, and one stock.
    let [(1, 0), (16, 11..=14)] = made.take()[..] else { panic!("{:?}", machine.boards()) };
    assert_eq!(machine.boards(), (16, 16));
}

#[test]
fn a_freed_communicators_board_serves_the_next_of_the_same_ranks() {
    let machine = machine(1);
    one_host(4, &machine, ALWAYS).chaos().run(|world| {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..30 {
            let twin = world.split(Some(0), 0).unwrap().unwrap();
            for _ in 0..random.usize(1..9) {
                let (kind, count) = (KINDS[random.usize(..6)], random.usize(..400));
                let mut case = Case::new(&twin, 0, count, &mut random);
                case.driver = 2;
                calls::check(kind, &case);
            }
        }
    });
    assert_eq!(machine.boards(), (1, 1));
}

#[test]
fn if_one_rank_cannot_map_the_board_all_use_messages() {
    let machine = machine(1);
    machine.starve(2);
    KINDS.into_iter().for_each(|kind| agrees(one_host(5, &machine, ALWAYS), kind, 1, |_| 200));
    assert_eq!(machine.boards(), (KINDS.len(), 0));
}

/// Two sockets of four NUMA nodes, each with three caches of eight cores.
const BIG: [usize; 3] = [8, 3, 4];

/// The lines that one call of `kind` on `words` moves there, over enough calls to use slots again.
fn transfers(kind: Kind, words: usize, core: fn(usize) -> usize, knows_sites: bool) -> Transfers {
    let nowhere = Site { socket: 0, node: 0, cache: 0 };
    let machine = Described::new(move |rank| {
        [site(core(rank), BIG), if knows_sites { site(core(rank), BIG) } else { nowhere }]
    });
    machine.start_counting();
    let calls = if words < 1000 { 32 } else { 4 };
    one_host(192, &machine, ALWAYS)
        .run(|world| (0..calls).for_each(|_| _ = call(world, kind, words, 77.into(), 0).unwrap()));
    machine.transfers().map(|lines| lines / calls)
}

/// Ranks dealt round the nodes, so that neighbours in rank order are never neighbours in the machine.
fn dealt(rank: usize) -> usize {
    rank % 8 * 24 + rank / 8
}

#[test]
fn on_192_cores_few_lines_cross_the_slow_links_wherever_the_ranks_are() {
    // The most lines between caches, nodes and sockets. Each costs two transfers if it is written again.
    for (kind, words, most) in [
        (Kind::Barrier, 0, [96, 36, 6]),
        (Kind::Bcast, 1, [24, 8, 2]),
        (Kind::Reduce, 1, [32, 12, 2]),
        (Kind::Allreduce, 1, [96, 36, 6]),
        (Kind::Allgather, 1, [700, 280, 56]),
        (Kind::Alltoall, 1, [1500, 3800, 5000]),
    ] {
        let [in_order, scattered] = [|rank| rank, dealt].map(|core| transfers(kind, words, core, true));
        let blind = transfers(kind, words, dealt, false);
        println!("{kind:?}: {in_order:?} in order, {scattered:?} dealt, {blind:?} by a tree of ranks");
        for found in [in_order, scattered] {
            assert!(found[1..].iter().zip(most).all(|(&found, most)| found <= most), "{kind:?}: {found:?}");
        }
        assert!(blind[3] > scattered[3] * if kind == Kind::Alltoall { 1 } else { 20 }, "{kind:?}: {blind:?}");
    }
}

#[test]
fn there_a_long_vector_crosses_between_the_sockets_a_few_times_and_not_once_a_rank() {
    const LINES: usize = 1024;
    for (kind, crossings) in [(Kind::Bcast, 1), (Kind::Reduce, 2), (Kind::Allreduce, 3)] {
        let found = transfers(kind, 8 * LINES, dealt, true);
        println!("{kind:?} of {LINES} lines: {found:?} dealt");
        assert!((LINES..(crossings + 1) * LINES).contains(&found[3]), "{kind:?}: {found:?}");
    }
}
