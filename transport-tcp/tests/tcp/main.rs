//! The transport on real sockets. Tests that need more than loopback make their own network
//! namespaces, which have no route out.

mod door;
mod frames;
mod hosts;
mod loopback;

use std::os::fd::{BorrowedFd, RawFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use shrimpi_core::transport::{Transport, Urgency};
use shrimpi_sim::conformance::Net;
use shrimpi_tcp::{Config, Tcp};

/// Short, with some room for the kernel's probes, which are a second apart.
const PATIENCE: Duration = Duration::from_secs(4);

fn impatient() -> Config {
    Config { patience: PATIENCE, ..Config::default() }
}

fn exchange(net: &mut Net<Tcp>, first: usize, second: usize) {
    net.send(first, second, 8, Urgency::Now);
    net.send(second, first, net.longest(), Urgency::Now);
    net.settle();
}

fn counter(net: &mut Net<Tcp>, rank: usize, name: &str) -> u64 {
    net.endpoint(rank).counters().iter().find(|counter| counter.0 == name).unwrap().1
}

/// Whether `fd`, which a transport keeps open, turns readable within `time`.
fn turns_readable(fd: RawFd, time: Duration) -> bool {
    // SAFETY: the transport outlives the call.
    let fd = unsafe { BorrowedFd::borrow_raw(fd) };
    poll(&mut [PollFd::new(&fd, PollFlags::IN)], Some(&time.try_into().unwrap())) == Ok(1)
}

/// Polls `ranks` for `time`, in which none may lose a peer.
fn poll_for(net: &mut Net<Tcp>, ranks: &[usize], time: Duration) {
    let start = Instant::now();
    net.repeat_until("the time is up", |net| {
        ranks.iter().for_each(|&rank| _ = net.poll(rank));
        start.elapsed() >= time
    });
}

/// Polls `rank` until it loses `peer`, and checks that the error has all of `words`.
fn expect_loss(net: &mut Net<Tcp>, rank: usize, peer: usize, words: &[&str]) {
    net.repeat_until("the peer is lost", |net| {
        net.poll(rank);
        let Some((lost, error)) = net.take_loss(rank) else { return false };
        assert_eq!(lost, peer);
        assert!(words.iter().all(|word| error.to_string().contains(word)), "{error}");
        true
    });
    assert!(!net.try_send(rank, peer, 8, Urgency::Now));
    net.poll(rank);
    assert_eq!(net.take_loss(rank), None, "a loss is reported once");
}
