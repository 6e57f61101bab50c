//! What each rank tells the others about itself.

use std::fs;

use rustix::io::Errno;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use shrimpi_core::above_streams;
use shrimpi_meeting::hardware::cpus;
use shrimpi_meeting::{Card, Transports};
use shrimpi_shm::Socket;

/// This rank's, and the socket for shared memory that it names.
pub fn own(barred: Transports, is_rust: bool) -> (Card, Option<Socket>) {
    let socket = (!barred.contains(Transports::SHM)).then(Socket::new).and_then(Result::ok);
    let node = node_name();
    // `/proc/self` is the main thread, which has no namespaces once it has exited.
    let network = fs::read_link("/proc/thread-self/ns/net").unwrap_or_default();
    let kernel = above_streams(|| fs::read_to_string("/proc/sys/kernel/random/boot_id"));
    let errno = kernel.as_ref().err().and_then(Errno::from_io_error);
    let given_name = std::env::var(shrimpi_meeting::HOST).ok().filter(|name| name != "localhost");
    let card = Card {
        host_name: given_name.unwrap_or(node.clone()),
        kernel: kernel.unwrap_or(node.clone()),
        place: format!("{node} {}", network.display()),
        is_starved: matches!(errno, Some(Errno::MFILE | Errno::NFILE)),
        cpus: cpus(),
        quota: above_streams(quota),
        barred,
        shm: socket.as_ref().map(|socket| (socket.address, shrimpi_shm::room())),
        is_rust,
    };
    (card, socket)
}

/// The standard library reads the quota, but gives no more than the CPUs that the thread is pinned to. That takes
/// a while, so a host's first rank speaks for the others.
fn quota() -> Option<usize> {
    std::env::var_os("MPI_LOCALRANKID").is_none_or(|place| place == "0").then_some(())?;
    let (pinned, mut all) = (sched_getaffinity(None).ok()?, CpuSet::new());
    (0..CpuSet::MAX_CPU).for_each(|cpu| all.set(cpu));
    sched_setaffinity(None, &all).ok()?;
    let (usable, allowed) = (std::thread::available_parallelism(), cpus().len());
    sched_setaffinity(None, &pinned).ok()?;
    Some(usable.ok()?.get()).filter(|&usable| usable < allowed)
}

/// What this host calls itself.
pub fn node_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
