//! The socket between a rank and its agent, and what they say there.

#![allow(missing_docs, reason = "a variant's comment covers its fields")]

use std::os::fd::OwnedFd;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::card::Card;
use super::layout::Layout;
use super::tally::Tally;
use crate::codec::{Frames, Outbox};

/// From a rank to its agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// The rank waits for [`Reply::Met`]. Only rank 0 has `terms`.
    Attend { card: Card, terms: Vec<u8> },
    /// The rank's addresses, for whoever asks.
    Publish { addresses: Vec<u8> },
    /// The rank wants [`Reply::Found`] for `peer`.
    Ask { peer: usize },
}

/// From an agent to a rank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    /// Every rank has arrived. `None` if the meeting is called off.
    Met(Option<Met>),
    /// What `peer` has published, and the name of its host.
    Found { peer: usize, host_name: String, addresses: Vec<u8> },
}

/// What a rank learns of the job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Met {
    /// Of every rank.
    pub tally: Tally,
    /// Where the ranks are.
    pub layout: Layout,
    /// The [`shared_file`](super::shared_file) of its own host.
    pub shm: Option<(u64, u64)>,
}

/// Either end. Only [`wait`](Self::wait) blocks.
pub struct Desk {
    /// Readable when there is something to receive.
    pub socket: OwnedFd,
    frames: Frames,
    outbox: Outbox,
}

impl Desk {
    /// Takes one end of a pair of stream sockets.
    pub fn new(socket: OwnedFd) -> Self {
        Self { socket, frames: Frames::default(), outbox: Outbox::default() }
    }

    /// Sends `message`, or keeps what does not fit for the next call of any method.
    pub fn send(&mut self, message: &impl Serialize) {
        self.outbox.push(message);
        self.flush();
    }

    /// Returns all the messages that have arrived, or why no more will.
    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<Vec<T>, String> {
        self.flush();
        let (mut messages, mut bytes) = (Vec::new(), [0; 4096]);
        loop {
            match recv(&self.socket, &mut bytes, RecvFlags::DONTWAIT) {
                Ok((count @ 1.., _)) => messages.extend(self.frames.feed(&bytes[..count])?),
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => return Ok(messages),
                _ if !messages.is_empty() => return Ok(messages),
                Ok(_) => return Err("it closed the connection".into()),
                Err(error) => return Err(error.to_string()),
            }
        }
    }

    /// Waits until all that was sent has left and, if `for_reply`, until there is something to receive.
    pub fn wait(&mut self, for_reply: bool) {
        let wait = |socket: &OwnedFd, flags| _ = poll(&mut [PollFd::new(socket, flags)], None);
        while !self.outbox.is_empty() {
            wait(&self.socket, PollFlags::OUT);
            self.flush();
        }
        if for_reply {
            wait(&self.socket, PollFlags::IN);
        }
    }

    fn flush(&mut self) {
        self.outbox.write(|bytes| send(&self.socket, bytes, SendFlags::NOSIGNAL | SendFlags::DONTWAIT));
    }
}
