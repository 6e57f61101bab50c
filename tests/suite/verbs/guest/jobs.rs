//! Whole jobs over verbs.

use std::time::Duration;

use super::cable::Cable;
use super::{across, assert_carrier, assert_warning, program, stat};
use crate::progress::away;
use crate::support::c::Test;
use crate::support::{Run, command, mpiexec, prefix};

#[test]
#[ignore = "runs in the guest"]
fn the_c_tests_pass() {
    let cable = Cable::new();
    for test in Test::all() {
        let Some(&ranks) = test.ranks.iter().find(|&&ranks| ranks > 1) else { continue };
        let mut job = mpiexec(ranks, "verbs");
        job.env("SHRIMPI_VERBS_DEVICE", cable.device(0)).arg(program(&test.name)).run().ok();
    }
    assert!(cable.packets() > 1000, "only {} packets were sent", cable.packets());
}

#[test]
#[ignore = "runs in the guest"]
fn imb_runs_between_two_hosts() {
    let cable = Cable::new();
    let mut job = across(&cable, 1, "shm,verbs,tcp");
    let outcome = job.arg(program("IMB-MPI1")).args(["-msglog", "14:15", "-iter", "3"]).run().ok();
    assert!(outcome.stdout.contains("Benchmarking Barrier"), "{outcome}");
    assert_carrier(&outcome, "verbs");
    assert_warning(&outcome, &[]);
    assert!(cable.packets() >= stat(&outcome, 0, "verbs_bytes") / 4096, "{outcome}");
}

#[test]
#[ignore = "runs in the guest"]
fn the_stress_program_passes() {
    let seconds = std::env::var("SHRIMPI_TEST_SECONDS").map_or(1, |text| text.parse().unwrap());
    let mut job = mpiexec(3, "verbs");
    job.env("SHRIMPI_VERBS_DEVICE", "rxe0").arg(program("stress")).args(["run", &seconds.to_string(), "1"]);
    assert!(job.run_for(Duration::from_secs(120 + seconds)).ok().stdout.starts_with("passed"));
}

#[test]
#[ignore = "runs in the guest"]
fn one_job_mixes_shared_memory_and_verbs() {
    for rdma_cm in ["0", "1"] {
        let mut job = across(&Cable::new(), 2, "shm,verbs,tcp");
        job.env("SHRIMPI_VERBS_CM", rdma_cm).arg(program("verbs_traffic"));
        let outcome = job.args(["mpi", "65536", "10", "1"]).run().ok();
        let stats = ["shm_messages", "verbs_messages", "tcp_messages", "reg_misses"];
        assert_eq!(stats.map(|name| stat(&outcome, 0, name)), [10, 20, 0, 1], "{outcome}");
    }
}

#[test]
#[ignore = "runs in the guest"]
fn a_message_beyond_the_limit_of_the_device_is_read_in_pieces() {
    // Soft-RoCE moves at most 8 MiB in one operation.
    let bytes = ((8 << 20) + 4104).to_string();
    let mut job = mpiexec(2, "verbs");
    job.env("SHRIMPI_VERBS_DEVICE", "rxe0").env("SHRIMPI_STATS", "1").arg(program("verbs_traffic"));
    let outcome = job.args(["malloc", &bytes, "1", "1"]).run().ok();
    assert_eq!(stat(&outcome, 1, "reg_misses"), 1, "{outcome}");
}

#[test]
#[ignore = "runs in the guest"]
fn a_host_without_rdma_uses_tcp_in_silence_unless_verbs_is_demanded() {
    let run = |hide: &str, transports| {
        let (program, arguments) = (program("verbs_traffic"), ["malloc", "65536", "2", "1"]);
        let mut job = mpiexec(1, transports);
        job.env("SHRIMPI_STATS", "1").env("SHRIMPI_VERBS_DEVICE", "rxe0").arg(&program).args(arguments);
        job.args([":", "-n", "1", "unshare", "--mount", "sh", "-c", &format!("{hide} && exec \"$@\""), "sh"]);
        job.arg(&program).args(arguments).run()
    };
    let no_device = "mount -t tmpfs none /dev";
    let no_library = "mount --bind /dev/null /usr/lib/*/libibverbs.so.1";
    for (hide, cause) in [(no_device, "no RDMA device"), (no_library, "cannot load libibverbs")] {
        let outcome = run(hide, "verbs,tcp").ok();
        assert_carrier(&outcome, "tcp");
        assert_warning(&outcome, &[]);
        run(hide, "verbs").fails_with(&["rank 1 on rdma-vm cannot use verbs", cause]);
    }
}

#[test]
#[ignore = "runs in the guest"]
fn the_libraries_need_no_rdma_library_to_load() {
    for library in ["lib/libmpi.so.12", "lib/libmpi_abi.so.1", "bin/mpiexec"] {
        let needed = command("readelf").arg("--dynamic").arg(prefix().join(library)).run().ok().stdout;
        assert!(
            needed.contains("libc.so") && !needed.contains("verbs.so") && !needed.contains("rdmacm"),
            "{needed}"
        );
    }
}

#[test]
#[ignore = "runs in the guest"]
fn links_are_made_inside_finalize_and_with_the_streams_closed() {
    for (ranks, case, rdma_cm) in [(4, "finalize", "0"), (2, "streams", "0"), (2, "streams", "1")] {
        let mut job = mpiexec(ranks, "verbs");
        job.env("SHRIMPI_VERBS_DEVICE", "rxe0").env("SHRIMPI_VERBS_CM", rdma_cm);
        job.env("SHRIMPI_ALGORITHMS", "bcast=binomial").arg(program("network")).arg(case).run().ok();
    }
}

#[test]
#[ignore = "runs in the guest"]
fn what_a_rank_has_started_finishes_while_it_is_away() {
    for case in ["send", "receive", "collective", "cancel"] {
        let mut job = mpiexec(2, "verbs");
        away(job.env("SHRIMPI_VERBS_DEVICE", "rxe0").arg(program("away")), case, &[4, 12 << 20]);
    }
}

#[test]
#[ignore = "runs in the guest"]
fn a_deadlock_is_reported() {
    let mut job = mpiexec(3, "verbs");
    job.env("SHRIMPI_VERBS_DEVICE", "rxe0").arg(program("broken")).arg("head_to_head");
    job.run().fails_with(&["deadlock", "cycle: rank 0 -> rank 1 -> rank 0"]);
}
