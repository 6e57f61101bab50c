//! Programs written for a release build and pass, unchanged, against today's tree. A release's C tests
//! are run from `tests/c/main.rs`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::abi::{MPICH_ONLY, exported};
use crate::support::c::{Abi, build};
use crate::support::released::{RELEASES, tree};
use crate::support::{BUILD_TIME, Run, command, files, mpiexec, stage, target};

/// The source of each release.
fn trees() -> [PathBuf; RELEASES.len()] {
    RELEASES.map(|commit| tree(commit).unwrap_or_else(|why| panic!("{why}")))
}

/// `rustc` or `rustdoc`, given the `shrimpi` crate as staging has built it. Cargo would build it again.
fn with_the_crate(tool: &str) -> Command {
    stage();
    let built = target().join("checked");
    let mut tool = command(Path::new(env!("CARGO")).with_file_name(tool));
    tool.args(["--edition=2024", "--extern"])
        .arg(format!("shrimpi={}", built.join("libshrimpi.rlib").display()));
    tool.arg(format!("-Ldependency={}", built.join("deps").display()));
    tool
}

/// The ranks that an example runs on, its arguments, and part of what it then says.
fn expected(example: &str) -> (usize, &[&str], &str) {
    match example {
        "allreduce_sim" => (1, &["12"], " 264"),
        "custom_transport" => (3, &[], "100000 sums of 6 came by datagram"),
        "deadlock" => (3, &[], "deadlock: no rank can go on"),
        "heat" => (6, &[], "after 200 steps the heat is 663.326789,"),
        "hello" => (3, &[], "rank 2 of 3"),
        "pi" => (3, &[], "pi is about 3.141592654"),
        "pingpong" => (2, &[], "4194304 "),
        "ring" => (4, &[], "the message has visited [0, 1, 2, 3]"),
        "sample_sort" => (3, &[], "300000 numbers are sorted, with 0 ranks out of order"),
        "workers" => (4, &[], "there are 17984 primes below 200000"),
        _ => panic!("say here what the example {example} prints"),
    }
}

fn try_example(source: &Path, program: &Path) {
    let name = source.file_stem().unwrap().to_str().unwrap();
    let (ranks, arguments, answer) = expected(name);
    let job = mpiexec(ranks, "shm").arg(program).args(arguments).run();
    if name == "deadlock" {
        job.fails_with(&[answer]);
    } else {
        assert!(job.status.success() && job.stdout.contains(answer), "should have said {answer:?}: {job}");
    }
}

#[test]
fn the_examples_give_their_answers() {
    let folder = tempfile::tempdir().unwrap();
    for tree in trees() {
        for source in files(&tree.join("examples"), "rs") {
            let program = folder.path().join(source.file_stem().unwrap());
            with_the_crate("rustc").arg(&source).arg("-o").arg(&program).run_for(BUILD_TIME).ok();
            try_example(&source, &program);
        }
        for source in files(&tree.join("examples/c"), "c") {
            let name = Path::new(tree.file_name().unwrap()).join(source.file_stem().unwrap());
            Abi::ALL.iter().for_each(|&abi| try_example(&source, &build(&source, &name, abi, &[])));
        }
    }
}

#[track_caller]
fn assert_some_pass(tests: &mut Command) {
    let outcome = tests.run_for(BUILD_TIME).ok();
    assert!(outcome.stdout.contains(" ... ok"), "no test ran: {outcome}");
}

#[test]
fn the_tests_of_the_crate_pass() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("rust_api");
    for tree in trees() {
        let mut rustc = with_the_crate("rustc");
        rustc.arg("--test").arg(tree.join("tests/suite/rust_api.rs")).arg("-o").arg(&program);
        rustc.run_for(BUILD_TIME).ok();
        assert_some_pass(&mut command(&program));
    }
}

#[test]
fn the_tutorial_passes() {
    for tree in trees() {
        assert_some_pass(with_the_crate("rustdoc").arg("--test").arg(tree.join("docs/tutorial.md")));
    }
}

/// A release's own tests hold its libraries to the functions that its headers declare.
#[test]
fn the_libraries_still_export_its_symbols() {
    for tree in trees() {
        let headers = files(&tree.join("ffi/include/shrimpi"), "h");
        let text: String = headers.iter().map(|header| fs::read_to_string(header).unwrap()).collect();
        let names =
            text.lines().filter_map(|line| line.strip_prefix("SHRIMPI_FUNCTION(")?.split(", ").nth(1));
        let functions: BTreeSet<_> = names.flat_map(|name| [name.to_owned(), format!("P{name}")]).collect();
        assert!(functions.len() > 1000, "only {} symbols were found in {headers:?}", functions.len());
        for (library, others) in [("libmpi.so.12", &MPICH_ONLY[..]), ("libmpi_abi.so.1", &[])] {
            let today = exported(library);
            let released = functions.iter().map(String::as_str).chain(others.iter().copied());
            let lost: Vec<_> = released.filter(|name| !today.contains(*name)).collect();
            assert!(lost.is_empty(), "{library} no longer exports {lost:?}, which {tree:?} did");
        }
    }
}
