//! The parts of this host that its CPUs are in, as the kernel describes them.

use std::fs;
use std::path::Path;

use rustix::thread::{CpuSet, sched_getaffinity};
use serde::{Deserialize, Serialize};
use shrimpi_core::above_streams;

const CPUS: &str = "/sys/devices/system/cpu";

/// A kind of part, from the smallest to the largest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Part {
    /// A hardware thread.
    Thread,
    /// A core.
    Core,
    /// A cache for data, of this level.
    Cache(u8),
    /// A NUMA node.
    NumaNode,
    /// A socket.
    Package,
}

impl Part {
    /// A number for the one that holds all the CPUs of this thread, if one does.
    pub fn own(self) -> Option<u32> {
        above_streams(|| self.holding(Path::new(CPUS), &cpus()))
    }

    /// A number for the one that `cpu` is in.
    pub fn of(self, cpu: usize) -> Option<u32> {
        self.holding(Path::new(CPUS), &[cpu])
    }

    fn holding(self, folder: &Path, cpus: &[usize]) -> Option<u32> {
        let of = |&cpu: &usize| {
            let folder = folder.join(format!("cpu{cpu}"));
            // The kernel's lists begin with their lowest CPU, which stands for all.
            let first = |file: &str| {
                fs::read_to_string(folder.join(file)).ok()?.split([',', '-', '\n']).next()?.parse().ok()
            };
            let node = |entry: fs::DirEntry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok();
            match self {
                Self::Package => first("topology/core_siblings_list"),
                Self::NumaNode => fs::read_dir(&folder).ok()?.flatten().find_map(node),
                // Index 1 is the first level's cache for instructions.
                Self::Cache(level) => {
                    first(&format!("cache/index{}/shared_cpu_list", if level == 1 { 0 } else { level }))
                }
                Self::Core => first("topology/thread_siblings_list"),
                Self::Thread => Some(cpu as u32),
            }
        };
        of(cpus.first()?).filter(|&part| cpus[1..].iter().all(|cpu| of(cpu) == Some(part)))
    }
}

/// The CPUs that this thread may run on.
pub fn cpus() -> Vec<usize> {
    let allowed = sched_getaffinity(None).ok();
    (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_none_or(|set| set.is_set(cpu))).collect()
}

/// Rising `numbers` as the kernel writes them: `0-3,8`.
pub fn list(numbers: &[usize]) -> String {
    let run = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    Vec::from_iter(numbers.chunk_by(|a, b| a + 1 == *b).map(run)).join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_is_in_the_domains_that_hold_all_its_cpus() {
        // Two sockets of two nodes, each with two caches of two cores. CPU 16 + n is the twin of CPU n.
        let folder = tempfile::tempdir().unwrap();
        for cpu in 0..32 {
            let path = folder.path().join(format!("cpu{cpu}"));
            let list = |cores: usize| {
                let first = cpu % 16 / cores * cores;
                format!("{first}-{},{}-{}\n", first + cores - 1, first + 16, first + cores + 15)
            };
            for part in ["topology", "cache/index3", &format!("node{}", cpu % 16 / 4)] {
                fs::create_dir_all(path.join(part)).unwrap();
            }
            fs::write(path.join("topology/core_siblings_list"), list(8)).unwrap();
            fs::write(path.join("cache/index3/shared_cpu_list"), list(2)).unwrap();
        }
        let at = |cpus: &[usize]| {
            [Part::Package, Part::NumaNode, Part::Cache(3)].map(|part| part.holding(folder.path(), cpus))
        };
        assert_eq!(at(&[15, 31]), [Some(8), Some(3), Some(14)]);
        assert_eq!(at(&[4, 5, 6]), [Some(0), Some(1), None]);
        assert_eq!(at(&[0, 8, 16]), [None; 3]);
        assert_eq!(at(&[99]), [None; 3]);
    }
}
