//! Networks that do not work as their ports promise.

use std::process::Command;
use std::time::Duration;

use super::cable::Cable;
use super::{across, assert_carrier, assert_warning, program};
use crate::support::{Outcome, Run, mpiexec};

const TRAFFIC: [&str; 4] = ["malloc", "65536", "2", "1"];

fn run(job: &mut Command) -> Outcome {
    job.arg(program("verbs_traffic")).args(TRAFFIC).run()
}

/// Two ranks on one host, each with its own value of SHRIMPI_VERBS_`setting`.
fn differing(transports: &str, setting: &str, values: [&str; 2]) -> Command {
    let mut job = mpiexec(1, transports);
    let name = format!("SHRIMPI_VERBS_{setting}");
    job.env("SHRIMPI_STATS", "1")
        .args(["-env", &name, values[0]])
        .arg(program("verbs_traffic"))
        .args(TRAFFIC);
    job.args([":", "-n", "1", "-env", &name, values[1]]);
    job
}

/// Asserts that a job goes on over TCP with one warning, or fails if verbs is demanded. Either way
/// it names both ends and `cause`.
#[track_caller]
fn assert_falls_back(cable: &Cable, cause: &str) {
    let ends = [0, 1].map(|end| format!(" on {}", cable.device(end)));
    let ports = [0, 1].map(|end| format!("{} port 1", cable.device(end)));
    let words = [&ends[0], &ends[1], &ports[0], &ports[1], cause];
    // Link-local addresses would only double the wait.
    let job = |ranks, transports| run(across(cable, ranks, transports).env("SHRIMPI_VERBS_GID", "1"));
    let outcome = job(2, "shm,verbs,tcp").ok();
    assert_carrier(&outcome, "tcp");
    assert_warning(&outcome, &words);
    job(1, "verbs").fails_with(&words);
}

#[test]
#[ignore = "runs in the guest"]
fn large_packets_that_are_lost_lower_the_mtu() {
    let cable = Cable::new();
    cable.drop_packets_over(1500);
    let outcome = run(&mut across(&cable, 2, "shm,verbs,tcp")).ok();
    assert_carrier(&outcome, "verbs");
    assert_warning(&outcome, &["large RDMA packets are lost", "using MTU 1024 instead of 4096"]);
    // The warning's advice works.
    assert_warning(&run(across(&cable, 1, "verbs").env("SHRIMPI_VERBS_MTU", "1024")).ok(), &[]);
}

#[test]
#[ignore = "runs in the guest"]
fn packets_that_are_lost_at_any_mtu_lead_to_tcp() {
    let cable = Cable::new();
    cable.drop_packets_over(500);
    assert_falls_back(&cable, "small packets pass but large ones are lost");
}

#[test]
#[ignore = "runs in the guest"]
fn a_fabric_that_passes_nothing_leads_to_tcp() {
    let cable = Cable::new();
    cable.drop_packets_over(0);
    assert_falls_back(&cable, "not even a small RDMA READ gets through");
    let outcome = run(across(&cable, 1, "verbs,tcp").env("SHRIMPI_VERBS_CM", "1")).ok();
    assert_warning(&outcome, &["rdma_cm has not connected"]);
}

#[test]
#[ignore = "runs in the guest"]
fn ports_that_are_down_lead_to_tcp() {
    assert_falls_back(&Cable::unplugged(), "port 1 is down");
}

#[test]
#[ignore = "runs in the guest"]
fn a_wrong_gid_or_device_is_named() {
    let outcome = run(differing("verbs,tcp", "GID", ["0", "1"]).env("SHRIMPI_VERBS_DEVICE", "rxe0")).ok();
    assert_carrier(&outcome, "tcp");
    assert_warning(&outcome, &["no two ports can reach each other", "GID 0 = fe80:", "GID 1 = 10.77.0.1"]);
    run(differing("verbs", "GID", ["1", "9"]).env("SHRIMPI_VERBS_DEVICE", "rxe0"))
        .fails_with(&["rxe0 port 1 has no GID 9"]);
    run(&mut differing("verbs", "DEVICE", ["rxe0:1", "mlx5_0"]))
        .fails_with(&["no port matches mlx5_0", "rxe0"]);
}

#[test]
#[ignore = "runs in the guest"]
fn hosts_find_the_ports_and_gids_that_work() {
    let cables = [Cable::unplugged(), Cable::new(), Cable::new()];
    let [_, deaf, good] = &cables;
    deaf.drop_packets_over(0);
    good.shift_gids();
    let ends = [0, 1].map(|end| cables.each_ref().map(|cable| cable.device(end)).join(","));
    let outcome = run(differing("verbs,tcp", "DEVICE", [&ends[0], &ends[1]]).env("SHRIMPI_DEBUG", "1")).ok();
    assert_carrier(&outcome, "verbs");
    assert_warning(&outcome, &[]);
    assert!(
        outcome.stderr.contains(&format!("from {} port 1 (RoCE v2, GID 2 = 10.78.", good.device(0))),
        "{outcome}"
    );
    assert!(deaf.packets() > 0 && good.packets() > 32, "{outcome}");

    // With no setting at all, among every device that the tests have made.
    assert_carrier(&run(mpiexec(2, "verbs").env("SHRIMPI_STATS", "1")).ok(), "verbs");
}

#[test]
#[ignore = "runs in the guest"]
fn a_link_that_dies_ends_the_job() {
    let cable = Cable::new();
    let mut job = across(&cable, 1, "shm,verbs,tcp");
    let mut job = job.arg(program("verbs_traffic")).args(["malloc", "65536", "100000000", "1"]).start();
    while !job.stdout().contains("running") && job.child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(100));
    }
    cable.drop_packets_over(1500);
    let ends = [0, 1].map(|end| format!("rank {end} on {}", cable.device(end)));
    let port = format!("{} port 1", cable.device(1));
    let words = [&ends[0], &ends[1], &port, "RDMA READ of 65536 bytes", "retry counter exceeded"];
    job.finish(Duration::from_secs(30)).fails_with(&words);
}
