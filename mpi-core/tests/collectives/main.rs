//! Every algorithm on the simulator: its results against a serial reference, and its cost.

mod calls;
mod case;
mod construct;
mod costs;
mod drivers;
mod machine;
mod mismatch;
mod shared;

use self::case::Case;
use shrimpi_core::collective::{Algorithm, Algorithms, Kind};
use shrimpi_sim::Simulator;

fn forcing(kind: Kind, algorithm: Algorithm) -> Algorithms {
    parse(&format!("{kind}={algorithm}")).unwrap()
}

/// The choices in a list such as `allreduce=doubling,bcast=flat`.
fn parse(list: &str) -> shrimpi_core::Result<Algorithms> {
    let mut algorithms = Algorithms::default();
    Algorithms::entries(list)?.into_iter().try_for_each(|(kind, name)| algorithms.choose(kind, name))?;
    Ok(algorithms)
}

/// The module `shared` has the other.
fn by_messages(kind: Kind) -> impl Iterator<Item = &'static Algorithm> {
    kind.algorithms().iter().filter(|&&algorithm| algorithm != Algorithm::Shared)
}

/// One host, a host each, blocks, round robin, and no pattern.
const PLACEMENTS: [fn(usize) -> usize; 5] =
    [|_| 0, |rank| rank, |rank| rank / 3, |rank| rank % 3, |rank| rank * rank % 7];

/// Runs each kind of data through `kind`, in place and not, with counts that `count` draws.
fn agrees(simulator: Simulator, kind: Kind, seed: u64, count: impl Fn(&mut fastrand::Rng) -> usize) {
    let outcome = simulator.seed(seed).try_run(|world| {
        let mut random = fastrand::Rng::with_seed(seed);
        for variant in 0..Case::VARIANTS {
            let count = count(&mut random);
            calls::check(kind, &Case::new(world, variant, count, &mut random));
        }
    });
    if let Err(failure) = outcome {
        panic!("{kind:?} with seed {seed}: {failure}");
    }
}

fn short(random: &mut fastrand::Rng) -> usize {
    [0, 1, random.usize(2..8), random.usize(8..40), random.usize(8..40)][random.usize(..5)]
}

#[test]
fn every_algorithm_agrees_with_the_reference_on_1_to_33_ranks() {
    for kind in Kind::ALL {
        for (number, &algorithm) in by_messages(kind).enumerate() {
            for size in 1..=33 {
                let first = if algorithm == Algorithm::TwoLevel { 2 } else { 0 };
                let placement = PLACEMENTS[first + size % (PLACEMENTS.len() - first)];
                let job = Simulator::new(size).hosts(placement).algorithms(forcing(kind, algorithm));
                let job = if (size + number) % 2 == 0 { job.early_bytes(0) } else { job.chaos() };
                // Shares of a vector are whole cache lines, so it takes this many items to give each rank one.
                let is_shared_out =
                    matches!(algorithm, Algorithm::ScatterAllgather | Algorithm::ScatterGather);
                let scale = if is_shared_out { size } else { 1 };
                agrees(job, kind, (100 * number + size) as u64, |random| {
                    short(random) * random.usize(1..=scale)
                });
            }
        }
    }
}

#[test]
fn the_default_choice_agrees_with_it_for_every_placement() {
    for kind in Kind::ALL {
        for (number, placement) in PLACEMENTS.into_iter().enumerate() {
            for size in [2, 3, 5, 9, 34] {
                let job = Simulator::new(size).hosts(placement).chaos();
                let has_blocks = !matches!(kind, Kind::Bcast | Kind::Reduce | Kind::Allreduce | Kind::Scan);
                let longest = 15 - size.ilog2() * if has_blocks { 2 } else { 1 };
                agrees(job, kind, (100 * number + size) as u64, |random| (1 << random.u32(..longest)) + 1);
            }
        }
    }
}

#[test]
fn vectors_of_several_pieces_are_whole() {
    use Algorithm::*;
    for (kind, algorithm, bytes) in [
        (Kind::Allreduce, Doubling, shrimpi_core::collective::select::DOUBLING_PIECE),
        (Kind::Allreduce, ScatterAllgather, 3 * shrimpi_core::collective::select::SHARE),
        (Kind::Reduce, ScatterGather, 3 * shrimpi_core::collective::select::SHARE),
        (Kind::Scan, Chain, 2 * shrimpi_core::collective::select::CHAIN_PIECE),
        (Kind::Alltoall, Pairwise, shrimpi_core::collective::select::WINDOW_BYTES),
    ] {
        let job = Simulator::new(3).algorithms(forcing(kind, algorithm)).early_bytes(0);
        agrees(job, kind, 1, |_| bytes / 8 + 77);
    }
}

#[test]
fn intercommunicators_agree_with_it() {
    for (seed, (size, first)) in [(2, 1), (3, 1), (5, 3), (12, 2), (9, 4)].into_iter().enumerate() {
        let job = Simulator::new(size).hosts(PLACEMENTS[seed]).seed(seed as u64);
        for job in [job.clone().chaos(), job.early_bytes(0)] {
            job.run(|world| {
                let is_first = world.rank() < first;
                let half = world.split(Some(is_first.into()), 0).unwrap().unwrap();
                let bridge = half
                    .connect(0, Some((world, if is_first { first } else { 0 })), 0, |_| unreachable!())
                    .unwrap();
                let mut random = fastrand::Rng::with_seed(seed as u64);
                for kind in Kind::ALL.into_iter().filter(|&kind| kind != Kind::Scan) {
                    for variant in 0..Case::VARIANTS {
                        let count = random.usize(..5);
                        calls::check(kind, &Case::new(&bridge, variant, count, &mut random));
                    }
                }
            });
        }
    }
}
