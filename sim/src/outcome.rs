//! How a simulated job ended.

use std::fmt;
use std::time::Duration;

/// The most ranks that a report of a deadlock names.
const NAMED: usize = 16;

/// What a job that ran to its end gave and cost.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome<T> {
    /// What each rank returned.
    pub results: Vec<T>,
    /// What each rank had spent when it returned.
    pub costs: Vec<Cost>,
}

/// What one rank has spent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cost {
    /// Modelled time since the start.
    pub time: Duration,
    /// Messages sent to other ranks.
    pub messages: u64,
    /// The bytes of those messages.
    pub bytes: u64,
    /// How many of those messages went to other hosts.
    pub remote_messages: u64,
    /// The bytes of the messages to other hosts.
    pub remote_bytes: u64,
    /// The length of the longest chain of packets, each sent after the one before had arrived, that
    /// has reached this rank. A packet counts even if no receive has asked for it yet; so for an
    /// algorithm's exact depth, give all links the same latency and no other cost.
    pub rounds: u64,
}

impl<T> Outcome<T> {
    /// When the last rank returned.
    pub fn time(&self) -> Duration {
        self.costs.iter().map(|cost| cost.time).max().unwrap_or_default()
    }

    /// The most [`rounds`](Cost::rounds) of any rank.
    pub fn rounds(&self) -> u64 {
        self.costs.iter().map(|cost| cost.rounds).max().unwrap_or_default()
    }

    /// The messages of all ranks.
    pub fn messages(&self) -> u64 {
        self.costs.iter().map(|cost| cost.messages).sum()
    }

    /// The bytes of all ranks' messages.
    pub fn bytes(&self) -> u64 {
        self.costs.iter().map(|cost| cost.bytes).sum()
    }
}

/// Why a job did not run to its end. The same seed fails in the same way again.
#[derive(Clone, PartialEq, Eq, derive_more::Display, derive_more::Error)]
#[non_exhaustive]
pub enum Failure {
    /// A rank panicked.
    #[non_exhaustive]
    #[display("simulated rank {rank} panicked, with seed {seed}: {message}")]
    Panic {
        /// The job's seed.
        seed: u64,
        /// The first rank to panic.
        rank: usize,
        /// What it said.
        message: String,
    },
    /// Nothing is on its way, and every rank that has not returned waits; or tests in a loop, and a
    /// million tests have failed with no [`compute`](super::Rank::compute) between them.
    #[non_exhaustive]
    #[display("deadlock in the simulator, with seed {seed}: nothing is on its way{}", list(waiting))]
    Deadlock {
        /// The job's seed.
        seed: u64,
        /// The ranks that have not returned, each with the name of its latest call if that is known.
        waiting: Vec<(usize, Option<&'static str>)>,
    },
    /// The system has no room for so many stacks.
    #[non_exhaustive]
    #[display(
        "there is no room for the stack of simulated rank {rank}: {cause}; use fewer ranks or smaller stacks"
    )]
    NoStack {
        /// The first rank without one.
        rank: usize,
        /// What the system said.
        cause: String,
    },
}

/// A line for each of the first ranks of a deadlock.
fn list(waiting: &[(usize, Option<&str>)]) -> String {
    let line = |(rank, call): &(usize, Option<&str>)| match call {
        Some(call) => format!("\n  rank {rank} waits in {call}"),
        None => format!("\n  rank {rank} waits"),
    };
    let rest = (waiting.len() > NAMED).then(|| format!("\n  and {} more", waiting.len() - NAMED));
    waiting.iter().take(NAMED).map(line).chain(rest).collect()
}

// `unwrap` and `main` print an error with `Debug`, so this too is written for the user.
impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
