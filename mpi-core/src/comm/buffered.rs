//! Buffers for buffered sends (MPI 4.1 §3.6).
//!
//! An attached buffer is an allowance: its size limits what may be in flight, while the copies
//! themselves are on the heap. So it never fragments, and `MPI_BUFFER_AUTOMATIC` is just no limit.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Comm;
use crate::pool::Area;
use crate::{Buffer, Request, Result, Runtime, SendMode, Status, ensure, error, lock};

/// What a message costs beyond its bytes: the lowest `MPI_BSEND_OVERHEAD` that a program may have
/// been compiled with, which is Intel MPI's.
const OVERHEAD: usize = 88;
/// How long a send waits for room. A message may have arrived while word of that is still on its way.
const GRACE: Duration = Duration::from_secs(1);

/// The place for a buffer, of a process or of a communicator. Clones are the same place.
#[derive(Clone, Default)]
pub struct SendBuffer(Arc<Mutex<State>>);

/// Its lock is never held together with the engine's.
#[derive(Default)]
struct State {
    /// The buffer's address, and its size unless it has no limit.
    attached: Option<(usize, Option<usize>)>,
    used: usize,
    /// The serial numbers of the messages in flight.
    in_flight: BTreeSet<u64>,
    next_serial: u64,
    /// Each flush in progress, with the first serial number that it does not wait for.
    flushes: VecDeque<(u64, Request)>,
}

impl SendBuffer {
    /// Attaches `size` bytes, or as many as it takes. The address is only remembered.
    pub fn attach(&self, address: usize, size: Option<usize>) -> Result<()> {
        let mut state = lock(&self.0);
        ensure!(state.attached.is_none(), Buffer, "a buffer is attached already; detach it first");
        state.attached = Some((address, size));
        Ok(())
    }

    /// The address and the size that were attached.
    pub fn attached(&self) -> Option<(usize, Option<usize>)> {
        lock(&self.0).attached
    }

    /// Waits for its messages to leave, and detaches the buffer.
    pub fn detach(&self, runtime: &Runtime) {
        drop(runtime.wait(self.flush(runtime)));
        lock(&self.0).attached = None;
    }

    /// A request that completes when the messages now in flight have left.
    pub fn flush(&self, runtime: &Runtime) -> Request {
        let flush = runtime.lock().requests.add_external();
        self.change(runtime, |state| state.flushes.push_back((state.next_serial, flush)));
        flush
    }

    /// Makes a change, and completes the flushes that are over by it.
    fn change(&self, runtime: &Runtime, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.0);
        change(&mut state);
        let oldest = state.in_flight.first().copied().unwrap_or(u64::MAX);
        let over = state.flushes.partition_point(|&(limit, _)| limit <= oldest);
        let over: Vec<_> = state.flushes.drain(..over).collect();
        drop(state);
        over.into_iter().for_each(|(_, flush)| runtime.lock().requests.complete(flush, Status::default()));
    }

    /// Sends a copy of `buffer`.
    pub fn send(&self, comm: &Comm, buffer: &Buffer, to: usize, tag: i32) -> Result<()> {
        comm.address(to, tag)?;
        let (place, runtime, len) = (self.clone(), comm.runtime().clone(), buffer.len());
        let (serial, mut area) = (self.reserve(&runtime, len)?, Area::zeroed(len));
        // SAFETY: the task below keeps the area until the send is complete.
        let copy = unsafe { Buffer::bytes(area.as_mut_ptr(), len) };
        copy.copy_from(buffer)?;
        let send = comm.isend(&copy, to, tag, SendMode::Standard)?;
        comm.runtime().detach(false, async move {
            drop((runtime.completion(send).await, area));
            place.change(&runtime, |state| {
                state.used -= len + OVERHEAD;
                state.in_flight.remove(&serial);
            });
        });
        Ok(())
    }

    /// Takes room for a message of `len` bytes, and returns its serial number.
    fn reserve(&self, runtime: &Runtime, len: usize) -> Result<u64> {
        let mut since = None;
        loop {
            let mut state = lock(&self.0);
            let Some((_, size)) = state.attached else {
                return Err(error!(Buffer, "no buffer is attached; call MPI_Buffer_attach first"));
            };
            let (size, used, serial) = (size.unwrap_or(usize::MAX), state.used, state.next_serial);
            let free = size.saturating_sub(used);
            if len + OVERHEAD <= free {
                (state.used, state.next_serial) = (used + len + OVERHEAD, serial + 1);
                state.in_flight.insert(serial);
                return Ok(serial);
            }
            if len + OVERHEAD > size || since.get_or_insert_with(Instant::now).elapsed() > GRACE {
                return Err(error!(
                    Buffer,
                    "{len} bytes and MPI_BSEND_OVERHEAD do not fit the attached buffer, which has {free} of {size} bytes free"
                ));
            }
            drop(state);
            runtime.try_once(|_| None::<()>);
        }
    }
}
