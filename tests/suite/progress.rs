//! Messages that move while a rank is outside MPI, and very many at once.

use std::process::Command;

use crate::support::c::{Abi, compile};
use crate::support::{Run, TRANSPORTS, mpiexec};

fn job(ranks: usize, transport: &str, name: &str) -> Command {
    let mut job = mpiexec(ranks, transport);
    job.arg(compile(format!("tests/programs/{name}.c"), Abi::Mpich));
    job
}

/// Has `job`, which runs `away`, do one `case` at each of `sizes`.
pub fn away(job: &mut Command, case: &str, sizes: &[usize]) {
    let folder = tempfile::tempdir().unwrap();
    job.arg(folder.path()).args(sizes.iter().flat_map(|size| [case.to_owned(), size.to_string()]));
    assert_eq!(job.run().ok().stderr, "");
}

#[test]
fn what_a_rank_has_started_finishes_while_it_is_away() {
    for transport in TRANSPORTS {
        for (ranks, case) in [(2, "send"), (2, "receive"), (2, "collective"), (4, "collective")] {
            // Each size is once the first message of its connection.
            for sizes in [[4, 12 << 20], [12 << 20, 4]] {
                away(&mut job(ranks, transport, "away"), case, &sizes);
            }
        }
    }
}

#[test]
fn a_cancel_and_an_acknowledgement_need_no_call_of_the_other_rank() {
    for transport in TRANSPORTS {
        away(&mut job(2, transport, "away"), "cancel", &[4, 12 << 20, 4]);
        away(&mut job(2, transport, "away"), "acknowledgement", &[1024]);
    }
}

#[test]
fn the_helper_calls_back_only_at_the_highest_thread_level() {
    for transport in TRANSPORTS {
        away(&mut job(4, transport, "away"), "callback", &[4, 1 << 20]);
        away(job(4, transport, "away").env("AWAY_THREADED", "1"), "callback", &[4, 1 << 20]);
    }
}

#[test]
fn the_helper_rests_and_keeps_out_of_signals_and_forks() {
    for transport in TRANSPORTS {
        job(2, transport, "manners").arg("2").run().ok();
    }
    job(2, "shm", "manners").env("SHRIMPI_PROGRESS", "0").arg("1").run().ok();
}

#[test]
fn a_deadlock_report_names_the_outer_call_and_ignores_the_helper() {
    for transport in TRANSPORTS {
        let mut job = job(4, transport, "nested");
        let outcome = job.env("SHRIMPI_ALGORITHMS", "allreduce=doubling").run();
        let outcome = outcome.fails_with(&["deadlock", "MPI_Allreduce", "MPI_Wait"]);
        assert!(!outcome.stderr.contains("MPI_Barrier"), "{outcome}");
    }
}

#[test]
fn very_many_requests_share_their_system_calls() {
    job(2, "shm", "many").run().ok();
    let outcome = job(2, "tcp", "many").env("SHRIMPI_STATS", "1").run().ok();
    let writes = outcome.stderr.split_whitespace().filter_map(|field| field.strip_prefix("tcp_writes="));
    let writes: Vec<u64> = writes.map(|count| count.parse().unwrap()).collect();
    // There are 1,900,000 messages.
    assert!(writes.len() == 2 && writes.iter().sum::<u64>() < 250_000, "{outcome}");
}
