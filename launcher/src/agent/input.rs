//! Writes mpiexec's input to those ranks of this host that get it.

use std::os::fd::{AsFd, OwnedFd};

use rustix::io::Errno;
use serde_bytes::ByteBuf;

use crate::link::{Up, Waiter};

#[derive(Default)]
pub struct Input {
    /// The open pipes, each with how much of the piece it has taken.
    pub pipes: Vec<(OwnedFd, usize)>,
    /// The last piece, until all have taken it.
    piece: Option<ByteBuf>,
}

impl Input {
    /// No bytes mean the end.
    pub fn take(&mut self, bytes: ByteBuf) {
        self.piece = Some(bytes);
        self.pipes.iter_mut().for_each(|(_, taken)| *taken = 0);
    }

    pub fn watch<'a>(&'a self, waiter: &mut Waiter<'a>) {
        let length = self.piece.as_ref().map_or(0, |bytes| bytes.len());
        self.pipes.iter().filter(|it| it.1 < length).for_each(|(pipe, _)| waiter.writable(pipe.as_fd()));
    }

    /// Writes what fits, once every rank has started. Returns the answer to the piece, when it is due.
    pub fn feed(&mut self, host: usize) -> Option<Up> {
        let bytes = self.piece.as_ref()?;
        self.pipes.retain_mut(|(pipe, taken)| match rustix::io::write(&*pipe, &bytes[*taken..]) {
            Ok(count) => {
                *taken += count;
                !bytes.is_empty()
            }
            Err(errno) => matches!(errno, Errno::AGAIN | Errno::INTR),
        });
        let (fed, is_end) = (Up::Fed { host, wants_more: !self.pipes.is_empty() }, bytes.is_empty());
        let is_taken = self.pipes.iter().all(|(_, taken)| *taken == bytes.len());
        self.piece.take_if(|_| is_taken).filter(|_| !is_end).map(|_| fed)
    }
}
