//! A simulator: a whole job in one thread, on a modelled network, the same on every run.
//!
//! Each rank runs ordinary code, with the engine and the algorithms of real jobs.
//!
//! ```
//! use shrimpi::op::Sum;
//! use shrimpi::sim::{Link, Simulator};
//! use std::time::Duration;
//!
//! let network = Link::new(Duration::from_micros(2)).bandwidth(10e9);
//! let outcome = Simulator::new(256).network(network).run(|world| world.allreduce_value(1, Sum));
//! assert_eq!((&outcome.results[0], outcome.rounds()), (&Ok(256), 8));
//! println!("{:?} and {} messages", outcome.time(), outcome.messages());
//! ```
//!
//! The ranks share the thread and its statics, so they must wait for each other only through
//! messages. A rank's communicators work only in that rank's own code.

use std::time::Duration;

use shrimpi_core::collective::Algorithms;
use shrimpi_sim as sim;
pub use shrimpi_sim::{Cost, Failure, Link, Outcome};

use crate::Comm;
use crate::algorithm::{Algorithm, Own, choose};

/// A job to simulate.
#[derive(Clone)]
#[must_use]
pub struct Simulator {
    core: sim::Simulator,
    algorithms: Vec<Own>,
    choices: String,
}

/// One simulated rank. It stands for its world communicator.
#[derive(derive_more::Deref)]
pub struct Rank<'a> {
    #[deref]
    world: Comm,
    core: &'a sim::Rank,
}

impl Simulator {
    /// A job of so many `ranks`, each on a host of its own.
    ///
    /// # Panics
    /// If that is 0.
    pub fn new(ranks: usize) -> Self {
        Self { core: sim::Simulator::new(ranks), algorithms: Vec::new(), choices: String::new() }
    }

    sim::builder!(Rank<'_>, core);

    /// Chooses among the built-in algorithms and those given so far, as `SHRIMPI_ALGORITHMS` does: `"allreduce=doubling"`.
    pub fn choose(mut self, list: &str) -> crate::Result<Self> {
        self.choices.extend([",", list]);
        self.chosen().map(|_| self)
    }

    fn chosen(&self) -> crate::Result<Algorithms> {
        let mut algorithms = Algorithms::default();
        algorithms.sends_empty = true;
        choose(&mut algorithms, &self.algorithms, &self.choices).map(|()| algorithms)
    }

    /// Has an algorithm of your own do one kind of collective, unless another is [chosen](Self::choose).
    pub fn algorithm(mut self, algorithm: impl Algorithm) -> Self {
        self.algorithms.push(Own::new(algorithm));
        self
    }

    /// As [`run`](Self::run), but a panic or a deadlock is an error.
    pub fn try_run<T>(&self, main: impl Fn(&Rank<'_>) -> T) -> Result<Outcome<T>, Failure> {
        let simulator = self.core.clone().algorithms(self.chosen().expect("each choice has been checked"));
        simulator.try_run(|core| main(&Rank { world: Comm { core: (**core).clone() }, core }))
    }
}

impl Rank<'_> {
    /// Passes `time` outside MPI. A rank's own code takes no modelled time otherwise.
    pub fn compute(&self, time: Duration) {
        self.core.compute(time);
    }

    /// What this rank has spent so far, its modelled time included.
    pub fn cost(&self) -> Cost {
        self.core.cost()
    }

    /// Cuts this rank off for good, as a dead link would.
    pub fn disconnect(&self) {
        self.core.disconnect();
    }
}
