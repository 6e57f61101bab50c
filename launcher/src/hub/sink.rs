//! Writes to mpiexec's standard streams without blocking, so that a stalled reader does not stop
//! heartbeats and signals. The streams are shared with other processes and cannot be made
//! non-blocking; instead each write follows a `poll`, and is no larger than what that promises.

use std::collections::VecDeque;
use std::io;
use std::os::fd::BorrowedFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::FileType;
use rustix::io::Errno;

use crate::link::{Stream, Waiter};
use crate::meeting::CHUNK;

/// Where output ends up.
#[derive(Default)]
pub struct Sink {
    /// One queue for both streams, since they often lead to the same place.
    queue: VecDeque<(Stream, Vec<u8>)>,
    /// The number of bytes in it.
    pub backlog: usize,
    /// For each stream, the most to write at once; 0 once it has failed.
    step: [usize; 2],
    /// The standard output and error, if they are kept and not written.
    pub captured: Option<[Vec<u8>; 2]>,
}

fn descriptor(stream: Stream) -> BorrowedFd<'static> {
    match stream {
        Stream::Out => rustix::stdio::stdout(),
        Stream::Err => rustix::stdio::stderr(),
    }
}

impl Sink {
    pub fn live() -> Self {
        let step = [Stream::Out, Stream::Err].map(|stream| match rustix::fs::fstat(descriptor(stream)) {
            Ok(stat) if FileType::from_raw_mode(stat.st_mode) == FileType::RegularFile => usize::MAX,
            _ => libc::PIPE_BUF,
        });
        Self { step, ..Self::default() }
    }

    pub fn captured() -> Self {
        Self { captured: Some(Default::default()), ..Self::default() }
    }

    pub fn is_live(&self) -> bool {
        self.captured.is_none()
    }

    pub fn push(&mut self, stream: Stream, bytes: &[u8]) {
        if let Some(captured) = &mut self.captured {
            return captured[stream as usize].extend_from_slice(bytes);
        }
        self.backlog += bytes.len();
        for piece in bytes.chunks(CHUNK) {
            match self.queue.back_mut() {
                Some((last, queued)) if *last == stream && queued.len() < CHUNK => {
                    queued.extend_from_slice(piece)
                }
                _ => self.queue.push_back((stream, piece.to_vec())),
            }
        }
    }

    pub fn watch(&self, waiter: &mut Waiter<'_>) {
        self.queue.front().into_iter().for_each(|&(stream, _)| waiter.writable(descriptor(stream)));
    }

    /// Writes what fits. After an error, that stream's output is dropped.
    pub fn flush(&mut self) -> io::Result<()> {
        while let Some((stream, bytes)) = self.queue.front_mut() {
            let (fd, step) = (descriptor(*stream), &mut self.step[*stream as usize]);
            let written = match *step {
                0 => Ok(bytes.len()),
                _ if poll(&mut [PollFd::new(&fd, PollFlags::OUT)], Some(&Timespec::default())) != Ok(1) => {
                    break;
                }
                step => rustix::io::write(fd, &bytes[..bytes.len().min(step)]),
            };
            match written {
                Ok(count) => self.backlog -= bytes.drain(..count).len(),
                Err(Errno::AGAIN | Errno::INTR) => break,
                Err(error) => {
                    *step = 0;
                    return Err(error.into());
                }
            }
            if bytes.is_empty() {
                self.queue.pop_front();
            }
        }
        Ok(())
    }
}
