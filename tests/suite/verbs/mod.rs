//! The verbs transport on a real verbs stack. One test here boots an emulated guest with Soft-RoCE,
//! and runs this same binary there with the tests in [`guest`].
//!
//! `SHRIMPI_TEST_GUEST=NAME` runs only those whose names start so, such as `faults::`.

mod guest;

use std::time::Duration;

use crate::support::{Run, command, source};

#[test]
fn the_guest_passes_its_tests() {
    let filter = format!("verbs::guest::{}", std::env::var("SHRIMPI_TEST_GUEST").unwrap_or_default());
    let mut vm = command(source("tests/guest/rdma-vm"));
    vm.env("RDMA_VM_TIMEOUT", "1200").arg(std::env::current_exe().unwrap());
    vm.args(["--ignored", "--test-threads=3", &filter]);
    let outcome = vm.run_for(Duration::from_secs(1800)).ok();
    assert!(!outcome.stdout.contains("running 0 tests"), "{outcome}");
    println!("{}", outcome.stdout);
}
