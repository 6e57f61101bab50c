//! A parent's contact with one agent: starts it, and explains its loss.

use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, WaitId, WaitIdOptions, WaitOptions, WaitStatus, waitid, waitpid};

use super::brief::Brief;
use super::shell::{self, Launcher, Origin};
use crate::link::{Channel, Down, Loss, Up, Waiter};
use crate::{Failure, agent, signals};

/// How much of the end of ssh's standard error is kept for a message.
const MAX_COMPLAINT: usize = 1000;

/// The way to one agent.
pub struct Contact {
    /// `None` once the agent is gone.
    pub channel: Option<Channel>,
    brief: Brief,
    /// Whether the agent has said that it is done.
    done: bool,
    /// Bytes that were taken from the agent, and that it has not been told of.
    pub taken: usize,
    /// ssh, or this host's guard.
    process: Pid,
    /// How it ended. Its id may then be another process's.
    status: Option<WaitStatus>,
    /// The name of ssh or of what stands in for it; `None` for this host.
    launcher: Option<String>,
    stderr: Option<OwnedFd>,
    complaint: Vec<u8>,
}

impl Contact {
    /// Begins to start the agent of `brief`, without waiting for it: by a remote shell that `origin` runs,
    /// or else on this host.
    pub fn open(brief: Brief, origin: Option<Origin>) -> Result<Self, Failure> {
        let (name, job) = (brief.name(), brief.job.clone());
        let launcher = origin.map(|_| job.shell.program().to_string_lossy().into_owned());
        let started = match origin {
            None => agent::fork_local().map(|(process, socket)| (process, socket, None)),
            Some(origin) => {
                let mut command = job.shell.command(&name, &login(&brief), origin);
                if origin == Origin::Agent {
                    shell::imitate_hub(&mut command, &job.variables, job.folder.as_deref());
                }
                shell::spawn(command)
            }
        };
        let opened = started.and_then(|(process, socket, stderr)| {
            let patience = origin.map(|_| job.shell.patience);
            let channel = Some(Channel::to_agent(socket.try_clone()?, socket, patience)?);
            let (launcher, complaint) = (launcher.clone(), Vec::new());
            Ok(Self {
                channel,
                brief,
                done: false,
                taken: 0,
                process,
                status: None,
                launcher,
                stderr,
                complaint,
            })
        });
        opened.map_err(|error| {
            let what = launcher.map_or("start an agent on".into(), |name| format!("run {name} to reach"));
            Failure::new(1, format!("cannot {what} {name}: {error}"))
        })
    }

    /// Returns the messages that have come, if the channel `is_ready`, or what its loss means for the job.
    /// An agent is briefed as soon as it has greeted.
    pub fn receive(&mut self, is_ready: bool) -> Result<Vec<Up>, Failure> {
        let Some(channel) = self.channel.as_mut().filter(|channel| is_ready || channel.is_overdue()) else {
            return Ok(Vec::new());
        };
        let was_open = channel.is_open();
        let messages: Vec<Up> = match channel.receive() {
            Ok(messages) => messages,
            Err(_) if self.done => {
                self.close(Duration::from_secs(1));
                return Ok(Vec::new());
            }
            Err(loss) => return Err(self.lose(loss)),
        };
        if channel.is_open() && !was_open {
            channel.send(&Down::Brief { brief: self.brief.clone() });
        }
        self.done |= messages.contains(&Up::Done);
        self.taken += messages.iter().map(Up::weight).sum::<usize>();
        Ok(messages)
    }

    /// An agent waits for all its children at once, and so tells each contact.
    pub fn reaped(&mut self, pid: Pid, status: WaitStatus) {
        if pid == self.process && self.status.is_none() {
            self.status = Some(status);
        }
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
        self.status = self.status.or_else(|| self.reap(patience));
        self.listen();
        self.stderr = None;
        self.status
    }

    fn reap(&self, patience: Duration) -> Option<WaitStatus> {
        // It stays unreaped, so that its group is still its own. Linux before 5.3 has no descriptor to wait on.
        let (began, look) =
            (Instant::now(), WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT);
        let runs = || matches!(waitid(WaitId::Pid(self.process), look), Ok(None));
        while self.launcher.is_some() && began.elapsed() < patience && runs() {
            std::thread::sleep(began.elapsed() / 8 + Duration::from_micros(50));
        }
        // A guard is never killed: it has seen the channel close, and may still be cleaning up.
        let mut options = if patience.is_zero() { WaitOptions::NOHANG } else { WaitOptions::empty() };
        if self.launcher.is_some() {
            signals::send_to_group(self.process, libc::SIGKILL);
            options = WaitOptions::empty();
        }
        waitpid(Some(self.process), options).ok().flatten().map(|(_, status)| status)
    }

    /// Closes a contact whose channel has failed, and says what that means for the job.
    fn lose(&mut self, loss: Loss) -> Failure {
        let was_open = self.is_open();
        let status = self.close(Duration::from_secs(matches!(loss, Loss::Closed).into()));
        let shell = &self.brief.job.shell;
        let (name, login, seconds) = (self.brief.name(), login(&self.brief), shell.patience.as_secs());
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
                    format!("Install it on every host as {}", shell.executable.display()),
                ),
                _ if matches!(shell.launcher, Launcher::Slurm(_)) => {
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

/// `user@host`, or `host`.
fn login(brief: &Brief) -> String {
    brief.user.as_ref().map_or_else(|| brief.name(), |user| format!("{user}@{}", brief.name()))
}
