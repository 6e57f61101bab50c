//! What an agent is told before the job starts, and the shape of the tree that follows from it.

use std::ffi::OsString;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::names::Names;
use super::shell::Shell;
use crate::link::{Pinning, Program, Setup};
use crate::meeting::Layout;

/// What is the same for every agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Job {
    /// Tells it from other jobs. It is no secret.
    pub id: u64,
    pub layout: Layout,
    pub universe_size: usize,
    pub programs: Vec<Program>,
    /// For each program, the rank after its last.
    pub program_ends: Vec<usize>,
    pub variables: Vec<(OsString, OsString)>,
    pub folder: Option<OsString>,
    pub folder_in_home: Option<OsString>,
    pub pinning: Pinning,
    pub readers: Vec<Range<usize>>,
    pub shell: Shell,
    /// The most agents that one starts.
    pub degree: usize,
}

/// The orders for the agent that heads some hosts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Brief {
    pub(crate) job: Arc<Job>,
    /// The first is the agent's own.
    pub(crate) hosts: Range<usize>,
    pub(crate) names: Names,
    /// Whom to log in as, on all of them.
    pub(crate) user: Option<String>,
}

impl Brief {
    /// The agent's host, as the user named it.
    pub(crate) fn name(&self) -> String {
        self.names.iter().next().unwrap_or_default()
    }

    /// The orders for the agents that this one starts.
    pub(crate) fn branches(&self) -> Vec<Self> {
        let mut names = self.names.iter().skip(1);
        let branch = |hosts: Range<usize>| {
            let names = Names::new(names.by_ref().take(hosts.len()));
            Self { job: self.job.clone(), hosts, names, user: self.user.clone() }
        };
        split(self.hosts.start + 1..self.hosts.end, self.job.degree).map(branch).collect()
    }

    /// The part that concerns the agent's own ranks.
    pub(crate) fn setup(&self) -> Setup {
        let job = &self.job;
        let with_program = |rank| (rank, job.program_ends.partition_point(|&end| end <= rank));
        Setup {
            host: self.name(),
            host_index: self.hosts.start,
            size: job.layout.size(),
            universe_size: job.universe_size,
            ranks: job.layout.ranks_of(self.hosts.start).map(with_program).collect(),
            programs: job.programs.clone(),
            variables: job.variables.clone(),
            folder: job.folder.clone(),
            folder_in_home: job.folder_in_home.clone(),
            pinning: job.pinning.clone(),
            readers: job.readers.clone(),
        }
    }
}

/// The fewest branches for each agent that reach `hosts` in as few levels as `most` branches would.
pub(crate) fn degree(hosts: usize, most: usize) -> usize {
    let levels = |degree: usize| {
        let (mut levels, mut reached) = (1, degree);
        while reached < hosts {
            (levels, reached) = (levels + 1, (reached + 1).saturating_mul(degree));
        }
        levels
    };
    let fewest = levels(most);
    (1..most).find(|&degree| levels(degree) == fewest).unwrap_or(most)
}

/// `hosts` in up to `parts` even ranges.
pub(crate) fn split(hosts: Range<usize>, parts: usize) -> impl Iterator<Item = Range<usize>> {
    let parts = parts.min(hosts.len());
    let start = move |part: usize| hosts.start + part * hosts.len() / parts;
    (0..parts).map(move |part| start(part)..start(part + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_jobs_are_flat_and_large_ones_balanced() {
        let cases = [(1, 32), (32, 32), (33, 32), (64, 32), (4096, 32), (3, 1), (5000, usize::MAX)];
        assert_eq!(cases.map(|(hosts, most)| degree(hosts, most)), [1, 32, 6, 8, 16, 1, 5000]);
        assert_eq!(Vec::from_iter(split(1..8, 3)), [1..3, 3..5, 5..8]);
        assert_eq!((split(4..4, 3).count(), split(4..6, 3).count()), (0, 2));
    }
}
