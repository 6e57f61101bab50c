//! The stress program: seeded mixes of messages, cancels, collectives and communicators, with every
//! result checked against a model.
//!
//! ```text
//! stress simulate SEEDS [FIRST]               one simulated job a seed, under chaos
//! mpiexec -n N stress run SECONDS [THREADS [FIRST]]   real ranks, on any transport
//! ```
//!
//! All ranks draw the same plan from a seed, so each knows what the others send.

mod cancels;
mod collectives;
mod memory;
mod messages;
mod real;

use std::process::ExitCode;

use fastrand::Rng;
use shrimpi_core::collective::Barrier;
use shrimpi_core::{Call, Comm};
use shrimpi_sim::Simulator;

/// The rounds that one seed plays.
const ROUNDS: usize = 8;

/// A rank's dice.
struct Dice {
    /// The same on every rank of the communicator, which must all draw alike.
    plan: Rng,
    /// For the choices that other ranks need not know.
    own: Rng,
    /// No message has more bytes than 2 to this power.
    scale: u32,
}

impl Dice {
    /// A length: as often short as long, and often next to a power of two.
    fn len(&mut self) -> usize {
        let power = 1usize << self.plan.u32(..=self.scale);
        if self.plan.bool() { self.plan.usize(..power) } else { power + 1 - self.plan.usize(..3) }
    }
}

/// Plays the rounds of `seed` on `world` and on communicators made from it.
fn play(world: &Comm, seed: u64, scale: u32) {
    let mut plan = Rng::with_seed(seed);
    let mut comms = vec![world.clone()];
    for _ in 0..ROUNDS {
        let comm = comms[plan.usize(..comms.len())].clone();
        // Disjoint communicators differ in size, and so in how often they draw.
        let own = Rng::with_seed(plan.u64(..).wrapping_add(world.rank() as u64));
        let dice = &mut Dice { plan: plan.fork(), own, scale };
        match plan.u8(..8) {
            0 => comms.push(derive(&comm, dice)),
            1 => cancels::round(&comm, dice),
            2..=4 => {
                let started: Vec<_> =
                    (0..dice.plan.u8(1..4)).map(|_| collectives::start(&comm, dice)).collect();
                started.into_iter().rev().for_each(collectives::Started::check);
            }
            _ => {
                let meanwhile = dice.plan.bool().then(|| collectives::start(&comm, dice));
                messages::round(&comm, dice);
                meanwhile.into_iter().for_each(collectives::Started::check);
                // The next round's messages must not meet this round's wildcards.
                comm.run(&Barrier).unwrap();
            }
        }
        if comms.len() > 1 && plan.u8(..8) == 0 {
            comms.remove(plan.usize(1..comms.len()));
        }
    }
}

/// A duplicate of `comm`, or this rank's part of a random split.
fn derive(comm: &Comm, dice: &mut Dice) -> Comm {
    let _span = comm.runtime().enter(&Call("making a communicator"));
    if dice.plan.bool() {
        let (copy, request) = comm.idup();
        drop(comm.runtime().wait(request).ok().unwrap());
        return copy;
    }
    let choices: Vec<_> = (0..comm.size()).map(|_| (dice.plan.u32(..2), dice.plan.i64(-2..2))).collect();
    let (colour, key) = choices[comm.rank()];
    let part = comm.split(Some(colour.into()), key).unwrap().unwrap();
    let mut members: Vec<_> = (0..comm.size()).filter(|&rank| choices[rank].0 == colour).collect();
    members.sort_by_key(|&rank| choices[rank].1);
    let found = (0..part.size()).map(|rank| part.group().job_rank(rank));
    assert!(
        found.eq(members.iter().map(|&rank| comm.group().job_rank(rank))),
        "a split has the wrong members"
    );
    part
}

fn simulate(seeds: u64, first: u64) {
    for seed in (first..).take(seeds as usize) {
        let mut random = Rng::with_seed(!seed);
        let (ranks, hosts) = (random.usize(1..=9), random.usize(1..=5));
        let job = Simulator::new(ranks).hosts(|_| random.usize(..hosts)).chaos().seed(seed);
        // Packets may be tiny, which makes long messages among many ranks slow.
        job.run(|world| play(world, seed, if ranks <= 3 { 17 } else { 11 }));
    }
    println!("passed {seeds} seeds");
}

fn main() -> ExitCode {
    let mut arguments = std::env::args().skip(1);
    let mode = arguments.next().unwrap_or_default();
    let numbers = arguments.map(|text| text.parse()).collect::<Result<Vec<u64>, _>>().unwrap_or_default();
    let optional = |index: usize, default| numbers.get(index).copied().unwrap_or(default);
    match (mode.as_str(), numbers.len()) {
        ("simulate", 1..=2) => simulate(numbers[0], optional(1, 0)),
        ("run", 1..=3) => real::run(numbers[0], optional(1, 1).max(1), optional(2, 0)),
        _ => {
            eprintln!(
                "usage: stress simulate SEEDS [FIRST]\n       mpiexec -n N stress run SECONDS [THREADS [FIRST]]"
            );
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}
