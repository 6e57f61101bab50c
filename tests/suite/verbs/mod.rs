//! The verbs transport on a real verbs stack. One test here boots an emulated guest with Soft-RoCE,
//! and runs this same binary there with the tests in [`guest`].
//!
//! `SHRIMPI_TEST_GUEST=faults::,cache::r5` runs only those whose names start so.

mod guest;

use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::Duration;

use crate::support::c::{Abi, Test, compile};
use crate::support::{Run, command, example, prefix, source, wheel};

/// Runs a test binary twice: tests that mostly wait for time-outs go together, and then busy jobs one
/// by one, since ranks that share a processor with another job wait a time slice for each message.
const TWO_ROUNDS: &str = r#"
    "$0" "$@" --test-threads=3 --skip jobs:: --skip doctor:: --skip devices::busy --skip windows::; first=$?
    "$0" "$@" --test-threads=1 --skip cache:: --skip faults:: --skip devices::idle --skip remote:: --skip transport:: && exit $first"#;

/// Those that only `make test-long` runs.
const SLOW: [&str; 4] = ["jobs::the_c_tests_pass", "jobs::imb_", "windows::imb_", "devices::busy"];

/// Building is too slow under emulation, so the guest finds its programs by name in `folder`.
fn gather_programs(folder: &Path, with_c_tests: bool) {
    let own = [
        "away",
        "broken",
        "network",
        "verbs_fork",
        "verbs_pages",
        "verbs_traffic",
        "verbs_turns",
        "verbs_windows",
    ]
    .map(|name| compile(format!("tests/programs/{name}.c"), Abi::Mpich));
    let tests = Test::all().into_iter().filter(|_| with_c_tests).map(|test| test.program(Abi::Mpich));
    let described = folder.join("described.so");
    let flags = ["-O", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-o"];
    command("cc").args(flags).arg(described).arg(source("tests/guest/described.c")).run().ok();
    let imb = wheel("imb");
    for program in tests.chain(own).chain([example("stress"), imb.join("IMB-MPI1"), imb.join("IMB-RMA")]) {
        symlink(&program, folder.join(program.file_name().unwrap())).unwrap();
    }
}

#[test]
fn the_guest_passes_its_tests() {
    match std::env::var("SHRIMPI_TEST_GUEST") {
        Ok(wanted) => run_in_guest(&wanted, &[]),
        Err(_) => run_in_guest("", &SLOW),
    }
}

#[test]
#[ignore = "takes minutes"]
fn long_the_guest_passes_its_slow_tests() {
    run_in_guest(&SLOW.join(","), &[]);
}

fn run_in_guest(wanted: &str, skipped: &[&str]) {
    let programs = tempfile::tempdir().unwrap();
    let with_c_tests = wanted.split(',').any(|name| SLOW[0].starts_with(name)) && skipped.is_empty();
    gather_programs(programs.path(), with_c_tests);
    let mut vm = command(source("tests/guest/rdma-vm"));
    vm.env("SHRIMPI_TEST_PREFIX", prefix()).env("SHRIMPI_TEST_PROGRAMS", programs.path());
    vm.env("RDMA_VM_TIMEOUT", "1200").env("RUST_BACKTRACE", "0");
    vm.args(["sh", "-c", TWO_ROUNDS]).arg(std::env::current_exe().unwrap()).arg("--ignored");
    vm.args(wanted.split(',').map(|name| format!("verbs::guest::{name}")));
    vm.args(skipped.iter().flat_map(|name| ["--skip", name]));
    let outcome = vm.run_for(Duration::from_secs(1800));
    println!("{}", outcome.stdout);
    assert!(outcome.ok().stdout.contains(" ... ok"), "no test of the guest's starts with {wanted:?}");
}
