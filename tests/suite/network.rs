//! Connections that are made at awkward times: inside `MPI_Finalize`, or at a limit.

use std::process::Command;

use crate::support::c::{Abi, compile};
use crate::support::{Outcome, Run, command, mpiexec, wheel};

fn run(mut launcher: Command, arguments: &[&str]) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    launcher.env("SHRIMPI_TRANSPORTS", "tcp").env("SHRIMPI_ALGORITHMS", "bcast=binomial");
    launcher.arg(compile("tests/programs/network.c", Abi::Mpich)).arg(arguments[0]);
    launcher.arg(folder.path().join("limited")).args(&arguments[1..]).run()
}

#[track_caller]
fn assert_both_name(launcher: Command, limit: &str, arguments: &[&str]) {
    let outcome = run(launcher, arguments).ok();
    assert_eq!(outcome.stdout.lines().filter(|line| line.contains(limit)).count(), 2, "{outcome}");
}

#[test]
fn a_rank_inside_finalize_connects_to_a_peer_that_needs_it() {
    let mut hydra = command(wheel("mpich").join("bin/mpiexec"));
    hydra.args(["-hosts", "127.0.0.1", "-localhost", "127.0.0.1", "-launcher", "fork", "-n", "4"]);
    for launcher in [mpiexec(4, "tcp"), hydra] {
        run(launcher, &["finalize"]).ok();
    }
}

#[test]
fn both_ranks_learn_that_one_has_no_descriptor_left() {
    for victim in ["0", "1"] {
        assert_both_name(mpiexec(2, "tcp"), "ulimit -n", &["descriptors", victim]);
    }
}

#[test]
fn a_rank_that_cannot_even_accept_turns_its_caller_away() {
    let mut launcher = mpiexec(2, "tcp");
    launcher.env("SHRIMPI_HOST_TIMEOUT", "3");
    let outcome = run(launcher, &["deaf"]).ok();
    assert!(outcome.stdout.contains("ulimit -n"), "{outcome}");
}

#[test]
fn both_ranks_learn_that_one_has_no_memory_left() {
    let mut launcher = mpiexec(2, "tcp");
    // The small blocks that a rank leaves itself must serve its helper thread too, if that takes the call.
    launcher.env("MALLOC_ARENA_MAX", "1");
    assert_both_name(launcher, "ulimit -v", &["memory"]);
}

#[test]
fn a_connection_takes_no_number_of_a_closed_stream() {
    run(mpiexec(2, "tcp"), &["streams"]).ok();
}
