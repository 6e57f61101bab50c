//! The parts of this host that a rank is bound to, as the kernel describes them.

use std::fs;
use std::path::Path;

use shrimpi_core::above_streams;

/// A kind of part.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    /// A socket.
    Package,
    /// A NUMA node.
    NumaNode,
    /// A cache for data, of this level.
    Cache(u8),
    /// A core.
    Core,
    /// A hardware thread.
    Thread,
}

impl Part {
    /// A number for the one that holds all the CPUs of this thread, if one does.
    pub fn own(self) -> Option<u32> {
        above_streams(|| self.holding(Path::new("/sys/devices/system/cpu"), &super::card::cpus()))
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
