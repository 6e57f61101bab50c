//! Calls that overlap or fail, floating point, and the choice of algorithms.

use std::cell::Cell;

use super::{PLACEMENTS, forcing};
use shrimpi_core::collective::*;
use shrimpi_core::datatype::Basic;
use shrimpi_core::op::Op;
use shrimpi_core::{Buffer, ErrorClass};
use shrimpi_sim::Simulator;

/// The test keeps the cells until the call has ended.
fn doubles(cells: &[Cell<f64>]) -> Buffer {
    // SAFETY: cells may be written through a shared reference.
    unsafe { Buffer::new(cells.as_ptr().cast(), cells.len(), &Basic::Double.into()) }.unwrap()
}

fn sum(cells: &[Cell<f64>]) -> Allreduce {
    Allreduce { send: None, receive: doubles(cells), reducer: Op::SUM.bind(&Basic::Double.into()).unwrap() }
}

#[test]
fn every_rank_gets_the_same_bits_on_every_run() {
    for &algorithm in Kind::Allreduce.algorithms() {
        for size in [3, 6, 13] {
            let run = |job: Simulator| {
                let outcome = job.run(|world| {
                    let mut random = fastrand::Rng::with_seed(world.rank() as u64);
                    let cells: Vec<_> = (0..200).map(|_| Cell::new((random.f64() * 30.0).exp())).collect();
                    world.run(&sum(&cells)).unwrap();
                    cells.iter().map(|cell| cell.get().to_bits()).collect::<Vec<_>>()
                });
                outcome.results
            };
            let job =
                Simulator::new(size).hosts(PLACEMENTS[3]).algorithms(forcing(Kind::Allreduce, algorithm));
            let results = [run(job.clone()), run(job.early_bytes(0).seed(1))].concat();
            assert!(results.iter().all(|bits| *bits == results[0]), "{algorithm:?} on {size} ranks");
        }
    }
}

#[test]
fn persistent_calls_start_in_any_order_and_overlap_others() {
    for seed in 0..10 {
        Simulator::new(6).chaos().seed(seed).run(|world| {
            let cells = [const { [Cell::new(0.0)] }; 5];
            let prepared: Vec<_> =
                cells[..3].iter().map(|cell| world.persistent(sum(cell)).unwrap()).collect();
            for round in 1..4 {
                (0..5).for_each(|call| cells[call][0].set((round * call) as f64));
                let mut requests: Vec<_> = (0..3).map(|turn| prepared[(turn + world.rank()) % 3]()).collect();
                requests.push(world.start(sum(&cells[3])).unwrap());
                world.run(&sum(&cells[4])).unwrap();
                requests
                    .into_iter()
                    .rev()
                    .for_each(|request| drop(world.runtime().wait(request).ok().unwrap()));
                (0..5).for_each(|call| assert_eq!(cells[call][0].get(), (6 * round * call) as f64));
            }
        });
    }
}

#[test]
fn a_count_that_differs_fails_all_whom_it_would_mislead() {
    for odd_count in [1, 3] {
        Simulator::new(7).run(|world| {
            let cells = vec![Cell::new(1.0); if world.rank() == 4 { odd_count } else { 2 }];
            let class = world.run(&sum(&cells)).unwrap_err().class();
            assert!(matches!(class, ErrorClass::Truncate | ErrorClass::NotSame | ErrorClass::Other));
            let cell = [Cell::new(1.0)];
            world.run(&sum(&cell)).unwrap();
            assert_eq!(cell[0].get(), 7.0);
        });
    }
}

#[test]
fn two_ranks_agree_when_only_one_takes_the_short_cut() {
    for (seed, count) in (0..40).zip([1, 32, 33, 5000, 70_000].into_iter().cycle()) {
        Simulator::new(2).chaos().seed(seed).run(|world| {
            for is_blocking in [true, false] {
                let input: Vec<_> = (0..count).map(|at| Cell::new((at + world.rank()) as f64)).collect();
                let output = input.clone();
                let call = Allreduce { send: (world.rank() == 0).then(|| doubles(&input)), ..sum(&output) };
                if is_blocking {
                    world.run(&call).unwrap();
                } else {
                    let request = world.start(call).unwrap();
                    world.runtime().lock().cancel(request);
                    assert!(!world.runtime().wait(request).ok().unwrap().cancelled);
                }
                assert!(output.iter().enumerate().all(|(at, cell)| cell.get() == (2 * at + 1) as f64));
            }
        });
    }
}

#[test]
fn two_ranks_with_different_counts_both_fail() {
    Simulator::new(2).run(|world| {
        let [input, output] = [(); 2].map(|()| vec![Cell::new(1.0); 1 + world.rank()]);
        let call = || Allreduce { send: Some(doubles(&input)), ..sum(&output) };
        let errors = [world.run(&call()).err(), world.runtime().wait(world.start(call()).unwrap()).error];
        let due = [ErrorClass::Truncate, ErrorClass::NotSame][world.rank()];
        assert_eq!(errors.map(|error| error.unwrap().class()), [due; 2]);
    });
}

/// Passes the data round the ring.
struct Relay;

impl Custom for Relay {
    fn run<'a>(&'a self, team: Team<'a>, call: AnyCall<'a>) -> Option<Work<'a>> {
        let AnyCall::Bcast(call) = call else { return None };
        Some(Box::pin(async move {
            if call.root != Root::Rank(team.rank()) {
                team.receive(team.before(1), call.buffer.clone()).await;
            }
            if call.root != Root::Rank(team.after(1)) {
                team.send(team.after(1), &call.buffer).await;
            }
        }))
    }
}

#[test]
fn an_algorithm_from_outside_replaces_the_built_in_ones() {
    let mut algorithms = Algorithms::default();
    algorithms.supply(Kind::Bcast, Relay);
    let outcome = Simulator::new(20).algorithms(algorithms).run(|world| {
        let cell = [Cell::new(world.rank() as f64)];
        world.run(&Bcast { buffer: doubles(&cell), root: Root::Rank(5) }).unwrap();
        cell[0].get()
    });
    assert_eq!((outcome.rounds(), outcome.results), (19, vec![5.0; 20]));
}

#[test]
fn a_wrong_name_is_refused_with_the_right_ones() {
    let refusal = |list| crate::parse(list).unwrap_err().to_string();
    assert!(
        refusal("allreduce=ring")
            .ends_with("doubling, direct, reduce_bcast, scatter_allgather, two_level, shared")
    );
    assert!(refusal("bcast=flat,alreduce=direct").starts_with("\"alreduce\" is not among the collectives"));
    assert!(refusal("doubling").contains("allreduce=doubling"));
    let algorithms = crate::parse(" Reduce_scatter = halving, ").unwrap();
    assert_eq!(algorithms.chosen(Kind::ReduceScatter), Some(Algorithm::Halving));
}

#[test]
fn the_manual_lists_every_algorithm() {
    let manual = include_str!("../../../docs/collectives.md");
    for kind in Kind::ALL {
        for algorithm in kind.algorithms() {
            let names = [kind.to_string(), algorithm.to_string()].map(|name| format!("`{name}`"));
            assert!(manual.lines().any(|line| names.iter().all(|name| line.contains(name))), "{names:?}");
        }
    }
}

#[test]
fn only_a_users_operation_calls_back() {
    let user = || Op::user(true, |_, _, _| {}).bind(&Basic::Double.into()).unwrap();
    for (reducer, calls_back) in [(sum(&[]).reducer, false), (user(), true)] {
        let (receive, reducer) = (Buffer::empty, || reducer.clone());
        let answers = [
            Allreduce { send: None, receive: receive(), reducer: reducer() }.calls_back(),
            Reduce { send: None, receive: receive(), reducer: reducer(), root: 0.into() }.calls_back(),
            Scan { send: None, receive: receive(), reducer: reducer(), exclusive: true }.calls_back(),
            ReduceScatter { send: Blocks::listed([]), receive: None, reducer: reducer() }.calls_back(),
        ];
        assert_eq!(answers, [calls_back; 4]);
    }
    assert!(!Barrier.calls_back());
}
