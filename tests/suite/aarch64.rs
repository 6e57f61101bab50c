//! The build for aarch64, under qemu-user. That shows neither its speed nor its weaker ordering of memory.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use crate::support::c::{Abi, Test};
use crate::support::{BUILD_TIME, Run, TRANSPORTS, command, source, target};

const PATIENCE: Duration = Duration::from_secs(300);

static TREE: LazyLock<PathBuf> = LazyLock::new(|| {
    script().run_for(BUILD_TIME).ok();
    target().join("aarch64/tree")
});

fn script() -> Command {
    let mut script = command(source("scripts/aarch64"));
    script.env("CARGO_TARGET_DIR", target());
    script
}

/// The emulated mpiexec with `program` on emulated ranks, all of which see pages of this size.
fn job(ranks: usize, transport: &str, page: &str, program: &Path) -> Command {
    let mut job = command("qemu-aarch64");
    job.env("QEMU_LD_PREFIX", "/usr/aarch64-linux-gnu").env("QEMU_PAGESIZE", page);
    job.env("SHRIMPI_TRANSPORTS", transport).arg(TREE.join("bin/mpiexec"));
    job.args(["-n", &ranks.to_string(), "qemu-aarch64"]).arg(program);
    job
}

/// Returns the failures.
fn run_c_tests(abi: Abi, jobs: &[(&str, &str)]) -> String {
    let (folder, mut failures) = (tempfile::tempdir().unwrap(), String::new());
    for test in Test::all() {
        let program = folder.path().join(&test.name);
        let mut mpicc = command(TREE.join(format!("bin/mpicc{}", abi.suffix())));
        mpicc.args(["-cc=aarch64-linux-gnu-gcc", "-Wall", "-Wextra", "-Werror", "-pthread"]).arg(&test.file);
        mpicc.arg("-o").arg(&program).arg("-lm").run().ok();
        for (&ranks, (transport, page)) in
            test.ranks.iter().flat_map(|it| jobs.iter().map(move |job| (it, job)))
        {
            let outcome = job(ranks, transport, page, &program).run_for(PATIENCE);
            failures.extend((!outcome.status.success()).then(|| outcome.to_string()));
        }
    }
    failures
}

#[test]
#[ignore = "takes minutes"]
fn long_the_c_tests_pass_with_small_pages() {
    let failures = run_c_tests(Abi::Standard, &[("shm", "4096"), ("tcp", "4096")]);
    assert!(failures.is_empty(), "{failures}");
}

#[test]
#[ignore = "takes minutes"]
fn long_the_c_tests_pass_with_pages_of_64_kib() {
    let failures = run_c_tests(Abi::Mpich, &[("shm", "65536")]);
    assert!(failures.is_empty(), "{failures}");
}

#[test]
#[ignore = "takes minutes"]
fn long_the_stress_program_passes() {
    let stress = TREE.with_file_name("aarch64-unknown-linux-gnu/release/examples/stress");
    for (transport, (ranks, threads)) in
        TRANSPORTS.into_iter().flat_map(|it| [(it, (3, "1")), (it, (2, "3"))])
    {
        let outcome = job(ranks, transport, "65536", &stress).args(["run", "5", threads]).run_for(PATIENCE);
        assert!(outcome.ok().stdout.starts_with("passed"));
    }
}

#[test]
#[ignore = "takes minutes"]
fn long_reductions_use_neon_and_are_right() {
    let mut objdump = command("aarch64-linux-gnu-objdump");
    let code =
        objdump.args(["-d", "--no-show-raw-insn"]).arg(TREE.join("lib/libmpi.so.12")).run().ok().stdout;
    let kernels =
        code.split("\n\n").filter(|function| function.lines().next().is_some_and(|it| it.contains("widest")));
    let kernels: String = kernels.collect();
    for (operation, lanes) in [("fadd", ".2d"), ("fmul", ".4s"), ("smax", ".4s"), ("add", ".16b")] {
        let has = |line: &str| line.contains(&format!("\t{operation}\tv")) && line.contains(lanes);
        assert!(kernels.lines().any(has), "no {operation} of {lanes}");
    }
    assert!(code.contains("\tisb"), "no spin hint");
    script().args(["test", "--release", "--package", "shrimpi-core", "--lib"]).run_for(BUILD_TIME).ok();
}

#[test]
#[ignore = "takes minutes"]
fn long_each_fortran_interface_passes_its_program() {
    let folder = tempfile::tempdir().unwrap();
    for file in ["header.f", "module.f90", "f08.f90"] {
        let (mut mpifort, program) = (command(TREE.join("bin/mpifort")), folder.path().join("program"));
        mpifort.arg(source("tests/fortran").join(file)).arg("-o").arg(&program).run().ok();
        job(3, "shm", "4096", &program).run_for(PATIENCE).ok();
    }
}
