//! A simulator: the ranks of a job in one thread, on a modelled network, the same on every run.
//!
//! Each rank runs ordinary blocking code on a stack of its own, with the engine that real jobs use.
//! When one has to wait, the rank that is next in modelled time goes on.
//!
//! ```
//! use shrimpi_core::Buffer;
//! use shrimpi_sim::{Link, Simulator};
//! use std::time::Duration;
//!
//! let network = Link::new(Duration::from_micros(2));
//! let outcome = Simulator::new(100).network(network).run(|world| {
//!     if world.rank() > 0 {
//!         world.recv(Buffer::empty(), Some(world.rank() - 1), None).unwrap().ok().unwrap();
//!     }
//!     if world.rank() < 99 {
//!         world.send(&Buffer::empty(), world.rank() + 1, 0).unwrap();
//!     }
//! });
//! assert_eq!((outcome.rounds(), outcome.time()), (99, Duration::from_micros(198)));
//! ```
//!
//! The ranks share a thread, so they share its thread-local variables, and must not block on each
//! other except through messages. A rank's communicators work only in that rank's own code.

mod adapter;
mod builder;
pub mod conformance;
mod driven;
mod endpoint;
mod model;
mod network;
mod outcome;
mod scheduler;
mod stacks;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use model::Link;
#[doc(hidden)]
pub use network::Network as Driven;
pub use outcome::{Cost, Failure, Outcome};
pub use scheduler::{Rank, with_current_rank};

use shrimpi_core::collective::Algorithms;

/// A job to simulate.
#[derive(Clone)]
#[must_use]
#[expect(missing_docs, reason = "the method of each field's name describes it")]
pub struct Simulator {
    pub hosts: Arc<[u32]>,
    pub seed: u64,
    pub chaos: bool,
    pub network: Link,
    pub memory: Link,
    pub eager_limit: Option<usize>,
    pub stack_size: usize,
    early_bytes: Option<usize>,
    delays: Option<model::Time>,
    algorithms: Algorithms,
}

impl Simulator {
    /// A job of `ranks` ranks, each on a host of its own. Every message is sent at once, as one packet.
    ///
    /// # Panics
    /// If `ranks` is 0.
    pub fn new(ranks: usize) -> Self {
        assert!(ranks > 0, "a job needs at least one rank");
        Self {
            hosts: (0..ranks as u32).collect(),
            seed: 0,
            chaos: false,
            network: Link::NETWORK,
            memory: Link::MEMORY,
            eager_limit: None,
            early_bytes: None,
            delays: None,
            algorithms: Algorithms::default(),
            stack_size: 1 << 20,
        }
    }

    builder!(Rank);

    /// The memory that a rank gives to messages whose receives are not yet posted. With 0 every send
    /// waits for its receive, so that a program which counts on buffering deadlocks.
    pub fn early_bytes(self, bytes: usize) -> Self {
        Self { early_bytes: Some(bytes), ..self }
    }

    /// The collectives' algorithms, in place of the default choice.
    pub fn algorithms(self, algorithms: Algorithms) -> Self {
        Self { algorithms, ..self }
    }

    /// Puts in random delays everywhere: mostly short ones, and now and then up to `most`.
    pub fn delays(self, most: std::time::Duration) -> Self {
        Self { delays: Some(model::nanoseconds(most)), ..self }
    }
}
