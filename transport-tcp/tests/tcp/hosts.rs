//! Ranks on two hosts, each a network namespace.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::thread::{UnshareFlags, move_into_link_name_space, unshare_unsafe};
use shrimpi_core::Result;
use shrimpi_core::transport::{Directory, Job, Transport, Urgency};
use shrimpi_sim::conformance::Net;
use shrimpi_tcp::{Config, Tcp, open};

use crate::{PATIENCE, counter, exchange, expect_loss, impatient, poll_for, turns_readable};

/// Two hosts. The thread that made them is always on one, so nothing reaches the real network.
struct Hosts {
    namespaces: [File; 2],
    cards: Mutex<[Vec<u8>; 2]>,
}

/// The hosts, as the rank on one of them sees them.
struct Seen(Arc<Hosts>, usize);

impl Directory for Seen {
    fn card(&self, peer: usize, _: &str) -> Result<Vec<u8>> {
        // A rank asks just before it dials, so this puts its sockets on its own host.
        self.0.enter(self.1);
        Ok(self.0.cards.lock().unwrap()[peer].clone())
    }

    fn host_name(&self, peer: usize) -> String {
        format!("node{peer}")
    }

    fn is_local(&self, _: usize) -> bool {
        false
    }
}

impl Hosts {
    fn new() -> Arc<Self> {
        let namespace = |_| {
            // SAFETY: a new network namespace leaves every descriptor valid.
            unsafe { unshare_unsafe(UnshareFlags::NEWNET) }
                .expect("this test makes network namespaces: run it as root");
            File::open("/proc/thread-self/ns/net").unwrap()
        };
        Arc::new(Self { namespaces: [0, 1].map(namespace), cards: Mutex::default() })
    }

    fn enter(&self, host: usize) {
        move_into_link_name_space(self.namespaces[host].as_fd(), None).unwrap();
    }

    fn ip(&self, host: usize, arguments: &str) {
        self.enter(host);
        let status =
            Command::new("ip").args(arguments.split(' ')).status().expect("this test needs iproute2");
        assert!(status.success(), "ip {arguments}");
    }

    /// Joins the hosts by a cable, whose ends are called `name`. `#` in `address` stands for 1 or 2.
    fn cable(&self, name: &str, address: &str) {
        let other = format!("/proc/{}/fd/{}", std::process::id(), self.namespaces[1].as_raw_fd());
        self.ip(0, &format!("link add {name} type veth peer name {name} netns {other}"));
        let at_once = if address.contains(':') { " nodad" } else { "" };
        for (host, number) in [(0, "1"), (1, "2")] {
            self.ip(host, &format!("address add {} dev {name}{at_once}", address.replace('#', number)));
            self.ip(host, &format!("link set {name} up"));
        }
    }

    /// Makes the cable `name`, of the network `prefix`.0/24, drop everything without a sign.
    fn cut(&self, name: &str, prefix: &str) {
        for (host, other) in [(0, 2), (1, 1)] {
            self.ip(host, &format!("neighbour replace {prefix}.{other} lladdr 02:00:00:00:00:99 dev {name}"));
        }
    }

    fn open(self: &Arc<Self>, rank: usize, config: &Config) -> Result<Tcp> {
        self.enter(rank);
        let job = Job::new(rank, 2, [9; 32], Arc::new(Seen(self.clone(), rank)));
        let (endpoint, card) = open(&job, config, false)?;
        self.cards.lock().unwrap()[rank] = card;
        Ok(endpoint)
    }

    fn job(self: &Arc<Self>, config: &Config) -> Net<Tcp> {
        Net::new("hosts", [0, 1].map(|rank| self.open(rank, config).unwrap()).into())
    }
}

fn on_ports(first: u16, last: u16) -> Config {
    Config { ports: Some(first..=last), ..impatient() }
}

#[test]
fn the_one_network_that_works_is_found() {
    for working in ["10.3.0.#/24", "fd00::#/64"] {
        let hosts = Hosts::new();
        hosts.cable("bridge0", "172.17.0.1/16");
        hosts.cable("dead", "10.2.0.#/24");
        hosts.cut("dead", "10.2.0");
        hosts.cable("good", working);
        // With this much patience, an answer within the test's minute cannot have waited for the dead one.
        let mut net = hosts.job(&Config { patience: Duration::from_secs(1000), ..on_ports(7000, 7000) });
        exchange(&mut net, 1, 0);
    }
}

#[test]
fn a_knock_takes_the_network_that_works_and_leaves_nothing() {
    let hosts = Hosts::new();
    hosts.cable("dead", "10.2.0.#/24");
    hosts.cut("dead", "10.2.0");
    hosts.cable("good", "10.3.0.#/24");
    let mut net = hosts.job(&Config::default());
    exchange(&mut net, 1, 0);
    for (from, to) in [(0, 1), (1, 0)] {
        let door = net.endpoint(to).door().unwrap();
        net.endpoint(from).knock(to);
        assert!(turns_readable(door, PATIENCE));
    }
    for host in [0, 1] {
        hosts.enter(host);
        net.poll_until("only the listener and the link are left", |_| {
            let table =
                |name| std::fs::read_to_string(format!("/proc/thread-self/net/{name}")).unwrap_or_default();
            ["tcp", "tcp6"].map(|name| table(name).lines().skip(1).count()).iter().sum::<usize>() == 2
        });
        assert_eq!(counter(&mut net, host, "tcp_strangers"), 0);
    }
}

#[test]
fn blocked_ports_are_named_in_bounded_time() {
    let hosts = Hosts::new();
    hosts.cable("eth0", "10.1.0.#/24");
    hosts.cut("eth0", "10.1.0");
    let mut net = hosts.job(&on_ports(7000, 7000));
    net.try_send(0, 1, 8, Urgency::Now);
    let words = ["rank 0 on node0", "rank 1 on node1", "10.1.0.2:7000 (no answer)", "SHRIMPI_PORT_RANGE"];
    expect_loss(&mut net, 0, 1, &words);
}

#[test]
fn a_closed_port_and_a_missing_network_are_named() {
    let hosts = Hosts::new();
    let mut net = hosts.job(&impatient());
    net.try_send(0, 1, 8, Urgency::Now);
    expect_loss(&mut net, 0, 1, &["no address", "SHRIMPI_IFACE"]);

    hosts.cable("eth0", "10.1.0.#/24");
    let mut net = hosts.job(&on_ports(7000, 7000));
    *net.endpoint(1) = open_unpublished(&hosts);
    net.try_send(0, 1, 8, Urgency::Now);
    expect_loss(&mut net, 0, 1, &["10.1.0.2:7000 (connection refused)"]);
}

/// Another endpoint for rank 1, of which rank 0 is not told.
fn open_unpublished(hosts: &Arc<Hosts>) -> Tcp {
    let cards = hosts.cards.lock().unwrap().clone();
    let endpoint = hosts.open(1, &on_ports(7001, 7001)).unwrap();
    *hosts.cards.lock().unwrap() = cards;
    endpoint
}

#[test]
fn settings_choose_the_interface_and_the_port() {
    let hosts = Hosts::new();
    hosts.cable("good", "10.1.0.#/24");
    hosts.cable("dead", "10.2.0.#/24");
    hosts.cut("dead", "10.2.0");
    let on = |interface: &str, port| Config { interface: Some(interface.into()), ..on_ports(port, port + 1) };
    for (interface, port) in [("good", 7010), ("10.1.0.0/16", 7020), ("ib0, good", 7030)] {
        exchange(&mut hosts.job(&on(interface, port)), 0, 1);
    }
    let mut net = hosts.job(&on("dead", 7000));
    net.try_send(0, 1, 8, Urgency::Now);
    expect_loss(&mut net, 0, 1, &["tried 10.2.0.2:7001 (no answer)."]);

    let refusal = |config| hosts.open(0, &config).err().unwrap().to_string();
    let error = refusal(on("ib0", 7000));
    assert!(error.contains("SHRIMPI_IFACE=\"ib0\"") && error.contains("good (10.1.0.1/24)"), "{error}");
    let _second = hosts.open(0, &on("good", 7000)).unwrap();
    let error = refusal(on("good", 7000));
    assert!(error.contains("rank 0 on node0") && error.contains("SHRIMPI_PORT_RANGE=7000-7001"), "{error}");
}

#[test]
fn a_short_outage_is_survived() {
    let hosts = Hosts::new();
    hosts.cable("eth0", "10.1.0.#/24");
    let mut net = hosts.job(&Config::default());
    // The first outage meets the connecting, and the second a transfer.
    for _ in 0..2 {
        hosts.ip(1, "link set eth0 down");
        net.fill(0, 1, net.longest());
        poll_for(&mut net, &[0, 1], Duration::from_secs(2));
        hosts.ip(1, "link set eth0 up");
        hosts.enter(0);
        exchange(&mut net, 0, 1);
    }
}

#[test]
fn a_lasting_outage_is_reported_at_both_ends() {
    let hosts = Hosts::new();
    hosts.cable("eth0", "10.1.0.#/24");
    let mut net = hosts.job(&impatient());
    exchange(&mut net, 0, 1);
    // Rank 0 waits behind a closed window, where the kernel alone would wait for many minutes.
    assert!(net.fill(0, 1, net.longest()));
    hosts.cut("eth0", "10.1.0");
    let start = Instant::now();
    expect_loss(&mut net, 0, 1, &["rank 1 on node1", "silent"]);
    assert!(start.elapsed() > PATIENCE / 2 && net.endpoint(0).is_flushed(1));
    expect_loss(&mut net, 1, 0, &["rank 0 on node0"]);
}
