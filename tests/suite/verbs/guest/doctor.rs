//! `shrimpi doctor` on planted RDMA faults.

use super::cable::Cable;
use crate::support::{Run, command, prefix, source};

/// The rows of the doctor's table that are faults, for the hosts of `cable` with `kib` KiB to lock.
fn faults(cable: &Cable, kib: usize) -> Vec<String> {
    let mut doctor = command("prlimit");
    doctor
        .arg(format!("--memlock={}", kib * 1024))
        .args(["setpriv", "--bounding-set=-ipc_lock"])
        .arg(prefix().join("bin/shrimpi"));
    // The doctor takes a transfer that outlasts three host time-outs for one that is stuck.
    doctor.env("SHRIMPI_HOST_TIMEOUT", "35");
    doctor.env("SHRIMPI_TRANSPORTS", "verbs").args(["doctor", "-launcher"]).arg(source("tests/guest/host"));
    let outcome = doctor.args(["-hosts", &format!("{},{}", cable.device(0), cable.device(1))]).run();
    assert!(outcome.stdout.contains(&format!("{} port 1 (RoCE v2, GID 1", cable.device(1))), "{outcome}");
    assert_eq!(outcome.status.code(), Some(1), "{outcome}");
    outcome.stdout.lines().filter(|row| row.contains("FAULT")).map(str::to_owned).collect()
}

#[test]
#[ignore = "runs in the guest"]
fn a_low_locked_memory_limit_is_the_only_fault() {
    let rows = faults(&Cable::new(), 6144);
    assert!(
        rows.len() == 2 && rows.iter().all(|row| row.contains("locked-memory limit is 6144 KiB")),
        "{rows:#?}"
    );
}

#[test]
#[ignore = "runs in the guest"]
fn large_packets_that_are_dropped_are_the_only_fault() {
    let cable = Cable::new();
    cable.drop_packets_over(1500);
    let rows = faults(&cable, 64 << 10);
    assert!(rows.len() == 2 && rows.iter().all(|row| row.contains("large packets are dropped")), "{rows:#?}");
}
