//! Tests on several ranks, under plain `cargo test`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::env;
use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::exit;

use crate::{Comm, Result};

/// Tells a rank which of its test's jobs it belongs to.
const JOB: &str = "SHRIMPI_TEST_JOB";
/// What a rank prints once its part has passed.
const PASSED: &str = "[shrimpi: a rank has passed]";

thread_local! {
    /// How many jobs each test on this thread has run.
    static JOBS: RefCell<HashMap<String, usize>> = RefCell::default();
}

/// Runs `body` on so many `ranks`, and fails if it panics or returns an error on any of them.
///
/// ```no_run
/// #[test]
/// fn every_rank_is_counted() {
///     shrimpi::test::run(4, |world| {
///         assert_eq!(world.allreduce_value(1, shrimpi::op::Sum)?, 4);
///         Ok(())
///     });
/// }
/// ```
///
/// The ranks are processes on this host, and no `mpiexec` is needed. Each runs the calling test from
/// its start, and exits here; so call this on the test's own thread, after code that can be repeated.
/// A job that takes over 120 seconds, or over `SHRIMPI_TEST_TIMEOUT` seconds, fails.
///
/// # Panics
/// With the ranks' own messages, each line marked with its rank.
#[track_caller]
#[allow(clippy::test_attr_in_doctest, reason = "the example is a test")]
pub fn run<F: FnOnce(&Comm) -> Result<()>>(ranks: usize, body: F) {
    let test = test_name::<F>();
    let job =
        JOBS.with_borrow_mut(|jobs| *jobs.entry(test.clone()).and_modify(|count| *count += 1).or_default());
    match env::var(JOB) {
        Ok(wanted) if wanted == job.to_string() => be_a_rank(body),
        Ok(_) => {}
        Err(_) => launch(ranks, &test, job),
    }
}

/// The harness names a test's thread after it. On the main thread, it is where the closure is written.
fn test_name<F>() -> String {
    let path = std::any::type_name::<F>().split("::{{closure}}").next().unwrap_or_default();
    let written_in = path.split_once("::").map_or(path, |(_crate, rest)| rest);
    std::thread::current().name().filter(|name| *name != "main").unwrap_or(written_in).to_owned()
}

fn be_a_rank(body: impl FnOnce(&Comm) -> Result<()>) -> ! {
    // A panic must not reach the harness, which might have been told to expect one.
    let Ok(result) = catch_unwind(AssertUnwindSafe(|| body(&crate::init()?))) else { exit(101) };
    match &result {
        Ok(()) => println!("\n{PASSED}"),
        Err(error) => eprintln!("Error: {error:?}"),
    }
    exit(result.is_err().into())
}

#[track_caller]
fn launch(ranks: usize, test: &str, job: usize) {
    let seconds = env::var("SHRIMPI_TEST_TIMEOUT").unwrap_or("120".into());
    let program = env::current_exe().expect("a test can find its own program");
    let options =
        ["-localonly", "-l", "--bind-to", "none", "-timeout", &seconds, "-genv", JOB, &job.to_string()];
    let mut arguments: Vec<OsString> = options.map(Into::into).into();
    arguments.extend(["-n".into(), ranks.to_string().into(), program.into()]);
    let harness = [test, "--exact", "--include-ignored", "--nocapture", "--quiet", "--test-threads=1"];
    arguments.extend(harness.map(Into::into));
    let outcome = shrimpi_launcher::capture(arguments);

    let (output, errors) =
        (String::from_utf8_lossy(&outcome.stdout), String::from_utf8_lossy(&outcome.stderr));
    let is_noise = |line: &&str| {
        line.ends_with(PASSED)
            || line.ends_with("running 1 test")
            || line.trim_end().ends_with(']') && line.len() < 9
    };
    output.lines().filter(|line| !is_noise(line)).for_each(|line| println!("{line}"));
    assert!(outcome.status == 0, "the test has failed on {ranks} ranks:\n{errors}");
    let passed = output.matches(PASSED).count();
    assert!(passed == ranks, "the ranks of the test {test:?} did not all reach its job\n{errors}");
    eprint!("{errors}");
}
