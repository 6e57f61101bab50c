//! What each rank tells the others about itself.

use std::fs;

use rustix::io::Errno;
use shrimpi_core::above_streams;
use shrimpi_meeting::Card;
pub use shrimpi_meeting::hardware::cpus;

use crate::settings::Transports;

pub fn own(transports: Transports, socket: Option<&shrimpi_shm::Socket>, is_rust: bool) -> Card {
    let node = node_name();
    // `/proc/self` is the main thread, which has no namespaces once it has exited.
    let network = fs::read_link("/proc/thread-self/ns/net").unwrap_or_default();
    let kernel = above_streams(|| fs::read_to_string("/proc/sys/kernel/random/boot_id"));
    let errno = kernel.as_ref().err().and_then(Errno::from_io_error);
    Card {
        host_name: std::env::var(shrimpi_meeting::HOST)
            .ok()
            .filter(|name| name != "localhost")
            .unwrap_or(node.clone()),
        kernel: kernel.unwrap_or(node.clone()),
        place: format!("{node} {}", network.display()),
        is_starved: matches!(errno, Some(Errno::MFILE | Errno::NFILE)),
        cpus: cpus(),
        transports: [transports.shm, transports.verbs, transports.tcp],
        shm: socket.map(|socket| (socket.address(), shrimpi_shm::room())),
        is_rust,
    }
}

/// What this host calls itself.
pub fn node_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
