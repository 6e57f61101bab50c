//! Many ranks on a host, and their collectives in shared memory, as real processes.

use std::time::Duration;

use crate::support::c::{Abi, compile};
use crate::support::{Outcome, Run, mpiexec};

fn job(ranks: usize, case: &str) -> Outcome {
    let program = compile("tests/programs/boards.c", Abi::Mpich);
    mpiexec(ranks, "shm").arg(program).arg(case).run_for(Duration::from_secs(240))
}

#[test]
fn on_192_ranks_shared_memory_stays_under_2_mib_for_each() {
    let outcome = job(192, "memory").ok();
    assert!((256..2048).contains(&outcome.stdout.trim().parse::<usize>().unwrap()), "{outcome}");
}

#[test]
fn ranks_that_sleep_at_a_board_go_on_and_keep_their_messages_moving() {
    [3, 18].into_iter().for_each(|ranks| _ = job(ranks, "late").ok());
}

#[test]
fn a_rank_that_leaves_out_a_call_is_a_deadlock() {
    job(4, "absent").fails_with(&["deadlock", "MPI_Barrier", "collective number 21", "rank 1"]);
}

#[test]
fn a_lost_rank_fails_the_call_everywhere() {
    for ranks in [4, 40] {
        let outcome = job(ranks, "lost");
        assert_eq!(outcome.status.code(), Some(42), "{outcome}");
    }
}

#[test]
fn the_tests_of_collectives_pass_with_every_call_on_a_board() {
    let always =
        "barrier=shared,bcast=shared,reduce=shared,allreduce=shared,allgather=shared,alltoall=shared";
    let program = compile("tests/c/collectives.c", Abi::Mpich);
    for ranks in [2, 7] {
        mpiexec(ranks, "shm").env("SHRIMPI_ALGORITHMS", always).arg(&program).run().ok();
    }
}
