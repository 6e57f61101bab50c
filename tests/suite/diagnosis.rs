//! Deadlock reports, `--check` and `--trace`: broken programs get the right report, and right ones none.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;

use crate::launch::{PATIENCE, send, wait_until};
use crate::support::c::{Abi, Test, compile};
use crate::support::{Outcome, Run, TRANSPORTS, command, example, mpiexec, source, tool, wheel};

/// A case of `tests/programs/broken.{c,rs}`, and what its report on 3 ranks must say.
type Case = (&'static str, &'static [&'static str]);

const CYCLE: &[&str] = &[
    "rank 2: in MPI_Recv",
    ", waiting for a receive from rank 0 with tag 7 on MPI_COMM_WORLD",
    "cycle: rank 0 -> rank 1 -> rank 2 -> rank 0",
];

const DEADLOCKS: &[Case] = &[
    ("cycle", CYCLE),
    ("joined_thread", CYCLE),
    (
        "head_to_head",
        &["rank 1: in MPI_Send", "waiting for a send of 4194304 bytes to rank 0", "rank 2: finalized"],
    ),
    ("wrong_tag", &["at rank 1: a message of 4 bytes from rank 0 with tag 1", "only its tag differs"]),
    ("wrong_source", &["in MPI_Probe", "only its source differs", "rank 2, which has finalized"]),
    ("wrong_communicator", &["from any rank with any tag on communicator 0.1", "only its communicator"]),
    (
        "missing_barrier",
        &["ranks 0,2: in MPI_Barrier", "waiting for collective number 1", "rank 1: finalized"],
    ),
    ("never_sent", &["in MPI_Waitall", "from rank 1 with tag 5", "ranks 1-2: final"]),
];

const MISUSES: &[Case] = &[
    ("needs_buffering", &["deadlock", "a send of 4 bytes to rank 1", "cycle: rank 0 -> rank 1 -> rank 0"]),
    ("other_kind", &["collectives differ in kind", "rank 1 calls MPI_Barrier", "calls MPI_Bcast"]),
    ("other_root", &["differ in root", "rank 1 calls MPI_Bcast with root 1", "with root 0"]),
    ("other_operation", &["differ in operation", "rank 1 calls MPI_Allreduce with MPI_MAX", "MPI_SUM"]),
    ("other_size", &["differ in size", "rank 1 calls MPI_Bcast with 3 x MPI_INT", "(8 bytes)"]),
    ("other_block", &["differ in size", "rank 2 calls MPI_Gatherv with 1 x MPI_INT", "(8 bytes)"]),
    ("other_type", &["types do not match: rank 0 sent 2 x MPI_FLOAT", "rank 1 receives it as MPI_INT"]),
    ("left_request", &["rank 1 fails", "requests are left", "a receive from rank 0 with tag 4"]),
];

fn broken() -> PathBuf {
    compile("tests/programs/broken.c", Abi::Mpich)
}

/// Most of these jobs only wait, so they run side by side.
fn run_all<'a>(jobs: impl IntoIterator<Item = (&'a str, &'a Path, &'a str)>, flags: &[&str]) -> Vec<Outcome> {
    let start = |(transport, program, case)| mpiexec(3, transport).args(flags).arg(program).arg(case).start();
    let running: Vec<_> = jobs.into_iter().map(start).collect();
    running.into_iter().map(|job| job.finish(PATIENCE)).collect()
}

fn expect_reports(cases: &[Case], flags: &[&str], heading: &str) {
    for program in [broken(), example("broken")] {
        let all =
            || TRANSPORTS.into_iter().flat_map(|transport| cases.iter().map(move |case| (transport, case)));
        let outcomes = run_all(all().map(|(transport, case)| (transport, &*program, case.0)), flags);
        for (outcome, (_, (_, words))) in outcomes.into_iter().zip(all()) {
            outcome.fails_with(&[heading]).fails_with(words);
        }
    }
}

#[test]
fn deadlocks_are_reported() {
    expect_reports(DEADLOCKS, &[], "mpiexec: deadlock");
}

#[test]
fn the_check_reports_misuse() {
    expect_reports(MISUSES, &["--check"], "rank");
    let outcome = mpiexec(3, "shm").arg("--check").arg(broken()).arg("left_message").run();
    outcome.fails_with(&["never received", "a send of 4 bytes to rank 1 with tag 6"]);
}

#[test]
fn the_check_warns_of_data_outside_the_bounds_of_a_struct() {
    let job = mpiexec(3, "shm").arg("--check").arg(broken()).arg("struct_bounds").run().ok();
    assert!(job.stderr.matches("bytes 8 to 16, and data from 0 to 12").count() == 1, "{job}");
}

#[test]
fn the_check_needs_no_launcher() {
    let outcome = command(example("broken")).arg("left_alone").env("SHRIMPI_CHECK", "1").run();
    outcome.fails_with(&["requests are left"]);
}

#[test]
fn the_deadlock_example_gets_a_short_report_on_many_ranks() {
    let outcome = mpiexec(40, "shm").arg(example("deadlock")).run();
    let outcome =
        outcome.fails_with(&["deadlock", "ranks 8-39: also in MPI_Recv", "cycle: rank 0 -> rank 39"]);
    assert!(outcome.stderr.lines().count() < 15, "{outcome}");
}

#[test]
fn slow_ranks_and_threads_that_may_send_are_not_accused() {
    let program = broken();
    let cases = ["slow_rank", "slow_thread", "alarm_thread", "needs_buffering"];
    let jobs = TRANSPORTS.into_iter().flat_map(|transport| cases.map(|case| (transport, &*program, case)));
    run_all(jobs, &[]).into_iter().for_each(|outcome| assert_eq!(outcome.ok().stderr, ""));
}

/// Starts each case of `sleeper.c` plainly, and as process 2 of a PID namespace with its own `/proc`
/// and with the outer one. A contended mutex holds a 2.
fn run_sleepers(cases: &[&str]) -> Vec<Outcome> {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("sleeper");
    let mut mpicc = tool("mpicc");
    mpicc.current_dir(source("")).args(["-Wall", "-Wextra", "-Werror", "-fopenmp", "-Itests/c"]);
    mpicc.args(["tests/programs/faults/sleeper.c", "-o"]).arg(&program).run().ok();
    let apart = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child"];
    let second = ["sh", "-c", r#""$@"; exit"#, "sh"];
    let wrappers =
        [vec![], [&apart[..], &["--mount-proc"], &second].concat(), [&apart[..], &second].concat()];
    let start = |wrapper, case| mpiexec(2, "shm").args(wrapper).arg(&program).arg(case).start();
    let jobs: Vec<_> = wrappers.iter().flat_map(|it| cases.iter().map(move |case| start(it, case))).collect();
    jobs.into_iter().map(|job| job.finish(PATIENCE)).collect()
}

#[test]
fn a_thread_that_a_process_a_timer_or_a_signal_can_wake_is_not_accused() {
    let cases = ["mutex", "semaphore", "condition", "interrupt", "timer", "shrimpi-trace", "shrimpi-pages"];
    run_sleepers(&cases).into_iter().for_each(|outcome| assert_eq!(outcome.ok().stderr, ""));
}

#[test]
fn a_thread_that_nothing_can_wake_hides_no_deadlock() {
    for outcome in run_sleepers(&["stuck_semaphore", "stuck_join", "stuck_pool"]) {
        outcome.fails_with(&["mpiexec: deadlock", "ranks 0-1: in MPI_Recv"]);
    }
    let program = compile("tests/programs/faults/no_main_thread.c", Abi::Mpich);
    mpiexec(2, "shm").arg(program).arg("deadlock").run().fails_with(&["mpiexec: deadlock", "MPI_Probe"]);
}

#[test]
fn the_interrupt_handler_of_python_hides_no_deadlock() {
    let script = "import threading; from mpi4py import MPI\n\
                  threading.Thread(target=threading.Event().wait).start(); MPI.COMM_WORLD.recv()";
    let outcome = mpiexec(2, "shm").arg(wheel("mpi4py").join("bin/python")).args(["-c", script]).run();
    outcome.fails_with(&["mpiexec: deadlock"]);
}

#[test]
fn right_programs_pass_the_check() {
    mpiexec(3, "shm").arg("--check").arg(broken()).arg("matching_types").run().ok();
    for name in ["heat", "pi", "sample_sort", "workers"] {
        mpiexec(4, "shm").arg("--check").arg(example(name)).run().ok();
    }
    // The others make mistakes on purpose, or take long.
    let is_right = |test: &Test| !["bad_input", "leaks"].iter().any(|ending| test.name.ends_with(ending));
    for test in Test::all().into_iter().filter(is_right) {
        let ranks = test.ranks.iter().find(|&&ranks| ranks > 1).unwrap_or(&1);
        mpiexec(*ranks, "shm").arg("--check").arg(test.program(Abi::Mpich)).run().ok();
    }
}

#[test]
fn a_setting_turns_deadlock_reports_off() {
    let mut job = mpiexec(3, "shm");
    job.env("SHRIMPI_DEADLOCK", "0").args(["-timeout", "2"]).arg(broken()).arg("cycle");
    assert!(!job.run().fails_with(&["time limit"]).stderr.contains("deadlock"));
}

#[test]
fn a_signal_shows_a_running_job() {
    let mut job = mpiexec(3, "shm").arg(broken()).arg("until_input").start_with(Stdio::piped());
    wait_until("rank 0 reads", PATIENCE, || job.stdout().contains("waiting"));
    let lines = ["rank 0: not waiting", "rank 1: in MPI_Recv", "a receive from rank 0", "rank 2: final"];
    wait_until("the picture shows", PATIENCE, || {
        send(job.child.id(), Signal::USR1);
        std::thread::sleep(Duration::from_millis(200));
        lines.iter().all(|line| job.stderr().contains(line))
    });
    job.child.stdin.take().unwrap().write_all(b"\n").unwrap();
    job.finish(PATIENCE).ok();
}

/// A trace's events, which are checked as it is read: each arrow goes forward, from a call to a call.
pub struct Trace(Vec<Value>);

impl Trace {
    pub fn read(file: &Path) -> Self {
        let whole: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        let trace = Self(whole["traceEvents"].as_array().unwrap().clone());
        let nanoseconds = |value: &Value| (value.as_f64().unwrap() * 1e3).round() as u64;
        let mut calls: HashMap<_, Vec<_>> = HashMap::new();
        for call in trace.of("X") {
            let began = nanoseconds(&call["ts"]);
            calls.entry(call["tid"].as_u64()).or_default().push(began..began + nanoseconds(&call["dur"]));
        }
        assert_eq!(trace.of("s").count(), trace.of("f").count());
        for (start, finish) in trace.of("s").zip(trace.of("f")) {
            assert!(start["id"] == finish["id"] && nanoseconds(&start["ts"]) < nanoseconds(&finish["ts"]));
            for end in [start, finish] {
                let time = nanoseconds(&end["ts"]);
                assert!(calls[&end["tid"].as_u64()].iter().any(|call| call.contains(&time)), "{end}");
            }
        }
        trace
    }

    pub fn of(&self, phase: &'static str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |event| event["ph"] == phase)
    }
}

fn traced(ranks: usize, transport: &str, program: PathBuf, arguments: &[&str]) -> (Outcome, Trace) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let outcome =
        mpiexec(ranks, transport).arg("--trace").arg(file.path()).arg(program).args(arguments).run();
    (outcome, Trace::read(file.path()))
}

#[test]
fn a_trace_of_the_heat_example_has_a_lane_for_each_rank_and_an_arrow_for_each_message() {
    let plain = mpiexec(4, "shm").arg(example("heat")).run().ok();
    for transport in TRANSPORTS {
        let (outcome, trace) = traced(4, transport, example("heat"), &[]);
        let outcome = outcome.ok();
        assert_eq!(outcome.stdout, plain.stdout);
        assert!(
            ["MPI_Waitall", "rank 0 -> rank 1"].iter().all(|it| outcome.stderr.contains(it)),
            "{outcome}"
        );
        assert_eq!(trace.of("M").filter(|event| event["name"] == "thread_name").count(), 4);
        // In each of 200 steps, each rank sends two edges of 48 cells.
        let is_edge = |slice: &&Value| slice["args"]["bytes"] == 48 * 8 && !slice["args"]["tag"].is_null();
        assert_eq!(trace.of("X").filter(is_edge).count(), 200 * 4 * 2);
    }
}

#[test]
fn a_job_that_fails_leaves_a_trace_in_which_names_stay_text() {
    let (outcome, trace) = traced(3, "shm", broken(), &["named"]);
    assert!(!outcome.fails_with(&["deadlock", r#"communicator "a\"b\\c\n"#]).stderr.contains('\x1b'));
    assert!(trace.of("X").any(|slice| slice["args"]["communicator"].to_string().contains("</script>")));
    assert!(trace.of("X").any(|call| call["name"] == "MPI_Recv" && call["args"]["returned"] == false));

    let (outcome, trace) = traced(3, "shm", broken(), &["crash"]);
    outcome.fails_with(&["SIGKILL"]);
    assert_eq!(trace.of("X").filter(|call| call["name"] == "MPI_Barrier").count(), 3);
}

#[test]
fn a_trace_is_not_written_over_a_program_or_nowhere() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("program");
    let len = std::fs::copy(broken(), &program).unwrap();
    mpiexec(1, "shm").arg("--trace").arg(&program).arg("cycle").run().fails_with(&["it is a program"]);
    assert_eq!(program.metadata().unwrap().len(), len);
    let nowhere = folder.path().join("missing/trace.json");
    mpiexec(1, "shm").arg("--trace").arg(nowhere).arg("true").run().fails_with(&["No such file"]);
}
