//! What an agent is told before the job starts, and the shape of the tree that follows from it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::names::Names;
use super::shell::Shell;
use crate::meeting::Layout;
use crate::pinning::Pinning;

/// One program of the command line.
#[derive(Clone, Default, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    /// Its name, then its arguments.
    pub command: Vec<OsString>,
    /// Variables that the command line sets for it.
    pub variables: Vec<(OsString, OsString)>,
    /// The folder that `-wdir` names.
    pub folder: Option<OsString>,
    /// The folders in which to look for it before those of `PATH`.
    pub path: Option<OsString>,
    /// The only variables that it inherits from mpiexec, beside those of the login and the settings.
    pub only: Option<Vec<OsString>>,
    /// Variables that it does not inherit.
    pub except: Vec<OsString>,
}

/// What is the same for every agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Job {
    /// Tells it from other jobs. It is no secret.
    pub id: u64,
    pub layout: Layout,
    /// The number of slots in the job's host list.
    pub universe_size: usize,
    pub programs: Vec<Program>,
    /// For each program, the rank after its last.
    pub program_ends: Vec<usize>,
    /// Variables by which mpiexec tells every rank something.
    pub internal: BTreeMap<OsString, OsString>,
    /// Whether `-preload` was given.
    pub preloads: bool,
    pub pinning: Pinning,
    /// The ranks that read mpiexec's input.
    pub readers: Vec<Range<usize>>,
    pub shell: Shell,
    /// The most agents that one starts.
    pub degree: usize,
}

impl Job {
    /// The index of the program that `rank` runs.
    pub fn program_of(&self, rank: usize) -> usize {
        self.program_ends.partition_point(|&end| end <= rank)
    }

    pub fn is_reader(&self, rank: usize) -> bool {
        self.readers.iter().any(|readers| readers.contains(&rank))
    }
}

/// What an agent takes over from mpiexec. Nothing, on mpiexec's own host, where it inherits all this.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Surroundings {
    /// Variables to set over the agent's own.
    pub variables: Vec<(OsString, OsString)>,
    /// The working folder.
    pub folder: Option<OsString>,
    /// The same relative to the user's home folder, if it is inside.
    pub folder_in_home: Option<OsString>,
}

/// The orders for the agent that heads some hosts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Brief {
    pub(crate) job: Arc<Job>,
    pub(crate) surroundings: Arc<Surroundings>,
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
        let branch = |hosts: Range<usize>| Self {
            names: Names::new(names.by_ref().take(hosts.len())),
            hosts,
            ..self.clone()
        };
        split(self.hosts.start + 1..self.hosts.end, self.job.degree).map(branch).collect()
    }
}

/// `user@host`, or `host`.
pub(crate) fn login(user: Option<&str>, host: &str) -> String {
    user.map_or_else(|| host.into(), |user| format!("{user}@{host}"))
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
