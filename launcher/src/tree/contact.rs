//! A parent's contact with one agent: starts it, and explains its loss.

use std::io::Read;
use std::os::fd::AsFd;
use std::process::ChildStderr;
use std::time::{Duration, Instant};

use rustix::process::{Pid, WaitId, WaitIdOptions, WaitOptions, WaitStatus, waitid, waitpid};

use super::brief::{Brief, login};
use super::shell::{self, Launcher, Origin};
use crate::link::{Channel, Down, Loss, Ready, Up, WINDOW, Waiter};
use crate::{Failure, signals};

/// How much of the end of ssh's standard error is kept for a message.
const MAX_COMPLAINT: usize = 1000;

/// The way to one agent.
pub struct Contact {
    /// `None` once the agent is gone.
    pub channel: Option<Channel>,
    brief: Brief,
    origin: Origin,
    /// Whether the agent has said that it is done.
    done: bool,
    /// Bytes that were taken from the agent, and that it has not been told of.
    taken: usize,
    /// ssh, or this host's guard.
    process: Pid,
    /// How it ended. Its id may then be another process's.
    status: Option<WaitStatus>,
    stderr: Option<ChildStderr>,
    complaint: Vec<u8>,
}

impl Contact {
    /// Begins to start the agent of `brief`, without waiting for it.
    pub fn open(brief: Brief, origin: Origin) -> Result<Self, Failure> {
        let (name, shell) = (brief.name(), &brief.job.shell);
        let failed = |error| match origin {
            Origin::Fork => failure!(1, "cannot start an agent on {name}: {error}"),
            _ => failure!(1, "cannot run {} to reach {name}: {error}", shell.program.display()),
        };
        let (process, socket, stderr) = shell::spawn(&brief, origin).map_err(failed)?;
        let patience = (origin != Origin::Fork).then_some(shell.patience);
        let channel = socket.try_clone().and_then(|input| Channel::to_agent(input, socket, patience));
        let (channel, complaint) = (Some(channel.map_err(failed)?), Vec::new());
        Ok(Self { channel, brief, origin, done: false, taken: 0, process, status: None, stderr, complaint })
    }

    /// Returns the messages that have come, or one that says what the agent's loss means for the job.
    /// An agent is briefed as soon as it has greeted.
    pub fn receive(&mut self, ready: &Ready) -> Vec<Up> {
        if self.stderr.as_ref().is_some_and(|fd| ready.has(fd)) {
            self.listen();
        }
        let was_open = self.is_open();
        let messages = match self.channel.as_mut().map(|channel| channel.receive(ready)) {
            Some(Ok(messages)) => messages,
            Some(Err(loss)) if !self.done => return vec![self.lose(loss, was_open)],
            _ => {
                self.close(Duration::from_secs(1));
                Vec::new()
            }
        };
        if !was_open && self.is_open() {
            self.send(&Down::Brief { brief: self.brief.clone() });
        }
        self.done |= messages.contains(&Up::Done);
        self.taken += messages.iter().map(Up::weight).sum::<usize>();
        messages
    }

    /// Writes what was sent. If there `is_room`, the agent may send more output.
    pub fn flush(&mut self, is_room: bool) {
        if self.taken >= WINDOW / 4 && is_room {
            let bytes = std::mem::take(&mut self.taken);
            self.send(&Down::Taken { bytes });
        }
        self.channel.iter_mut().for_each(|channel| channel.flush(&Down::Beat));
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

    pub fn watch<'a>(&'a self, waiter: &mut Waiter<'a>) {
        self.channel.iter().for_each(|channel| channel.watch(waiter));
        self.stderr.iter().for_each(|fd| waiter.readable(fd.as_fd()));
    }

    /// Reads ssh's standard error, which is shown only if the host is lost.
    fn listen(&mut self) {
        // It does not block, and what was read before that error is kept.
        let has_ended =
            |pipe: &mut ChildStderr| matches!(pipe.take(1 << 17).read_to_end(&mut self.complaint), Ok(0));
        self.stderr.take_if(has_ended);
        self.complaint.drain(..self.complaint.len().saturating_sub(MAX_COMPLAINT));
    }

    /// Ends the contact, giving its process up to `patience` to exit by itself.
    pub fn close(&mut self, patience: Duration) {
        if self.channel.take().is_some() {
            self.status = self.status.or_else(|| self.reap(patience));
            self.listen();
            self.stderr = None;
        }
    }

    fn reap(&self, patience: Duration) -> Option<WaitStatus> {
        // A guard is never killed: it has seen the channel close, and may still be cleaning up.
        if self.origin != Origin::Fork {
            // It stays unreaped, so that its group is still its own. Linux before 5.3 has no descriptor to wait on.
            let look = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
            let began = Instant::now();
            while began.elapsed() < patience && matches!(waitid(WaitId::Pid(self.process), look), Ok(None)) {
                std::thread::sleep(began.elapsed() / 8 + Duration::from_micros(50));
            }
            signals::send_to_group(self.process, libc::SIGKILL);
        }
        let is_left = self.origin == Origin::Fork && patience.is_zero();
        let options = if is_left { WaitOptions::NOHANG } else { WaitOptions::empty() };
        waitpid(Some(self.process), options).ok().flatten().map(|(_, status)| status)
    }

    /// Closes a contact whose channel has failed, and says what that means for the job.
    fn lose(&mut self, loss: Loss, was_open: bool) -> Up {
        let has_greeted = self.is_open();
        self.close(Duration::from_secs(matches!(loss, Loss::Closed).into()));
        let (cause, remedy) = self.explain(loss, has_greeted);
        let opening = if has_greeted { "lost host" } else { "cannot start on host" };
        let details = format!("{}\n{remedy}", String::from_utf8_lossy(&self.complaint));
        let details = details.lines().map(str::trim).filter(|line| !line.is_empty());
        let message = format!("{opening} {}: {cause}", self.brief.name());
        let message = details.fold(message, |text, line| text + "\n  " + line);
        if self.origin == Origin::Agent && !was_open {
            return Up::Unreachable { hosts: self.brief.hosts.clone(), cause: message };
        }
        Up::Failed(Failure { status: 1, message })
    }

    /// The cause of `loss`, and what to try.
    fn explain(&self, loss: Loss, has_greeted: bool) -> (String, String) {
        const SETTING: &str = "SHRIMPI_HOST_TIMEOUT sets how long to wait";
        let shell = &self.brief.job.shell;
        let (launcher, seconds) = (shell.program.display(), shell.patience.as_secs());
        let check =
            format!("Check that `{launcher} {} true`", login(self.brief.user.as_deref(), &self.brief.name()));
        let code = self.status.map(signals::shell_status);
        let signal = self.status.and_then(WaitStatus::terminating_signal);
        let signal = signal.or(code.filter(|code| (129..160).contains(code)).map(|code| code - 128));
        let no_remedy = String::new();
        match (loss, signal) {
            (Loss::Refused(cause), _) => (cause, no_remedy),
            (Loss::Silent, _) if has_greeted => (
                format!("it has been silent for {seconds} s"),
                format!("The host or the network to it is down. {SETTING}"),
            ),
            (Loss::Silent, _) => (
                format!("{launcher} gave no answer in {} s", 2 * seconds),
                format!("{check} returns. {SETTING}"),
            ),
            (_, Some(signal)) => {
                (format!("its agent was killed by {}", signals::describe(signal)), no_remedy)
            }
            _ if has_greeted => ("its agent or the connection to it ended".into(), no_remedy),
            _ if self.origin == Origin::Fork => ("its agent failed".into(), no_remedy),
            _ if matches!(code, Some(126 | 127)) => (
                "shrimpi cannot be run there".into(),
                format!("Install it on every host as {}", shell.executable.display()),
            ),
            _ if shell.launcher == Launcher::Slurm => (format!("{launcher} failed"), no_remedy),
            _ => (format!("{launcher} failed"), format!("{check} works without a prompt")),
        }
    }
}
