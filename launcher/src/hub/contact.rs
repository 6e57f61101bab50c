//! The hub's contact with one host: starts its agent, and explains its loss.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions, WaitStatus, getpid, pidfd_open, waitpid};

use crate::link::{Channel, Down, Loss, Waiter};
use crate::plan::{Host, Launcher, Plan};
use crate::{Failure, agent, signals};

/// How much of the end of ssh's standard error is kept for a message.
const MAX_COMPLAINT: usize = 1000;

/// The way to one agent.
pub struct Contact {
    /// `None` once the agent is gone.
    pub channel: Option<Channel>,
    /// Whether the agent has said that it is done.
    pub done: bool,
    /// Bytes that were taken from the agent, and that it has not been told of.
    pub taken: usize,
    /// ssh, or this host's guard.
    process: Pid,
    /// The name of ssh or of what stands in for it; `None` for this host.
    launcher: Option<String>,
    stderr: Option<OwnedFd>,
    complaint: Vec<u8>,
}

impl Contact {
    /// Begins to start the agent of `host`, without waiting for it.
    pub fn open(plan: &Plan, host: &Host) -> Result<Self, Failure> {
        let launcher = (!host.is_local).then(|| plan.launcher.program().to_string_lossy().into_owned());
        let started = match launcher {
            None => agent::fork_local().map(|(process, socket)| (process, socket, None)),
            Some(_) => log_in(plan, host),
        };
        let opened = started.and_then(|(process, socket, stderr)| {
            let patience = (!host.is_local).then_some(plan.patience);
            let channel = Some(Channel::to_agent(socket.try_clone()?, socket, patience)?);
            let (launcher, complaint) = (launcher.clone(), Vec::new());
            Ok(Self { channel, done: false, taken: 0, process, launcher, stderr, complaint })
        });
        opened.map_err(|error| {
            let what = launcher.map_or("start an agent on".into(), |name| format!("run {name} to reach"));
            Failure::new(1, format!("cannot {what} {}: {error}", host.name))
        })
    }

    /// Whether the agent has greeted and is still there.
    pub fn is_open(&self) -> bool {
        self.channel.as_ref().is_some_and(Channel::is_open)
    }

    pub fn send(&mut self, message: &Down) {
        if let Some(channel) = self.channel.as_mut().filter(|channel| channel.is_open()) {
            channel.send(message);
        }
    }

    /// Returns the tickets of the channel and of ssh's standard error.
    pub fn watch<'a>(&'a self, waiter: &mut Waiter<'a>) -> [Option<usize>; 2] {
        let channel = self.channel.as_ref().map(|channel| channel.watch(waiter));
        [channel, self.stderr.as_ref().map(|fd| waiter.readable(fd.as_fd()))]
    }

    /// Reads ssh's standard error, which is shown only if the host is lost.
    pub fn listen(&mut self) {
        let mut bytes = [0; 4096];
        for _ in 0..32 {
            match self.stderr.as_ref().map(|fd| rustix::io::read(fd, &mut bytes)) {
                None | Some(Err(Errno::AGAIN | Errno::INTR)) => break,
                Some(Ok(0) | Err(_)) => self.stderr = None,
                Some(Ok(count)) => self.complaint.extend_from_slice(&bytes[..count]),
            }
        }
        self.complaint.drain(..self.complaint.len().saturating_sub(MAX_COMPLAINT));
    }

    /// Ends the contact, giving its process up to `patience` to exit by itself.
    pub fn close(&mut self, patience: Duration) -> Option<WaitStatus> {
        self.channel.take()?;
        if let Ok(exit) = pidfd_open(self.process, PidfdFlags::empty()) {
            let mut waiter = Waiter::default();
            waiter.readable(exit.as_fd());
            waiter.wake_at(Some(Instant::now() + patience));
            waiter.wait();
        }
        // A guard is never killed: it has seen the channel close, and may still be cleaning up.
        let mut options = if patience.is_zero() { WaitOptions::NOHANG } else { WaitOptions::empty() };
        if self.launcher.is_some() {
            signals::send_to_group(self.process, libc::SIGKILL);
            options = WaitOptions::empty();
        }
        let status = waitpid(Some(self.process), options).ok().flatten();
        self.listen();
        self.stderr = None;
        status.map(|(_, status)| status)
    }

    /// Closes a contact whose channel has failed, and says what that means for the job.
    pub fn lose(&mut self, loss: Loss, host: &Host, plan: &Plan) -> Failure {
        let was_open = self.is_open();
        let status = self.close(Duration::from_secs(matches!(loss, Loss::Closed).into()));
        let (name, login, seconds) = (&host.name, host.login(), plan.patience.as_secs());
        let launcher = self.launcher.as_deref().unwrap_or("it");
        let code = status.and_then(WaitStatus::exit_status);
        let signal = status.and_then(WaitStatus::terminating_signal);
        let signal = signal.or(code.filter(|code| (129..160).contains(code)).map(|code| code - 128));
        let (cause, remedy) = match loss {
            Loss::Refused(cause) => (cause, String::new()),
            Loss::Silent if was_open => (
                format!("it has been silent for {seconds} s"),
                "The host or the network to it is down. SHRIMPI_HOST_TIMEOUT sets how long to wait".into(),
            ),
            Loss::Silent => (
                format!("{launcher} gave no answer in {} s", 2 * seconds),
                format!(
                    "Check that `{launcher} {login} true` returns. SHRIMPI_HOST_TIMEOUT sets how long to wait"
                ),
            ),
            Loss::Closed => match (signal, code) {
                (Some(signal), _) => {
                    (format!("its agent was killed by {}", signals::describe(signal)), String::new())
                }
                _ if was_open => ("its agent or the connection to it ended".into(), String::new()),
                _ if self.launcher.is_none() => ("its agent failed".into(), String::new()),
                (_, Some(126 | 127)) => (
                    "shrimpi cannot be run there".into(),
                    format!(
                        "Install it on every host as {}",
                        std::env::current_exe().unwrap_or_default().display()
                    ),
                ),
                _ if matches!(plan.launcher, Launcher::Slurm(_)) => {
                    (format!("{launcher} failed"), String::new())
                }
                _ => (
                    format!("{launcher} failed"),
                    format!("Check that `{launcher} {login} true` works without a prompt"),
                ),
            },
        };
        let opening =
            if was_open { format!("lost host {name}") } else { format!("cannot start on host {name}") };
        let complaint = String::from_utf8_lossy(&self.complaint);
        let details =
            complaint.lines().chain([remedy.as_str()]).map(str::trim).filter(|line| !line.is_empty());
        Failure::new(1, details.fold(format!("{opening}: {cause}"), |text, line| text + "\n  " + line))
    }
}

/// Runs ssh, or what stands in for it. Returns it, the socket on its standard input and output, and
/// its standard error.
fn log_in(plan: &Plan, host: &Host) -> io::Result<(Pid, OwnedFd, Option<OwnedFd>)> {
    let executable = std::env::current_exe()?;
    let seconds = plan.patience.as_secs().to_string();
    let mut shell_line = OsString::from("exec ");
    shell_line.extend([quote(executable.as_os_str()), format!(" {} {seconds}", agent::FLAG).into()]);

    let mut command = Command::new(plan.launcher.program());
    match plan.launcher {
        // No terminal, which would mangle frames; and no prompt, since all hosts start at once.
        Launcher::Ssh(_) => command
            .args(["-x", "-T", "-o", "BatchMode=yes", "-o", &format!("ConnectTimeout={seconds}")])
            .arg(host.login())
            .arg(shell_line),
        Launcher::Slurm(_) => command
            .args(["--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--overlap", "--whole"])
            .args(["--mpi=none", "--cpu-bind=none", "--unbuffered", "--quiet"])
            .arg(format!("--nodelist={}", host.name))
            .env_remove("SLURM_LABELIO")
            .arg(executable)
            .args([agent::FLAG, &seconds]),
        Launcher::Other(_) => command.arg(host.login()).arg(shell_line),
    };
    let (ours, theirs) = UnixStream::pair()?;
    let theirs = OwnedFd::from(theirs);
    // In a group of its own it outlives a Ctrl-C, and so can pass that on.
    command.stdin(theirs.try_clone()?).stdout(theirs).stderr(Stdio::piped()).process_group(0);
    let hub = getpid();
    // SAFETY: the closure makes system calls only.
    let mut child = unsafe { command.pre_exec(move || signals::follow_parent(hub, Signal::KILL)) }.spawn()?;
    let stderr = child.stderr.take().map(OwnedFd::from);
    stderr.iter().try_for_each(|fd| rustix::io::ioctl_fionbio(fd, true))?;
    Ok((Pid::from_child(&child), ours.into(), stderr))
}

/// `word` as one word for any shell.
fn quote(word: &OsStr) -> OsString {
    let pieces: Vec<&[u8]> = word.as_bytes().split(|&byte| byte == b'\'').collect();
    OsString::from_vec([&b"'"[..], &pieces.join(&b"'\\''"[..]), b"'"].concat())
}
