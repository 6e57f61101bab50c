//! Ranks of one host.

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::Command;
use std::time::Duration;

use shrimpi_core::transport::{Transport, Urgency};
use shrimpi_sim::conformance::{Net, Suite, open_all};
use shrimpi_tcp::{Config, Tcp, open, parse_ports};

use crate::{PATIENCE, counter, exchange, expect_loss, impatient, poll_for};

/// A job, and each rank's port.
fn job(size: usize, config: &Config) -> (Net<Tcp>, Vec<u16>) {
    let mut ports = Vec::new();
    let endpoints = open_all(size, |job| {
        open(job, config, true).inspect(|(_, card)| ports.push(u16::from_le_bytes([card[0], card[1]])))
    });
    (Net::new("tcp", endpoints), ports)
}

/// A job of two whose rank 1 is said to listen on `port`.
fn misdirected(port: u16) -> Net<Tcp> {
    let endpoints = open_all(2, |job| {
        let (endpoint, mut card) = open(job, &impatient(), true)?;
        card[..2].copy_from_slice(&port.to_le_bytes());
        Ok((endpoint, card))
    });
    Net::new("misdirected", endpoints)
}

/// Ends `rank` as its process's exit would, by putting another job's endpoint in its place.
fn end(net: &mut Net<Tcp>, rank: usize) {
    *net.endpoint(rank) = open_all(1, |job| open(job, &Config::default(), true)).remove(0);
}

#[test]
fn conforms() {
    let coverage = Suite::new(|size| open_all(size, |job| open(job, &Config::default(), true))).run();
    assert!(coverage.landings > 0 && coverage.wakes > 0 && coverage.knocks > 0, "{coverage:?}");
}

#[test]
fn a_small_packet_is_one_write_and_so_is_a_burst() {
    let (mut net, _) = job(2, &Config::default());
    exchange(&mut net, 0, 1);
    for (count, urgency, writes) in [(10, Urgency::Now, 10), (64, Urgency::Soon, 1)] {
        let before = counter(&mut net, 0, "tcp_writes");
        assert!((0..count).all(|_| net.try_send(0, 1, 8, urgency)));
        assert_eq!(net.endpoint(0).is_flushed(1), urgency == Urgency::Now);
        net.settle();
        assert_eq!(counter(&mut net, 0, "tcp_writes") - before, writes);
    }
}

#[test]
fn a_flush_sends_a_burst_without_a_poll() {
    let (mut net, _) = job(3, &Config::default());
    exchange(&mut net, 0, 1);
    let before = counter(&mut net, 0, "tcp_writes");
    assert!((0..64).all(|_| net.try_send(0, 1, 8, Urgency::Soon)));
    [1, 1, 2].into_iter().for_each(|peer| net.endpoint(0).flush(peer));
    assert_eq!(counter(&mut net, 0, "tcp_writes") - before, 1);
    assert!(net.endpoint(0).is_flushed(1));
    net.repeat_until("the burst arrives", |net| {
        net.poll(1);
        net.awaited(1) == 0
    });
}

/// Rank 0 waits for `time` on three ranks that compute.
fn wait_for_computation(time: Duration) {
    let (mut net, _) = job(4, &impatient());
    exchange(&mut net, 0, 1);
    assert!(net.fill(0, 1, net.longest()) && net.fill(1, 0, net.longest()));
    // Rank 2 does not answer a call, and rank 3 makes one and then goes away.
    assert!(!net.try_send(0, 2, 8, Urgency::Now) && !net.try_send(3, 0, 8, Urgency::Now));
    poll_for(&mut net, &[0], time);
    for (first, second) in [(0, 1), (0, 2), (3, 0)] {
        exchange(&mut net, first, second);
    }
}

#[test]
fn a_rank_may_compute_before_its_first_call_and_with_full_buffers() {
    wait_for_computation(PATIENCE * 3 / 2);
}

#[test]
#[ignore = "waits until the kernel's probes of a closed window are much rarer than the time-out"]
fn long_computation() {
    wait_for_computation(Duration::from_secs(50));
}

#[test]
fn the_last_packets_of_a_rank_that_ends_arrive_before_its_loss() {
    let (mut net, _) = job(2, &Config::default());
    exchange(&mut net, 0, 1);
    net.send(1, 0, 100, Urgency::Now);
    end(&mut net, 1);
    // SAFETY: the default action needs no handler. It is what a C program has: SIGPIPE would kill.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    for len in [8, net.longest(), 8] {
        net.try_send(0, 1, len, Urgency::Now);
    }
    expect_loss(&mut net, 0, 1, &["rank 0 on localhost", "rank 1 on localhost", "ended"]);
    assert_eq!(net.awaited(0), 0);
    assert!(net.endpoint(0).is_flushed(1));
}

#[test]
fn another_job_on_the_port_is_refused_and_unharmed() {
    let (mut other, ports) = job(2, &Config::default());
    let mut net = misdirected(ports[1]);
    net.try_send(0, 1, 8, Urgency::Now);
    other.poll_until("the caller is dropped", |other| {
        net.poll(0);
        counter(other, 1, "tcp_strangers") > 0
    });
    expect_loss(&mut net, 0, 1, &[&format!("127.0.0.1:{} (another program or job", ports[1])]);
    exchange(&mut other, 0, 1);
}

#[test]
fn a_rank_of_another_version_is_refused_by_its_card() {
    // The first version's cards have no version, and may end in a zero.
    for ending in [&[][..], &[0], &[3, 0]] {
        let endpoints = open_all(2, |job| {
            let (endpoint, card) = open(job, &impatient(), true)?;
            Ok((endpoint, [&card[..card.len() - 2], ending].concat()))
        });
        let mut net = Net::new("versions", endpoints);
        net.try_send(0, 1, 8, Urgency::Now);
        expect_loss(&mut net, 0, 1, &["the same version"]);
    }
}

#[test]
fn a_server_that_hangs_up_is_given_up() {
    let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    server.set_nonblocking(true).unwrap();
    let mut net = misdirected(server.local_addr().unwrap().port());
    net.repeat_until("the peer is lost", |net| {
        drop(server.accept());
        net.try_send(0, 1, 8, Urgency::Now);
        net.poll(0);
        net.take_loss(0).is_some_and(|(_, error)| error.to_string().contains("SHRIMPI_PORT_RANGE"))
    });
}

#[test]
fn strangers_are_dropped_and_hold_few_descriptors() {
    let (mut net, ports) = job(2, &impatient());
    let call = |bytes: &[u8]| {
        let mut stranger = TcpStream::connect((Ipv4Addr::LOCALHOST, ports[1])).unwrap();
        stranger.write_all(bytes).unwrap();
        stranger.set_nonblocking(true).unwrap();
        stranger
    };
    let forged = [&b"shrimpi\x02"[..], &[0; 200]].concat();
    let words: [&[u8]; 5] = [b"", b"GET / HTTP/1.0\r\n\r\n", b"shri", &[0xff; 5000], &forged];
    let mut strangers: Vec<_> = words.repeat(40).into_iter().map(call).collect();
    exchange(&mut net, 0, 1);
    assert!(counter(&mut net, 1, "tcp_strangers") >= 200 - 32);
    net.poll_until("all strangers are dropped", |_| {
        let is_open =
            |read: std::io::Result<_>| read.map_or_else(|it| it.kind() == ErrorKind::WouldBlock, |n| n > 0);
        strangers.retain_mut(|stranger| is_open(stranger.read(&mut [0; 8])));
        strangers.is_empty()
    });
    exchange(&mut net, 1, 0);
}

#[test]
fn a_child_inherits_no_descriptor() {
    let count = || Command::new("ls").arg("/proc/self/fd").output().unwrap().stdout.len();
    let before = count();
    let (mut net, _) = job(2, &Config::default());
    exchange(&mut net, 0, 1);
    assert_eq!(count(), before);
}

#[test]
fn port_ranges_are_read_or_refused() {
    assert_eq!(
        ["5-9", "5:9", " 5 - 9 ", "7"].map(|text| parse_ports(text).unwrap()),
        [5..=9, 5..=9, 5..=9, 7..=7]
    );
    for text in ["", "0-5", "9-5", "1-65536", "-4", "a-b", "1-2-3"] {
        assert!(parse_ports(text).unwrap_err().to_string().contains(&format!("{text:?}")));
    }
}
