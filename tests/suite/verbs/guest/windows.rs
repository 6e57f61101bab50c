//! Whole jobs with windows. Those of `tests/c` run with the other C tests.

use super::cable::Cable;
use super::{across, as_nobody, program, stat};
use crate::support::{Outcome, Run};

/// The puts and the gets of rank 0 that went by RDMA.
fn by_rdma(outcome: &Outcome) -> [u64; 2] {
    ["rdma_writes", "rdma_reads"].map(|name| stat(outcome, 0, name))
}

#[test]
#[ignore = "runs in the guest"]
fn epochs_finish_while_the_target_sleeps() {
    let cable = Cable::new();
    for (case, helper) in [("locked", "1"), ("bare", "0")] {
        let mut job = across(&cable, 1, "shm,verbs,tcp");
        let outcome = job.env("SHRIMPI_PROGRESS", helper).arg(program("verbs_windows")).arg(case).run().ok();
        assert_eq!(by_rdma(&outcome), [6, 4], "{outcome}");
    }
}

#[test]
#[ignore = "runs in the guest"]
fn a_window_beyond_the_locked_memory_limit_is_reached_by_packets() {
    let outcome = as_nobody(2, 256, "verbs", "verbs_windows").arg("locked").run().ok();
    assert_eq!(by_rdma(&outcome), [0, 0], "{outcome}");
}

#[test]
#[ignore = "runs in the guest"]
fn imb_runs_to_its_end() {
    let mut job = across(&Cable::new(), 1, "shm,verbs,tcp");
    let outcome = job.arg(program("IMB-RMA")).args(["-msglog", "14:15", "-iter", "2"]).run().ok();
    assert!(outcome.stdout.contains("All processes entering MPI_Finalize"), "{outcome}");
    assert!(by_rdma(&outcome).iter().all(|&count| count > 20), "{outcome}");
}
