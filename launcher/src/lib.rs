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

use hub::Console;
use plan::{Plan, Request};
#[doc(hidden)]
pub use shrimpi_meeting as meeting;
pub use shrimpi_meeting::{HOST, HOST_TIMEOUT, NOTE_FD, TRACE, notes};
use shrimpi_meeting::{hardware, spawning};

/// Why a job did not start or did not end well.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// What mpiexec exits with.
    pub status: u8,
    /// What it says; empty if the cause is plain to the user already.
    pub message: String,
}

impl Failure {
    fn new(status: u8, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    /// A fault in the command line, a host file or a setting.
    fn usage(message: impl Into<String>) -> Self {
        Self::new(2, message)
    }
}

/// The variable that tells agents to preload the library.
const PRELOAD: &str = "SHRIMPI_INTERNAL_PRELOAD";

/// Checks the variables that a rank would get, so that a bad one is refused once and not by each
/// rank. Returns the value that they give to [`HOST_TIMEOUT`].
pub type EnvironmentCheck = fn(&BTreeMap<OsString, OsString>) -> Result<Duration, String>;

/// Is mpiexec: runs the job that `arguments` describe on this process's standard streams, and
/// returns the exit status. Call it from `main` before any thread starts, as it takes over signals.
pub fn mpiexec(arguments: Vec<OsString>, check: EnvironmentCheck) -> u8 {
    serve_if_agent(&arguments);
    let outcome = Request::read(arguments).and_then(|request| match request {
        Request::Print(text) => {
            std::io::stdout()
                .write_all(text.as_bytes())
                .map_err(|error| Failure::new(1, error.to_string()))?;
            Ok(0)
        }
        Request::Run(line) => {
            let mut plan = Plan::new(*line, check)?.with_offer();
            if let Some(count) = plan.line.model.explores {
                let explored =
                    simulation::explore(&mut plan, count, [&mut std::io::stdout(), &mut std::io::stderr()]);
                return explored.map_err(|error| Failure::new(1, error.to_string()));
            }
            let mut console = Console::live(&plan);
            Ok(hub::run(&plan, &mut console))
        }
    });
    outcome.unwrap_or_else(|failure| {
        // With no standard error, the status still tells.
        let _ = writeln!(std::io::stderr(), "mpiexec: {}", failure.message);
        failure.status
    })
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
    let outcome = Request::read(arguments).and_then(|request| match request {
        Request::Print(text) => Ok(Captured { stdout: text.into(), ..Captured::default() }),
        Request::Run(line) => {
            let mut plan = Plan::new(*line, check)?;
            if let Some(count) = plan.line.model.explores {
                let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
                let status = simulation::explore(&mut plan, count, [&mut stdout, &mut stderr]).unwrap_or(1);
                return Ok(Captured { status, stdout, stderr });
            }
            let mut console = Console::captured(&plan);
            let status = hub::run(&plan, &mut console);
            let [stdout, stderr] = console.into_captured();
            Ok(Captured { status, stdout, stderr })
        }
    });
    outcome.unwrap_or_else(|Failure { status, message }| Captured {
        status,
        stdout: Vec::new(),
        stderr: format!("mpiexec: {message}\n").into(),
    })
}

/// Lifts the soft limit on open files to `wanted`, as far as the hard limit allows. Returns that.
fn allow_descriptors(wanted: usize) -> usize {
    use rustix::process::{Resource, getrlimit, setrlimit};
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(wanted as u64);
    if limit.current.is_some_and(|current| current < wanted) {
        limit.current = Some(wanted);
        // Running out is reported where it happens.
        let _ = setrlimit(Resource::Nofile, limit);
    }
    wanted as usize
}
