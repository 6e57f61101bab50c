//! Ranks that disagree on a call. None that is misled succeeds, whatever the algorithm.

use std::cell::{Cell, RefCell};

use super::{PLACEMENTS, by_messages, forcing};
use shrimpi_core::collective::select::{CHAIN_PIECE, DOUBLING_PIECE, SHARE};
use shrimpi_core::collective::*;
use shrimpi_core::datatype::Basic;
use shrimpi_core::op::{Op, Reducer};
use shrimpi_core::{Buffer, Comm, ErrorClass, Result};
use shrimpi_sim::{Failure, Simulator};

/// Holds `value` in each of `len` words, until the call has ended.
struct Words(Vec<Cell<u64>>);

impl Words {
    fn new(len: usize, value: usize) -> Self {
        Self(vec![Cell::new(value as u64); len])
    }

    fn buffer(&self) -> Buffer {
        // SAFETY: cells may be written through a shared reference.
        unsafe { Buffer::new(self.0.as_ptr().cast(), self.0.len(), &Basic::Uint64.into()) }.unwrap()
    }
}

fn sum() -> Reducer {
    Op::SUM.bind(&Basic::Uint64.into()).unwrap()
}

/// Blocking, non-blocking or persistent, by `driver`.
fn drive(comm: &Comm, driver: usize, call: impl Collective) -> Result<()> {
    match driver % 3 {
        0 => comm.run(&call),
        1 => comm.runtime().wait(comm.start(call)?).ok().map(drop),
        _ => comm.runtime().wait(comm.persistent(call)?()).ok().map(drop),
    }
}

/// Makes a call with vectors or blocks of `count` ones. Gives the words that came.
pub fn call(comm: &Comm, kind: Kind, count: usize, root: Root, driver: usize) -> Result<Vec<u64>> {
    let blocks = match kind {
        Kind::Neighbours => 2,
        Kind::ReduceScatter => comm.size(),
        _ => comm.peers().size(),
    };
    let (sent, due) = match kind {
        Kind::Gather | Kind::Allgather => (1, blocks),
        Kind::Scatter | Kind::ReduceScatter => (blocks, 1),
        Kind::Alltoall | Kind::Neighbours => (blocks, blocks),
        _ => (1, 1),
    };
    let has_result = kind == Kind::Bcast && root.is_here(comm);
    let (input, output) = (Words::new(sent * count, 1), Words::new(due * count, has_result.into()));
    let (send, receive, reducer) = (Some(input.buffer()), output.buffer(), sum());
    let [outgoing, incoming] = [&input, &output].map(|words| Blocks::even(words.buffer(), 8 * count));
    match kind {
        Kind::Bcast => drive(comm, driver, Bcast { buffer: receive, root }),
        Kind::Reduce => drive(comm, driver, Reduce { send, receive, reducer, root }),
        Kind::Allreduce => drive(comm, driver, Allreduce { send, receive, reducer }),
        Kind::Scan => drive(comm, driver, Scan { send, receive, reducer, exclusive: driver % 2 == 1 }),
        Kind::ReduceScatter => {
            drive(comm, driver, ReduceScatter { send: outgoing, receive: Some(receive), reducer })
        }
        Kind::Gather => drive(comm, driver, Gather { send, receive: incoming, root }),
        Kind::Scatter => drive(comm, driver, Scatter { send: outgoing, receive: Some(receive), root }),
        Kind::Allgather => drive(comm, driver, Allgather { send, receive: incoming }),
        Kind::Alltoall => drive(comm, driver, Alltoall { send: Some(outgoing), receive: incoming }),
        Kind::Neighbours => drive(comm, driver, Neighbours { send: outgoing, receive: incoming }),
        Kind::Barrier => drive(comm, driver, Barrier),
        _ => unreachable!("{kind:?} has no case"),
    }?;
    Ok(output.0.iter().map(Cell::get).collect())
}

pub fn is_mismatch<T>(result: &Result<T>) -> bool {
    result.as_ref().is_err_and(|error| matches!(error.class(), ErrorClass::NotSame | ErrorClass::Truncate))
}

fn sending_empty(mut algorithms: Algorithms) -> Algorithms {
    algorithms.sends_empty = true;
    algorithms
}

/// Leaves no choice to the counts, in the collectives that are steps of `kind` either.
fn only(kind: Kind, algorithm: Algorithm) -> Algorithms {
    let firsts = Kind::ALL.map(|kind| (kind, kind.algorithms()[0]));
    let choices = firsts.into_iter().chain([(kind, algorithm)]);
    let list: String = choices.map(|(kind, algorithm)| format!("{kind}={algorithm},")).collect();
    sending_empty(crate::parse(&list).unwrap())
}

/// Has each rank make a call with its own count, and judges those that return. Tells whether all did.
pub fn judge(job: Simulator, kind: Kind, counts: &[usize], root: usize, driver: usize) -> bool {
    let results = RefCell::new(Vec::new());
    let outcome = job.seed(driver as u64).try_run(|world| {
        let result = call(world, kind, counts[world.rank()], root.into(), driver);
        results.borrow_mut().push((world.rank(), result));
    });
    let case = format!("{kind:?} of {counts:?} with root {root} and driver {driver}");
    assert!(matches!(outcome, Ok(_) | Err(Failure::Deadlock { .. })), "{case}: {:?}", outcome.err());
    for (rank, result) in results.take() {
        let (sources, value) = match kind {
            Kind::Bcast | Kind::Scatter => (root..root + 1, 1),
            Kind::Reduce | Kind::Gather if rank != root => (0..0, 0),
            Kind::Scan => (0..rank + 1 - driver % 2, rank + 1 - driver % 2),
            _ => (0..counts.len(), counts.len()),
        };
        let is_misled = counts[sources].iter().any(|&count| count != counts[rank]);
        match &result {
            Ok(words) => {
                assert!(!is_misled, "{case}: rank {rank} succeeds");
                assert!(words.iter().all(|&word| word == value as u64), "{case}: rank {rank} has wrong data");
            }
            Err(error) => assert!(is_mismatch(&result), "{case}: rank {rank} has {error:?}"),
        }
    }
    outcome.is_ok()
}

pub fn one_odd(size: usize, odd: usize, (common, other): (usize, usize)) -> Vec<usize> {
    (0..size).map(|rank| if rank == odd { other } else { common }).collect()
}

#[test]
fn in_every_algorithm_a_count_that_differs_is_an_error_and_no_rank_is_left_waiting() {
    let mut random = fastrand::Rng::with_seed(1);
    for kind in Kind::ALL.into_iter().filter(|&kind| kind != Kind::Barrier) {
        for &algorithm in by_messages(kind) {
            for size in [2, 3, 4, 5, 8, 11] {
                // Shares are of 8 words, so some of these differ only in the last one, or by whole ones.
                for pair in
                    [(2, 4), (4, 2), (0, 3), (3, 0), (8, 16), (16, 8), (8 * size, 8 * size - 1), (9, 30)]
                {
                    let placement =
                        PLACEMENTS[random.usize(2 * usize::from(algorithm == Algorithm::TwoLevel)..5)];
                    let job = Simulator::new(size).hosts(placement).algorithms(only(kind, algorithm));
                    let job = if random.bool() { job.early_bytes(0) } else { job.chaos() };
                    let counts = one_odd(size, random.usize(..size), pair);
                    let all_return = judge(job, kind, &counts, random.usize(..size), random.usize(..600));
                    assert!(all_return, "{kind:?} by {algorithm:?} of {counts:?} deadlocks");
                }
            }
        }
    }
}

#[test]
fn counts_that_differ_by_whole_pieces_are_an_error() {
    use Algorithm::*;
    for (kind, algorithm, size, bytes) in [
        (Kind::Allreduce, Doubling, 2, DOUBLING_PIECE),
        (Kind::Allreduce, Doubling, 5, DOUBLING_PIECE),
        (Kind::Allreduce, ScatterAllgather, 2, 2 * SHARE),
        (Kind::Reduce, ScatterGather, 3, 3 * SHARE),
        (Kind::Scan, Chain, 3, CHAIN_PIECE),
    ] {
        for (driver, pair) in [(1, 2), (2, 1), (3, 2)].into_iter().enumerate() {
            let job = Simulator::new(size).algorithms(forcing(kind, algorithm));
            let counts = one_odd(size, 1, (pair.0 * bytes / 8, pair.1 * bytes / 8));
            assert!(
                judge(job, kind, &counts, 0, driver),
                "{kind:?} by {algorithm:?} of {counts:?} deadlocks"
            );
        }
    }
}

#[test]
fn ranks_whose_counts_choose_different_algorithms_never_succeed_wrongly() {
    let mut random = fastrand::Rng::with_seed(2);
    // The shorter count, in words, is the most for some rule. A multiple of it makes lengths agree.
    for (kind, size, count) in [
        (Kind::Allreduce, 4, 32),
        (Kind::Allreduce, 4, 2048),
        (Kind::Reduce, 4, 4096),
        (Kind::Bcast, 4, 8192),
        (Kind::Bcast, 9, 128),
        (Kind::Scan, 4, 16384),
        (Kind::Gather, 4, 256),
        (Kind::Scatter, 4, 256),
        (Kind::Alltoall, 10, 32),
        (Kind::ReduceScatter, 4, 512),
    ] {
        for times in [2, 4, 5] {
            for long in (1..15).chain([usize::MAX - 1]) {
                let counts: Vec<_> = (0..size).map(|rank| count * [1, times][long >> rank & 1]).collect();
                let job =
                    Simulator::new(size).hosts(PLACEMENTS[if long % 3 == 0 { 1 } else { random.usize(..3) }]);
                judge(job, kind, &counts, 0, random.usize(..6));
            }
        }
    }
}

#[test]
fn uneven_blocks_that_differ_but_add_up_alike_are_an_error() {
    for kind in [Kind::Allgather, Kind::ReduceScatter] {
        for &algorithm in kind.algorithms() {
            for odd in 0..8 {
                let job = Simulator::new(8).hosts(|rank| rank / 4).algorithms(forcing(kind, algorithm));
                let outcome = job.run(|world| {
                    // It has its own block right, and two that travel together wrong.
                    let mut counts = [2; 8];
                    if world.rank() == odd {
                        (counts[(odd + 4) % 8], counts[(odd + 5) % 8]) = (1, 3);
                    }
                    let (all, words) = (Words::new(16, 1), Words::new(2, 1));
                    let (blocks, own) =
                        (Blocks::packed(all.buffer(), counts.map(|count| 8 * count)), Some(words.buffer()));
                    match kind {
                        Kind::Allgather => world.run(&Allgather { send: own, receive: blocks }),
                        _ => world.run(&ReduceScatter { send: blocks, receive: own, reducer: sum() }),
                    }
                });
                let misled = if kind == Kind::ReduceScatter && algorithm == Algorithm::Direct {
                    (odd + 4) % 8
                } else {
                    odd
                };
                assert!(is_mismatch(&outcome.results[misled]), "{kind:?} by {algorithm:?}, rank {odd}");
            }
        }
    }
}

#[test]
fn a_ranks_own_block_must_fit_exactly() {
    for (size, count) in [(1, 1), (1, 3), (2, 1), (2, 3)] {
        Simulator::new(size).run(|world| {
            let (own, all) = (Words::new(count, 1), Words::new(2 * size, 0));
            let receive = Blocks::even(all.buffer(), 16);
            let error = world.run(&Allgather { send: Some(own.buffer()), receive }).unwrap_err();
            assert_eq!(error.class(), if count < 2 { ErrorClass::NotSame } else { ErrorClass::Truncate });
        });
    }
}

#[test]
fn between_groups_and_among_neighbours_too() {
    for (driver, (ours, theirs)) in [(2, 3), (3, 2), (0, 2), (2, 0)].into_iter().enumerate() {
        let job = Simulator::new(6).algorithms(sending_empty(Algorithms::default())).chaos();
        job.seed(driver as u64).run(|world| {
            let (is_first, rank) = (world.rank() < 3, world.rank());
            let half = world.split(Some(is_first.into()), 0).unwrap().unwrap();
            let bridge =
                half.connect(0, Some((world, if is_first { 3 } else { 0 })), 0, |_| unreachable!()).unwrap();
            let root =
                [Root::Here, Root::Elsewhere, Root::Elsewhere].get(rank).copied().unwrap_or(Root::Rank(0));
            for kind in Kind::ALL.into_iter().filter(|kind| !matches!(kind, Kind::Scan | Kind::Barrier)) {
                let gets_data = match kind {
                    Kind::Bcast | Kind::Scatter => !is_first,
                    Kind::Reduce | Kind::Gather => rank == 0,
                    _ => true,
                };
                let result = call(&bridge, kind, if is_first { ours } else { theirs }, root, driver);
                assert_eq!(is_mismatch(&result), gets_data, "{kind:?} on rank {rank}: {result:?}");
            }
            let sides = vec![(0, (rank + 5) % 6), (1, (rank + 1) % 6)];
            let edges = shrimpi_core::comm::Neighbours {
                indegree: 2,
                outdegree: 2,
                receives: sides.clone(),
                sends: sides,
            };
            let ring = world.create_arranged(world.group().clone(), |_| (edges, ())).unwrap().unwrap();
            let result = call(&ring, Kind::Neighbours, if rank == 1 { ours } else { theirs }, root, driver);
            assert_eq!(is_mismatch(&result), rank < 3, "rank {rank}: {result:?}");
        });
    }
}

#[test]
fn different_collectives_are_an_error_even_if_their_lengths_agree() {
    for (driver, first) in [Kind::Bcast, Kind::Scatter, Kind::Allgather].into_iter().enumerate() {
        let outcome = Simulator::new(2)
            .run(|world| call(world, [first, Kind::Allreduce][world.rank()], 1, 0.into(), driver));
        let error = outcome.results[1].as_ref().unwrap_err();
        assert!(
            error.class() == ErrorClass::NotSame && error.to_string().contains("different orders"),
            "{error}"
        );
    }
}

#[test]
fn empty_calls_send_nothing_unless_that_is_asked_for_and_succeed_either_way() {
    for kind in Kind::ALL.into_iter().filter(|&kind| kind != Kind::Barrier) {
        let empty = |size, algorithms| {
            let job = Simulator::new(size).hosts(PLACEMENTS[2]).algorithms(algorithms);
            job.run(|world| call(world, kind, 0, 1.into(), 0).unwrap()).messages()
        };
        for size in [2, 7] {
            assert_eq!(empty(size, Algorithms::default()), 0, "{kind:?} on {size} ranks");
            for &algorithm in kind.algorithms() {
                assert!(
                    empty(size, sending_empty(forcing(kind, algorithm))) > 0,
                    "{kind:?} by {algorithm:?}"
                );
            }
        }
    }
}
