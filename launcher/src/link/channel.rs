//! Frames over a pair of descriptors, without ever blocking, and with a heartbeat.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::SendFlags;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Greeting;
use crate::meeting::CHUNK;
use crate::meeting::codec::{Frames, Outbox};

const BEAT: Duration = Duration::from_millis(500);
/// A process that has not looked at a channel for this long was stopped, and likely the other end too.
const STOPPED: Duration = Duration::from_secs(2);

/// One end of the channel between an agent and its parent.
pub struct Channel {
    input: OwnedFd,
    output: OwnedFd,
    /// Present until the other end has greeted.
    greeting: Option<Greeting>,
    frames: Frames,
    outbox: Outbox,
    heard: Instant,
    spoke: Instant,
    looked: Instant,
    /// How long the other end may be silent. `None` on one host, where a death closes the channel.
    patience: Option<Duration>,
    /// Whether it may be silent for any time meanwhile.
    pub is_suspended: bool,
}

impl Channel {
    /// The parent's end, which waits for the agent's greeting.
    pub fn to_agent(input: OwnedFd, output: OwnedFd, patience: Option<Duration>) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&input, true)?;
        rustix::io::ioctl_fionbio(&output, true)?;
        let (greeting, [heard, spoke, looked]) = (Some(Greeting::default()), [Instant::now(); 3]);
        let (frames, outbox, is_suspended) = Default::default();
        Ok(Self { input, output, greeting, frames, outbox, heard, spoke, looked, patience, is_suspended })
    }

    /// An agent's end, which greets.
    pub fn to_hub(input: OwnedFd, output: OwnedFd, patience: Option<Duration>) -> io::Result<Self> {
        File::from(output.try_clone()?).write_all(Greeting::text().as_bytes())?;
        Ok(Self { greeting: None, ..Self::to_agent(input, output, patience)? })
    }

    /// Whether frames can flow.
    pub fn is_open(&self) -> bool {
        self.greeting.is_none()
    }

    /// Queues `message` for the next [`flush`](Self::flush).
    pub fn send(&mut self, message: &impl Serialize) {
        self.outbox.push(message);
    }

    /// Whether all that was sent has been written.
    pub fn is_flushed(&self) -> bool {
        self.outbox.is_empty()
    }

    /// Writes what fits, and `beat` if the channel has been idle. A failure to write is left for
    /// [`receive`](Self::receive) to find, after it has read the other end's last words.
    pub fn flush(&mut self, beat: &impl Serialize) {
        self.look();
        if self.next_beat().is_some_and(|due| due <= Instant::now()) {
            self.send(beat);
        }
        if self.outbox.is_empty() {
            return;
        }
        self.spoke = Instant::now();
        self.outbox.write(|bytes| match rustix::net::send(&self.output, bytes, SendFlags::NOSIGNAL) {
            Err(Errno::NOTSOCK) => rustix::io::write(&self.output, bytes),
            written => written,
        });
    }

    /// Returns the messages that have arrived, or why no more will.
    pub fn receive<T: DeserializeOwned>(&mut self, ready: &Ready) -> Result<Vec<T>, Loss> {
        if !ready.has(&self.input) && !self.is_overdue() {
            return Ok(Vec::new());
        }
        self.look();
        let mut buffer = [std::mem::MaybeUninit::uninit(); CHUNK];
        let mut bytes: &[u8] = match rustix::io::read(&self.input, &mut buffer) {
            Err(Errno::AGAIN | Errno::INTR) if self.is_overdue() => return Err(Loss::Silent),
            Err(Errno::AGAIN | Errno::INTR) => return Ok(Vec::new()),
            Ok(([], _)) | Err(_) => return Err(Loss::Closed),
            Ok((bytes, _)) => bytes,
        };
        if let Some(greeting) = &mut self.greeting {
            let Some(rest) = greeting.feed(bytes).map_err(Loss::Refused)? else {
                return if self.is_overdue() { Err(Loss::Silent) } else { Ok(Vec::new()) };
            };
            (bytes, self.greeting) = (rest, None);
        }
        self.heard = Instant::now();
        self.frames.feed(bytes).map_err(Loss::Refused)
    }

    /// Time spent stopped is no silence.
    fn look(&mut self) {
        let now = Instant::now();
        if now - std::mem::replace(&mut self.looked, now) > STOPPED {
            self.heard = now;
        }
    }

    /// Whether the other end has been silent for too long, unless there is something to read.
    fn is_overdue(&self) -> bool {
        self.deadline().is_some_and(|deadline| deadline <= Instant::now())
    }

    /// Adds what the channel waits for to `waiter`.
    pub fn watch<'a>(&'a self, waiter: &mut Waiter<'a>) {
        waiter.wake_at(self.deadline());
        waiter.wake_at(self.next_beat().or(self.deadline().map(|_| self.looked + BEAT)));
        if !self.outbox.is_empty() {
            waiter.writable(self.output.as_fd());
        }
        waiter.readable(self.input.as_fd());
    }

    /// A login gets twice the patience, so that ssh's own time-out comes first and gives the cause.
    fn deadline(&self) -> Option<Instant> {
        let patience = self.patience.filter(|_| !self.is_suspended)?;
        Some(self.heard + patience * if self.is_open() { 1 } else { 2 })
    }

    fn next_beat(&self) -> Option<Instant> {
        (self.deadline().is_some() && self.is_open() && self.outbox.is_empty()).then(|| self.spoke + BEAT)
    }
}

/// Why a channel is of no more use.
pub enum Loss {
    /// The other end closed it.
    Closed,
    /// The other end said nothing for too long.
    Silent,
    /// The other end said something that makes no sense.
    Refused(String),
}

/// Gathers descriptors and deadlines for one `poll`.
#[derive(Default)]
pub struct Waiter<'a> {
    fds: Vec<PollFd<'a>>,
    deadline: Option<Instant>,
}

impl<'a> Waiter<'a> {
    /// Wakes when `fd` can be read.
    pub fn readable(&mut self, fd: BorrowedFd<'a>) {
        self.fds.push(PollFd::from_borrowed_fd(fd, PollFlags::IN));
    }

    /// Wakes when `fd` can be written.
    pub fn writable(&mut self, fd: BorrowedFd<'a>) {
        self.fds.push(PollFd::from_borrowed_fd(fd, PollFlags::OUT));
    }

    /// Wakes at `deadline` at the latest.
    pub fn wake_at(&mut self, deadline: Option<Instant>) {
        self.deadline = self.deadline.into_iter().chain(deadline).min();
    }

    /// Sleeps, and says which descriptors are ready.
    pub fn wait(mut self) -> Ready {
        let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let timeout = left.and_then(|left| Timespec::try_from(left).ok());
        // An interrupted wait is one in which nothing became ready.
        let _ = rustix::event::poll(&mut self.fds, timeout.as_ref());
        Ready(
            self.fds.iter().filter(|fd| !fd.revents().is_empty()).map(|fd| fd.as_fd().as_raw_fd()).collect(),
        )
    }
}

/// The descriptors that have ended a wait.
pub struct Ready(BTreeSet<RawFd>);

impl Ready {
    pub fn has(&self, fd: impl AsFd) -> bool {
        self.0.contains(&fd.as_fd().as_raw_fd())
    }
}
