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

#[doc(hidden)]
pub use driven::Driven;
pub use model::Link;
pub use outcome::{Cost, Failure, Outcome};
pub use scheduler::{Rank, with_current_rank};

use shrimpi_core::collective::Algorithms;

/// A job to simulate.
#[derive(Clone)]
#[must_use]
pub struct Simulator {
    hosts: Arc<[u32]>,
    seed: u64,
    chaos: bool,
    network: Link,
    memory: Link,
    eager_limit: Option<usize>,
    early_bytes: Option<usize>,
    delays: Option<model::Time>,
    algorithms: Algorithms,
    stack_size: usize,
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

    /// Places each rank on the host that `host_of(rank)` names, such as `|rank| rank / 8`.
    pub fn hosts(self, mut host_of: impl FnMut(usize) -> usize) -> Self {
        let mut numbers = std::collections::HashMap::new();
        let number = |rank| {
            let next = numbers.len() as u32;
            *numbers.entry(host_of(rank)).or_insert(next)
        };
        Self { hosts: (0..self.hosts.len()).map(number).collect(), ..self }
    }

    /// The link between hosts; by default [`Link::NETWORK`]. A host's ranks share its bandwidth, in
    /// each direction.
    pub fn network(self, network: Link) -> Self {
        Self { network, ..self }
    }

    /// The link between the ranks of a host; by default [`Link::MEMORY`].
    pub fn memory(self, memory: Link) -> Self {
        Self { memory, ..self }
    }

    /// Makes a message of more than `bytes` wait for its receive, which costs a round trip.
    pub fn eager_limit(self, bytes: usize) -> Self {
        Self { eager_limit: Some(bytes), ..self }
    }

    /// The memory that a rank gives to messages whose receives are not yet posted. With 0 every send
    /// waits for its receive, so that a program which counts on buffering deadlocks.
    pub fn early_bytes(self, bytes: usize) -> Self {
        Self { early_bytes: Some(bytes), ..self }
    }

    /// The collectives' algorithms, in place of the default choice.
    pub fn algorithms(self, algorithms: Algorithms) -> Self {
        Self { algorithms, ..self }
    }

    /// The seed of every random choice: the order of ranks that are ready at the same time, the
    /// links' [`jitter`](Link::jitter), and [`chaos`](Self::chaos). By default 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Puts in random delays everywhere: mostly short ones, and now and then up to `most`.
    pub fn delays(self, most: std::time::Duration) -> Self {
        Self { delays: Some(model::nanoseconds(most)), ..self }
    }

    /// Makes the network as awkward as the rules allow, to find bugs. The seed chooses its limits,
    /// its ways of moving bulk data, how much is buffered (perhaps nothing), long delays, and times
    /// when it is full. The modelled times and rounds then mean nothing.
    pub fn chaos(self) -> Self {
        Self { chaos: true, ..self }
    }

    /// The size of each rank's stack; by default 1 MiB. Only what is used takes memory.
    pub fn stack_size(self, bytes: usize) -> Self {
        Self { stack_size: bytes, ..self }
    }
}
