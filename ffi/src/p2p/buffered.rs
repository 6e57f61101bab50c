//! Buffers for buffered sends.
//!
//! An attached buffer is an allowance: its size limits what may be in flight, while the copies
//! themselves are on the heap. So it never fragments, and `MPI_BUFFER_AUTOMATIC` is just no limit.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use shrimpi_core::{Comm, Request, Runtime, SendMode, Status};

use super::{Outgoing, post};
use crate::buffer::Staging;
use crate::environment::running;
use crate::errors::handler::Origin;
use crate::lock::lock;
use crate::prelude::*;
use crate::request::started_at;

/// What a message costs beyond its bytes: the lowest `MPI_BSEND_OVERHEAD` that a program may have
/// been compiled with, which is Intel MPI's.
const OVERHEAD: usize = 88;
/// How long a send waits for room. A message may have arrived while word of that is still on its way.
const GRACE: Duration = Duration::from_secs(1);

/// The place for a buffer, of the process or of a communicator. Clones are the same place.
#[derive(Clone, Default)]
pub struct Attachment(Arc<Mutex<State>>);

static OF_PROCESS: LazyLock<Attachment> = LazyLock::new(Attachment::default);

#[derive(Default)]
struct State {
    attached: Option<Attached>,
    used: usize,
    /// The serial numbers of the messages in flight.
    in_flight: BTreeSet<u64>,
    next_serial: u64,
    /// Each flush in progress, with the first serial number that it does not wait for.
    flushes: VecDeque<(u64, Request)>,
}

#[derive(Clone, Copy)]
struct Attached {
    address: usize,
    /// `None` for `MPI_BUFFER_AUTOMATIC`.
    size: Option<usize>,
}

impl Attachment {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }

    /// Sends a copy, through this buffer if it is attached and otherwise through the process's.
    pub(super) fn send(&self, outgoing: &Outgoing, comm: &Comm) -> Result<()> {
        outgoing.check(comm)?;
        if outgoing.to.is_none() {
            return Ok(());
        }
        let place = if self.state().attached.is_some() { self.clone() } else { OF_PROCESS.clone() };
        let (runtime, len) = (comm.runtime().clone(), outgoing.buffer.len());
        let serial = place.reserve(&runtime, len)?;
        // SAFETY: the task below keeps the staging until the send is complete.
        let (staging, buffer) = unsafe { Staging::new(len) };
        buffer.copy_from(&outgoing.buffer)?;
        let send = Outgoing { buffer, ..*outgoing }.start(comm, SendMode::Standard)?;
        let task = comm.runtime().spawn(async move {
            let status = runtime.completion(send).await;
            drop(staging);
            let mut state = place.state();
            state.used -= len + OVERHEAD;
            state.in_flight.remove(&serial);
            state.complete_flushes(&runtime);
            status
        });
        comm.runtime().lock().release(task);
        Ok(())
    }

    /// Takes room for a message of `len` bytes, and returns its serial number.
    fn reserve(&self, runtime: &Runtime, len: usize) -> Result<u64> {
        let mut since = None;
        loop {
            let mut state = self.state();
            let Some(attached) = state.attached else {
                return Err(fail!(MPI_ERR_BUFFER, "no buffer is attached; call MPI_Buffer_attach first"));
            };
            let (size, used) = (attached.size.unwrap_or(usize::MAX), state.used);
            if len + OVERHEAD <= size - used {
                let serial = state.next_serial;
                (state.used, state.next_serial) = (used + len + OVERHEAD, serial + 1);
                state.in_flight.insert(serial);
                return Ok(serial);
            }
            if len + OVERHEAD > size || since.get_or_insert_with(Instant::now).elapsed() > GRACE {
                return Err(fail!(
                    MPI_ERR_BUFFER,
                    "{len} bytes and MPI_BSEND_OVERHEAD do not fit the attached buffer, which has {} of {size} bytes free",
                    size - used
                ));
            }
            drop(state);
            runtime.try_once(|_| None::<()>);
        }
    }

    fn attach<A: Abi>(&self, base: *mut c_void, size: i64) -> Result<()> {
        let size = match usize::try_from(size) {
            _ if A::is(base, MPI_BUFFER_AUTOMATIC) => None,
            Ok(1..) if base.is_null() => return Err(fail!(MPI_ERR_BUFFER, "the buffer is null")),
            Ok(size) => Some(size),
            Err(_) => return Err(fail!(MPI_ERR_ARG, "the size {size} is negative")),
        };
        let mut state = self.state();
        if state.attached.is_some() {
            return Err(fail!(MPI_ERR_BUFFER, "a buffer is attached already; detach it first"));
        }
        state.attached = Some(Attached { address: base.expose_provenance(), size });
        Ok(())
    }

    /// With nothing attached, the address is null and the size 0.
    fn detach<C: Count>(&self, base: OutPointer, size: Out<C>) -> Result<()> {
        let attached = self.state().attached;
        base.set(std::ptr::with_exposed_provenance_mut(attached.map_or(0, |attached| attached.address)))?;
        size.set(C::or_undefined(attached.and_then(|attached| attached.size).unwrap_or(0)))?;
        self.flush()?;
        self.state().attached = None;
        Ok(())
    }

    /// A request that completes when the messages now in flight have left.
    fn start_flush(&self, runtime: &Runtime) -> Request {
        let (flush, mut state) = (runtime.lock().add_external(), self.state());
        let limit = state.next_serial;
        state.flushes.push_back((limit, flush));
        state.complete_flushes(runtime);
        flush
    }

    fn flush(&self) -> Result<()> {
        let runtime = running()?;
        Ok(runtime.wait(self.start_flush(runtime)).ok().map(drop)?)
    }
}

impl State {
    fn complete_flushes(&mut self, runtime: &Runtime) {
        let oldest = self.in_flight.first().copied().unwrap_or(u64::MAX);
        let over = self.flushes.partition_point(|&(limit, _)| limit <= oldest);
        self.flushes
            .drain(..over)
            .for_each(|(_, flush)| runtime.lock().complete_external(flush, Status::default()));
    }
}

/// Gives the process a buffer.
pub fn MPI_Buffer_attach<A: Abi, C: Count>(buffer: *mut c_void, size: C) -> Result<()> {
    OF_PROCESS.attach::<A>(buffer, size.wide())
}

/// Takes the process's buffer back, once its messages have left.
pub fn MPI_Buffer_detach<C: Count>(buffer: OutPointer, size: Out<C>) -> Result<()> {
    OF_PROCESS.detach(buffer, size)
}

/// Waits for the messages in the process's buffer to leave.
pub fn MPI_Buffer_flush() -> Result<()> {
    OF_PROCESS.flush()
}

/// Starts to wait for the messages in the process's buffer to leave.
pub fn MPI_Buffer_iflush<A: Abi>(request: Out<MPI_Request<A>>) -> Result<()> {
    request.checked()?.set(started_at(Origin::default, OF_PROCESS.start_flush(running()?))?)
}

/// Gives a communicator a buffer of its own.
pub fn MPI_Comm_attach_buffer<A: Abi, C: Count>(
    comm: MPI_Comm<A>,
    buffer: *mut c_void,
    size: C,
) -> Result<()> {
    comm.get()?.attachment.attach::<A>(buffer, size.wide())
}

/// Takes a communicator's buffer back, once its messages have left.
pub fn MPI_Comm_detach_buffer<A: Abi, C: Count>(
    comm: MPI_Comm<A>,
    buffer: OutPointer,
    size: Out<C>,
) -> Result<()> {
    comm.get()?.attachment.detach(buffer, size)
}

/// Waits for the messages in a communicator's buffer to leave.
pub fn MPI_Comm_flush_buffer<A: Abi>(comm: MPI_Comm<A>) -> Result<()> {
    comm.get()?.attachment.flush()
}

/// Starts to wait for the messages in a communicator's buffer to leave.
pub fn MPI_Comm_iflush_buffer<A: Abi>(comm: MPI_Comm<A>, request: Out<MPI_Request<A>>) -> Result<()> {
    post(comm, request, |comm| Ok(comm.attachment.start_flush(comm.core.runtime())))
}
