//! Gives the collectives in shared memory their memory, and this rank's place in the machine.

use std::fs;
use std::path::Path;
use std::ptr::NonNull;

use shrimpi_board::{Boards, Machine, Plot, Site};
use shrimpi_core::above_streams;
use shrimpi_core::collective::Algorithms;
use shrimpi_shm::{Commons, Shm};

use super::card::cpus;

/// Has the ranks that share `shm` do their collectives there, if it has room.
pub fn share(algorithms: &mut Algorithms, shm: &Shm) {
    shm.commons().into_iter().for_each(|commons| algorithms.share(Boards::new(Host(commons))));
}

struct Host(Commons);

struct Mapped(shrimpi_shm::Plot);

// SAFETY: the commons give each key memory of its own, zero at first, which stays mapped with its plot.
unsafe impl Machine for Host {
    type Plot = Mapped;

    fn site(&self, _: usize) -> Site {
        above_streams(|| site(Path::new("/sys/devices/system/cpu"), &cpus()))
    }

    fn reserve(&self, len: usize) -> Option<u64> {
        self.0.reserve(len)
    }

    fn map(&self, _: usize, key: u64, len: usize) -> Option<Mapped> {
        self.0.map(key, len).map(Mapped)
    }
}

impl Plot for Mapped {
    #[inline(always)]
    fn start(&self) -> NonNull<u8> {
        self.0.start()
    }

    fn discard(&self) {
        self.0.discard();
    }
}

/// The socket, the NUMA node and the last-level cache that hold all of `cpus`, as `folder` describes them.
fn site(folder: &Path, cpus: &[usize]) -> Site {
    let of = |cpu: &usize| {
        let folder = folder.join(format!("cpu{cpu}"));
        // The kernel's lists begin with their lowest CPU, which stands for all.
        let first =
            |file| fs::read_to_string(folder.join(file)).ok()?.split([',', '-', '\n']).next()?.parse().ok();
        let node = |entry: fs::DirEntry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok();
        let node = fs::read_dir(&folder).ok().and_then(|entries| entries.flatten().find_map(node));
        [first("topology/core_siblings_list"), node, first("cache/index3/shared_cpu_list")]
    };
    let mut common = cpus.first().map_or([None; 3], of);
    for cpu in cpus.iter().skip(1) {
        if common != [None; 3] {
            common
                .iter_mut()
                .zip(of(cpu))
                .for_each(|(common, own)| _ = common.take_if(|it| Some(*it) != own));
        }
    }
    let [socket, node, cache] = common.map(|number| number.unwrap_or(Site::ANYWHERE));
    Site { socket, node, cache }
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
            let Site { socket, node, cache } = site(folder.path(), cpus);
            [socket, node, cache].map(|number| Some(number).filter(|&it| it != Site::ANYWHERE))
        };
        assert_eq!(at(&[15, 31]), [Some(8), Some(3), Some(14)]);
        assert_eq!(at(&[4, 5, 6]), [Some(0), Some(1), None]);
        assert_eq!(at(&[0, 8, 16]), [None; 3]);
        assert_eq!(at(&[99]), [None; 3]);
    }
}
