//! Runs a command under a time-out, and ends nothing but what it started.

use std::fmt;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

/// The default time-out. It is there to catch a hang, so a busy machine must never reach it.
const PATIENCE: Duration = Duration::from_secs(120);
/// How long a launcher has to end its ranks before it is killed.
const GRACE: Duration = Duration::from_secs(5);

/// Ways to run a [`Command`] with its output captured. All panic at the time-out.
pub trait Run {
    /// Starts the command in a process group of its own, with `stdin` as its input.
    fn start_with(&mut self, stdin: Stdio) -> Running;

    /// Starts the command with no input.
    fn start(&mut self) -> Running {
        self.start_with(Stdio::null())
    }

    /// Runs the command to its end.
    #[track_caller]
    fn run(&mut self) -> Outcome {
        self.run_for(PATIENCE)
    }

    /// Runs the command to its end, which must come within `limit`.
    #[track_caller]
    fn run_for(&mut self, limit: Duration) -> Outcome {
        self.start().finish(limit)
    }
}

impl Run for Command {
    fn start_with(&mut self, stdin: Stdio) -> Running {
        // Unlike pipes, files never fill up, and a leftover process cannot keep their reader waiting.
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().expect("a temporary file"));
        let share = |file: &File| file.try_clone().expect("a spare descriptor");
        let command = format!("{self:?}");
        let child = self.process_group(0).stdin(stdin).stdout(share(&stdout)).stderr(share(&stderr)).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {command}: {error}"));
        Running { command, child, stdout, stderr }
    }
}

/// A started command. Dropping it ends its process group.
pub struct Running {
    command: String,
    /// The process itself.
    pub child: Child,
    stdout: File,
    stderr: File,
}

impl Running {
    /// Its standard output so far.
    pub fn stdout(&self) -> String {
        text_of(&self.stdout)
    }

    /// Its standard error so far.
    pub fn stderr(&self) -> String {
        text_of(&self.stderr)
    }

    /// Waits for its end, and panics if that takes longer than `limit`.
    #[track_caller]
    pub fn finish(mut self, limit: Duration) -> Outcome {
        let in_time = self.wait(limit).is_some();
        let status = self.end();
        let command = std::mem::take(&mut self.command);
        let outcome = Outcome { command, status, stdout: self.stdout(), stderr: self.stderr() };
        assert!(in_time, "timed out after {limit:?}: {outcome}");
        outcome
    }

    fn wait(&mut self, limit: Duration) -> Option<ExitStatus> {
        let began = Instant::now();
        loop {
            let status = self.child.try_wait().expect("the child is ours to wait for");
            if status.is_some() || began.elapsed() >= limit {
                return status;
            }
            std::thread::sleep((began.elapsed() / 10).min(Duration::from_millis(50)));
        }
    }

    /// Signals the group only while its leader is unreaped, when the id cannot be anyone else's.
    fn end(&mut self) -> ExitStatus {
        for (wait, signal) in [(Duration::ZERO, Signal::TERM), (GRACE, Signal::KILL)] {
            if let Some(status) = self.wait(wait) {
                return status;
            }
            let _ = kill_process_group(Pid::from_child(&self.child), signal);
        }
        self.child.wait().expect("the child is ours to wait for")
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.end();
    }
}

/// Reads by position, because the child shares the file's cursor.
fn text_of(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().expect("the file is open").len() as usize];
    file.read_exact_at(&mut bytes, 0).expect("captured output is readable");
    String::from_utf8_lossy(&bytes).into_owned()
}

/// How a command ended. `Display` gives all that a failed assertion should show.
pub struct Outcome {
    command: String,
    /// Its exit status.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Outcome {
    /// Asserts that the command succeeded.
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.status.success(), "failed: {self}");
        self
    }

    /// Asserts that the command failed, with each of `words` in its standard error.
    #[track_caller]
    pub fn fails_with(self, words: &[&str]) -> Self {
        assert!(!self.status.success(), "should have failed: {self}");
        for word in words {
            assert!(self.stderr.contains(word), "should have said {word:?}: {self}");
        }
        self
    }

    /// The lines of standard output, sorted, since ranks print in any order.
    pub fn sorted_lines(&self) -> Vec<&str> {
        let mut lines: Vec<_> = self.stdout.lines().collect();
        lines.sort_unstable();
        lines
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        const LAST_LINES: usize = 120;
        writeln!(out, "{}\n{}", self.command, self.status)?;
        for (name, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            let earlier = text.lines().count().saturating_sub(LAST_LINES);
            writeln!(out, "---- {name}, from line {} ----", earlier + 1)?;
            text.lines().skip(earlier).try_for_each(|line| writeln!(out, "{line}"))?;
        }
        Ok(())
    }
}
