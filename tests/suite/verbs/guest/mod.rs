//! The tests that run inside the guest, as root. The guest is thrown away, so they tidy nothing.

mod cable;
mod cache;
mod devices;
mod doctor;
mod faults;
mod jobs;
mod remote;
mod transport;
mod windows;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Outcome, command, prefix, source, tool};
use cable::Cable;

/// A program that was built outside.
fn program(name: &str) -> PathBuf {
    let folder = std::env::var_os("SHRIMPI_TEST_PROGRAMS").expect("this test runs in the guest");
    fs::canonicalize(Path::new(&folder).join(name)).unwrap()
}

/// `mpiexec` with a host at each end of `cable`, and `ranks` ranks on each. It prints statistics.
fn across(cable: &Cable, ranks: usize, transports: &str) -> Command {
    let mut mpiexec = tool("mpiexec");
    mpiexec.env("SHRIMPI_TRANSPORTS", transports).env("SHRIMPI_STATS", "1");
    mpiexec.arg("-launcher").arg(source("tests/guest/host"));
    mpiexec.args(["-hosts", &format!("{}:{ranks},{}:{ranks}", cable.device(0), cable.device(1))]);
    mpiexec
}

/// A job of `name` on the guest's first device, as an ordinary user who may lock `kib` KiB.
fn as_nobody(ranks: usize, kib: usize, transports: &str, name: &str) -> Command {
    let program = program(name);
    for folder in program.ancestors().chain(prefix().ancestors()) {
        let mode = fs::metadata(folder).unwrap().permissions().mode();
        if mode & 0o001 == 0 {
            fs::set_permissions(folder, fs::Permissions::from_mode(mode | 0o001)).unwrap();
        }
    }
    let mut job = command("prlimit");
    job.arg(format!("--memlock={}", kib * 1024)).current_dir("/");
    job.args(["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]);
    job.env("SHRIMPI_TRANSPORTS", transports).env("SHRIMPI_VERBS_DEVICE", "rxe0").env("SHRIMPI_STATS", "1");
    job.arg(prefix().join("bin/mpiexec")).args(["-n", &ranks.to_string()]).arg(program);
    job
}

/// A number on the statistics line of `rank`.
#[track_caller]
fn stat(outcome: &Outcome, rank: usize, name: &str) -> u64 {
    let start = format!("shrimpi: rank {rank} stats:");
    let line = outcome.stderr.lines().find_map(|line| line.strip_prefix(&start));
    let field =
        line.and_then(|line| line.split(' ').find_map(|field| field.strip_prefix(name)?.strip_prefix('=')));
    field.unwrap_or_else(|| panic!("rank {rank} shows no {name}: {outcome}")).parse().unwrap()
}

/// Asserts that the job gave one warning with all of `words`, or none if there are no words.
#[track_caller]
fn assert_warning(outcome: &Outcome, words: &[&str]) {
    let warnings: Vec<_> = outcome.stderr.lines().filter(|line| line.contains(" warning: ")).collect();
    assert_eq!(warnings.len(), words.len().min(1), "{outcome}");
    assert!(words.iter().all(|word| warnings[0].contains(word)), "should have said {words:?}: {outcome}");
}

/// Asserts that rank 0 sent by this network transport, and not by the other.
#[track_caller]
fn assert_carrier(outcome: &Outcome, carrier: &str) {
    for transport in ["verbs", "tcp"] {
        assert_eq!(stat(outcome, 0, &format!("{transport}_bytes")) > 0, transport == carrier, "{outcome}");
    }
}
