//! Gives the collectives in shared memory their memory, and this rank's place in the machine.

use shrimpi_board::{Boards, Machine, Site};
use shrimpi_core::collective::Algorithms;
use shrimpi_shm::{Commons, Plot, Shm};

use super::hardware::Part;

/// Has the ranks that share `shm` do their collectives there, if it has room.
pub fn share(algorithms: &mut Algorithms, shm: &Shm) {
    shm.commons().into_iter().for_each(|commons| algorithms.share(Boards::new(Host(commons))));
}

struct Host(Commons);

// SAFETY: the commons give each key memory of its own, zero at first, which stays mapped with its plot.
unsafe impl Machine for Host {
    type Plot = Plot;

    fn site(&self, _: usize) -> Site {
        let [socket, node, cache] =
            [Part::Package, Part::NumaNode, Part::Cache(3)].map(|it| it.own().unwrap_or(Site::ANYWHERE));
        Site { socket, node, cache }
    }

    fn reserve(&self, len: usize) -> Option<u64> {
        self.0.reserve(len)
    }

    fn map(&self, _: usize, key: u64, len: usize) -> Option<Plot> {
        self.0.map(key, len)
    }
}
