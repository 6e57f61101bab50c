//! The mpiexec of shrimpi.
//!
//! ```text
//!                 ┌─ fork ─ guard ─ agent ─ ranks     this host
//! mpiexec (hub) ──┼─ ssh ── guard ─ agent ─ ranks
//!                 └─ ssh ── guard ─ agent ─ ranks
//!                                     ├─ ssh ── guard ─ agent ─ ranks
//!                                     └─ ssh ── guard ─ agent ─ ranks
//! ```
//!
//! [`plan`] turns the command line into a placement. Each host gets one agent, started by the hub or,
//! in a large job, by another agent. All that passes along that tree (PMI, the ranks' meeting, output,
//! input, signals) travels as [`link`] frames over an agent's standard input and output. No host
//! connects back, and no name is looked up but by ssh.

#[macro_use]
mod failure;

mod agent;
mod diagnosis;
mod hub;
pub mod link;
mod office;
mod pinning;
pub mod plan;
mod signals;
mod simulation;
mod tree;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Write;
use std::time::Duration;

pub use failure::Failure;
use hub::Sink;
use plan::{Plan, Request};
#[doc(hidden)]
pub use shrimpi_meeting as meeting;
pub use shrimpi_meeting::HOST_TIMEOUT;

/// Checks the variables that a rank would get, so that a bad one is refused once and not by each
/// rank. Returns the value that they give to [`HOST_TIMEOUT`].
pub type EnvironmentCheck = fn(&BTreeMap<OsString, OsString>) -> Result<Duration, String>;

/// Is mpiexec: runs the job that `arguments` describe on this process's standard streams, and
/// returns the exit status. Call it from `main` before any thread starts, as it takes over signals.
pub fn mpiexec(arguments: Vec<OsString>, check: EnvironmentCheck) -> u8 {
    serve_if_agent(&arguments);
    let mut rest = run(arguments, check, Sink::live());
    if let Err(error) = std::io::stdout().write_all(&rest.stdout) {
        rest = failure!(1, "{error}").into();
    }
    // With no standard error, the status still tells.
    let _ = std::io::stderr().write_all(&rest.stderr);
    rest.status
}

/// Becomes a host's agent, and never returns, if that is what `arguments` ask for. Agents are
/// started as the launching executable, so one that [captures](capture) jobs on other hosts must
/// call this first.
pub fn serve_if_agent(arguments: &[OsString]) {
    if let [flag, seconds] = arguments
        && flag == agent::FLAG
    {
        agent::serve_remotely(seconds.to_str().and_then(|seconds| seconds.parse().ok()));
    }
}

/// What a finished job left.
#[derive(Debug, Default)]
pub struct Captured {
    /// What mpiexec would have exited with.
    pub status: u8,
    /// The ranks' standard output.
    pub stdout: Vec<u8>,
    /// The ranks' standard error, and what mpiexec would have said.
    pub stderr: Vec<u8>,
}

impl From<Failure> for Captured {
    fn from(Failure { status, message }: Failure) -> Self {
        Self { status, stdout: Vec::new(), stderr: format!("mpiexec: {message}\n").into() }
    }
}

/// Runs the job that mpiexec's `arguments` describe, with no input, and collects its output.
///
/// It needs no installed mpiexec for ranks on this host, and leaves the caller's signals and
/// standard streams alone, so that several threads can each run a job.
///
/// ```
/// let job = shrimpi_launcher::capture(["-localonly", "-timeout", "60", "-n", "2", "echo", "hi"]);
/// assert_eq!((job.status, &job.stdout[..]), (0, &b"hi\nhi\n"[..]));
/// ```
pub fn capture(arguments: impl IntoIterator<Item: Into<OsString>>) -> Captured {
    capture_checked(arguments.into_iter().map(Into::into).collect(), |_| Ok(HOST_TIMEOUT))
}

/// Like [`capture`], and checks the settings as mpiexec does.
pub fn capture_checked(arguments: Vec<OsString>, check: EnvironmentCheck) -> Captured {
    run(arguments, check, Sink::captured())
}

/// Does what `arguments` ask for. Returns the output that `sink` has not written.
fn run(arguments: Vec<OsString>, check: EnvironmentCheck, sink: Sink) -> Captured {
    let plan = match Request::parse(arguments, plan::read_programs) {
        Ok(Request::Print(text)) => return Captured { stdout: text.into(), ..Captured::default() },
        Ok(Request::Run(line)) => Plan::new(*line, check),
        Err(message) => Err(Failure::usage(message)),
    };
    match plan.map(|plan| if sink.is_live() { plan.with_offer() } else { plan }) {
        Ok(plan) => match plan.line.model.explores {
            Some(count) => simulation::explore(plan, count),
            None => hub::run(&plan, sink),
        },
        Err(failure) => failure.into(),
    }
}
