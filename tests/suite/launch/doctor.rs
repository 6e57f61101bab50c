//! `shrimpi doctor` names each planted fault, and only that one. Faults of RDMA are with its tests.

use super::cluster::Cluster;
use crate::support::{Run, tool};

/// Runs the doctor on node1, and returns each fault's line and the lines under it.
fn faults(cluster: &Cluster, hosts: &str) -> Vec<String> {
    let outcome = cluster.line(&format!("SHRIMPI_HOST_TIMEOUT=3 shrimpi doctor -hosts {hosts}")).run();
    let rows = outcome.stdout.replace("\n    ", " | ");
    let faults: Vec<_> = rows.lines().filter(|row| row.contains("FAULT")).map(str::to_owned).collect();
    assert_eq!(outcome.status.code(), Some(i32::from(!faults.is_empty())), "{outcome}");
    assert!(faults.iter().all(|fault| fault.contains("Remedy: ")), "{outcome}");
    faults
}

#[track_caller]
fn assert_all(faults: &[String], words: &[&str]) {
    assert!(!faults.is_empty(), "no fault was found");
    assert!(faults.iter().all(|fault| words.iter().all(|word| fault.contains(word))), "{faults:#?}");
}

#[test]
fn healthy_hosts_pass_and_a_refused_login_is_named() {
    let cluster = Cluster::new();
    let table = cluster.line("shrimpi doctor -hosts node1,ann@node2,node3").run().ok().stdout;
    assert_eq!(table.matches("MB/s").count(), 6, "{table}");
    assert_eq!(cluster.line("shrimpi doctor").run().ok().stdout.matches("MB/s").count(), 2);
    cluster.firewall(3, "tcp dport 22 reject with tcp reset");
    assert_all(&faults(&cluster, "node1,node2,node3"), &["node3", "ssh", "Connection refused", "start sshd"]);
}

#[test]
fn blocked_data_ports_are_told_from_a_missing_network() {
    let cluster = Cluster::new();
    for host in [2, 3] {
        cluster.firewall(host, "ct state established accept; tcp dport != 22 reject with tcp reset");
    }
    assert_all(&faults(&cluster, "node2,node3"), &["data ports are blocked", "SHRIMPI_PORT_RANGE"]);

    // node1 reaches both, on different subnets. Their only common one is a private bridge.
    cluster.sh(1, "ip address add 10.88.0.1/24 dev eth0");
    cluster.sh(3, "ip address flush dev eth0; ip address add 10.88.0.3/24 dev eth0");
    for host in [2, 3] {
        cluster.sh(host, "ip link add name docker0 up type bridge; ip address add 172.17.0.1/16 dev docker0");
    }
    assert_all(&faults(&cluster, "node2,10.88.0.3"), &["no shared network"]);

    // With node1 as their router, it is the firewall again.
    cluster.sh(1, "echo 1 >/proc/sys/net/ipv4/ip_forward");
    cluster.sh(2, "ip route add 10.88.0.0/24 via 10.77.0.1");
    cluster.sh(3, "ip route add 10.77.0.0/24 via 10.88.0.1");
    assert_all(&faults(&cluster, "node2,10.88.0.3"), &["data ports are blocked"]);
}

#[test]
fn dropped_large_packets_are_named() {
    let cluster = Cluster::new();
    for host in [2, 3] {
        cluster.firewall(host, "tcp dport != 22 meta length > 1000 drop");
    }
    assert_all(&faults(&cluster, "node2,node3"), &["large packets are dropped", "MTU"]);
}

#[test]
fn a_slow_link_is_pointed_out() {
    let cluster = Cluster::new();
    let shaper = "tc qdisc add dev eth0 root tbf rate 40mbit burst 64kb latency 1s";
    cluster.sh(3, shaper);
    let outcome = cluster.line("SHRIMPI_TRANSPORTS=tcp shrimpi doctor -pairs -hosts node1,node2,node3").run();
    let slow = Vec::from_iter(outcome.stdout.lines().filter(|row| row.contains("a slow link")));
    assert!(slow.len() == 2 && slow.iter().all(|row| row.contains("<-> node3")), "{outcome}");
    assert!(outcome.stdout.contains("has node3 at one end") && outcome.status.code() == Some(1), "{outcome}");
}

#[test]
fn a_low_locked_memory_limit_is_named() {
    let mut doctor = crate::support::command("prlimit");
    let table = doctor.arg("--memlock=65536").arg(tool("shrimpi").get_program()).arg("doctor").run().stdout;
    assert!(table.contains("locked-memory limit is 64 KiB") && table.contains("ulimit -l"), "{table}");
}

#[test]
fn info_lists_transports_and_settings() {
    let text = tool("shrimpi").arg("info").run().ok().stdout;
    let settings =
        shrimpi::settings::ALL.iter().map(|setting| format!("{}={}", setting.name, setting.default));
    for word in settings.chain(["shm ", "verbs ", "tcp ", "allreduce "].map(String::from)) {
        assert!(text.contains(&word), "{word} is not in {text}");
    }
    tool("shrimpi").args(["doctor", "node1"]).run().fails_with(&["-hosts"]);
}
