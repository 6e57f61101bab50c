//! Reports name the program's line, and mistakes with buffers are found.

use std::path::{Path, PathBuf};

use crate::support::c::{Abi, build, compile};
use crate::support::{Outcome, Run, command, example, mpiexec, source, tool};

const C: &str = "tests/programs/mistakes.c";

fn run(program: &Path, flags: &[&str], case: &str) -> Outcome {
    mpiexec(2, "shm").args(flags).arg(program).arg(case).run()
}

fn checked(case: &str) -> Outcome {
    run(&compile(C, Abi::Mpich), &["--check"], case)
}

/// Asserts that the report names each line of `file` that is marked with `case`.
#[track_caller]
fn names_lines(outcome: &Outcome, file: &str, case: &str) {
    let (text, name) = (std::fs::read_to_string(source(file)).unwrap(), file.rsplit('/').next().unwrap());
    let marked = text.lines().zip(1..).filter(|(line, _)| line.contains(&format!("/* {case} */")));
    let places = Vec::from_iter(marked.map(|(_, number)| format!("{name}:{number}")));
    assert!(
        !places.is_empty() && places.iter().all(|it| outcome.stderr.contains(it)),
        "{places:?}: {outcome}"
    );
}

#[test]
fn reports_name_the_line_in_every_language() {
    let (folder, fortran) = (tempfile::tempdir().unwrap(), "tests/fortran/mistakes.f90");
    let compiled = folder.path().join("fortran");
    tool("mpifort").arg("-g").arg(source(fortran)).arg("-o").arg(&compiled).run().ok();
    let programs: [(PathBuf, &str); 4] = [
        (compile(C, Abi::Mpich), C),
        (compile(C, Abi::Standard), C),
        (compiled, fortran),
        (example("mistakes"), "tests/programs/mistakes.rs"),
    ];
    for (program, file) in programs {
        for (case, flags, words) in [
            ("fatal", &[][..], "7"),
            ("deadlock", &[], "deadlock"),
            ("roots", &["--check"], "differ in root"),
        ] {
            names_lines(&run(&program, flags, case).fails_with(&[words]), file, case);
        }
    }
}

#[test]
fn a_crash_names_the_line_and_keeps_its_signal() {
    for (case, words) in [("crash", "crashed in MPI_Send at"), ("own_crash", "crashed at")] {
        names_lines(&run(&compile(C, Abi::Mpich), &[], case).fails_with(&[words, "SIGSEGV"]), C, case);
    }
}

#[test]
fn a_debugger_stops_at_a_fatal_error() {
    let mut gdb = command("gdb");
    gdb.args(["-nx", "-batch", "-iex", "set debuginfod enabled off", "-ex", "run", "-ex", "bt", "--args"]);
    let outcome = gdb.arg(compile(C, Abi::Mpich)).arg("fatal").run().ok();
    assert!(outcome.stdout.contains("SIGTRAP") && outcome.stdout.contains(" in main ("), "{outcome}");
}

#[test]
fn the_check_finds_mistakes_with_buffers() {
    for (case, words) in [
        ("changed_send", "was changed before its MPI_Wait"),
        ("changed_get", "was changed before its MPI_Win_fence"),
        ("overlap", "overlaps that of the MPI_Irecv"),
        ("sendrecv", "the two buffers of MPI_Sendrecv overlap"),
        ("left", "never completed: the MPI_Irecv"),
    ] {
        names_lines(&checked(case).fails_with(&[words]), C, case);
    }
    assert_eq!(
        checked("early_read").ok().sorted_lines(),
        ["after 0", "after 0", "before -532819", "before -532819"]
    );
    for (case, words) in [("leak", "never freed"), ("thread", "only the main thread may call MPI")] {
        let warned = checked(case).ok();
        assert!(warned.stderr.contains(words), "{warned}");
        names_lines(&warned, C, case);
    }
}

#[test]
fn interleaved_columns_and_short_messages_pass_the_check() {
    let (plain, checked) = (run(&compile(C, Abi::Mpich), &[], "right").ok(), checked("right").ok());
    assert_eq!(
        [&*plain.stdout, &checked.stdout, &checked.stderr],
        ["5 13 13 13\n5 13 13 13\n", &plain.stdout, ""]
    );
}

#[test]
fn a_time_limit_lists_what_is_pending_at_ranks_that_poll_or_compute() {
    let outcome = run(&compile(C, Abi::Mpich), &["-timeout", "1"], "polls");
    let outcome = outcome.fails_with(&["time limit", "from rank 1 with tag 5", "from rank 0 with tag 5"]);
    assert_eq!(outcome.status.code(), Some(124));
}

#[test]
fn the_address_sanitizer_sees_an_overrun_at_every_size() {
    let program = build(Path::new(C), Path::new("sanitized"), Abi::Mpich, &["-fsanitize=address"]);
    assert_eq!(run(&program, &[], "right").ok().stderr, "");
    for size in ["2", "40", "3000", "3000000"] {
        let outcome = mpiexec(2, "shm").arg(&program).args(["overrun", size]).run();
        names_lines(&outcome.fails_with(&["heap-buffer-overflow"]), C, "overrun");
    }
}

#[test]
fn clang_warns_of_a_buffer_that_does_not_suit_its_datatype() {
    for abi in Abi::ALL {
        let mut mpicc = tool(&format!("mpicc{}", abi.suffix()));
        let outcome =
            mpicc.args(["-cc=clang", "-Wall", "-Wextra", "-fsyntax-only"]).arg(source(C)).run().ok();
        names_lines(&outcome, C, "types");
        assert!(outcome.stderr.ends_with("1 warning generated.\n"), "{outcome}");
    }
}
