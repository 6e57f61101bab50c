//! The stress program of `tests/stress`. `SHRIMPI_TEST_SEEDS` and `SHRIMPI_TEST_SECONDS` set the length
//! of the short forms.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use crate::support::{Run, TRANSPORTS, command, example, mpiexec};

static STRESS: LazyLock<PathBuf> = LazyLock::new(|| example("stress"));

fn length(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().expect(variable))
}

fn simulate(seeds: u64) {
    let outcome =
        command(&*STRESS).args(["simulate", &seeds.to_string()]).run_for(Duration::from_secs(60 + seeds));
    assert_eq!(outcome.ok().stdout, format!("passed {seeds} seeds\n"));
}

/// Half of the time on each transport is with one thread in a rank, and half with three. Last come so
/// many ranks that they share their rings.
fn run(seconds: u64) {
    let jobs = TRANSPORTS.into_iter().flat_map(|it| [(it, (3, "1")), (it, (2, "3"))]);
    for (transport, (ranks, threads)) in jobs.chain([("shm", (17, "2"))]) {
        let mut job = mpiexec(ranks, transport);
        job.arg(&*STRESS).args(["run", &seconds.div_ceil(2).to_string(), threads]);
        assert!(job.run_for(Duration::from_secs(120 + seconds)).ok().stdout.starts_with("passed"));
    }
}

#[test]
fn simulated() {
    simulate(length("SHRIMPI_TEST_SEEDS", 200));
}

#[test]
fn real() {
    run(length("SHRIMPI_TEST_SECONDS", 2));
}

#[test]
#[ignore = "takes minutes"]
fn long_simulated() {
    simulate(10_000);
}

#[test]
#[ignore = "takes 25 minutes"]
fn long_real() {
    run(600);
}
