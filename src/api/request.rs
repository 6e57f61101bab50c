//! Non-blocking operations that own their buffers.

use std::mem::{self, ManuallyDrop};
use std::sync::Arc;

use shrimpi_core::{Call, Engine, Result, error};

use crate::{Buffer, BufferMut, Comm, Scope, Source, Status, Tag};

type Start<B> = dyn for<'a> FnMut(&Scope<'a>, &'a mut B) -> Result<()> + Send;

/// Operations together with the buffers `B` that they use. It borrows nothing, so it can live in a
/// struct, and it can be started again and again.
///
/// ```
/// # let world = shrimpi::init()?;
/// let mut incoming = world.irecv(vec![0; 3], 0, 7)?;
/// for round in 0..2 {
///     world.send(&[round; 3], 0, 7)?;
///     assert_eq!(incoming.buffer()?, &[round; 3]); // waits
///     incoming.start()?;
/// }
/// # Ok::<(), shrimpi::Error>(())
/// ```
///
/// Dropping it never waits. Its receives are cancelled; its sends and collectives go on, and the
/// buffers are freed when they are complete.
pub struct Request<B: Send + 'static> {
    /// Not truly `'static`: what it has started borrows from `buffers`.
    scope: Scope<'static>,
    /// One `B`, until `into_buffer` or `drop` takes it. Unlike a box, a vector makes no claim to be the
    /// only way to its contents.
    buffers: Vec<B>,
    start: Box<Start<B>>,
    is_active: bool,
}

// The buffers do not move with it.
impl<B: Send + 'static> Unpin for Request<B> {}

impl Comm {
    /// Starts to send `data`, which the request owns (`MPI_Isend`).
    pub fn isend<B: Buffer + Send + 'static>(
        &self,
        data: B,
        to: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<Request<B>> {
        let to = to.into();
        self.request(data, move |scope, data| scope.send(data, to, tag).map(drop)).started()
    }

    /// Starts to receive into `data`, which the request owns (`MPI_Irecv`).
    pub fn irecv<B: BufferMut + Send + 'static>(
        &self,
        data: B,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Request<B>> {
        let (from, tag) = (from.into(), tag.into());
        self.request(data, move |scope, data| scope.recv(data, from, tag).map(drop)).started()
    }

    /// A request for whatever `start` starts on `buffers`: several sends and receives, or a
    /// collective. Nothing happens until [`Request::start`].
    ///
    /// ```
    /// # let world = shrimpi::init()?;
    /// use shrimpi::op::Max;
    ///
    /// let mut largest = world.request((0.5, 0.0), |scope, (own, all)| {
    ///     scope.allreduce(own, all, Max)?;
    ///     Ok(())
    /// });
    /// largest.start()?;
    /// assert_eq!(largest.buffer()?.1, 0.5);
    /// # Ok::<(), shrimpi::Error>(())
    /// ```
    pub fn request<B: Send + 'static>(
        &self,
        buffers: B,
        start: impl for<'a> FnMut(&Scope<'a>, &'a mut B) -> Result<()> + Send + 'static,
    ) -> Request<B> {
        Request { scope: Scope::new(self), buffers: vec![buffers], start: Box::new(start), is_active: false }
    }
}

impl<B: Send + 'static> Request<B> {
    fn started(mut self) -> Result<Self> {
        self.start().map(|()| self)
    }

    /// Starts it again, with the buffers as they are now. If it is still active, it waits first.
    pub fn start(&mut self) -> Result<()> {
        self.wait()?;
        self.is_active = true;
        // SAFETY: nothing uses the buffers now. `start` must work for any lifetime, so it cannot keep
        // this reference except in the scope, and they are not touched again until that has waited.
        let buffers = unsafe { &mut *self.buffers.as_mut_ptr() };
        (self.start)(&self.scope, buffers).inspect_err(|_| self.cancel())
    }

    /// Whether it has been started, and not yet seen to be complete.
    pub fn is_active(&self) -> bool {
        self.is_active
    }

    /// Waits for it to complete. With several receives, the status is that of the first. If it is
    /// not active, the status is empty.
    pub fn wait(&mut self) -> Result<Status> {
        if !mem::take(&mut self.is_active) {
            return Ok(Status::EMPTY);
        }
        self.scope.wait_all()
    }

    /// Moves messages on, and gives its status if it is complete.
    pub fn test(&mut self) -> Result<Option<Status>> {
        self.scope.test_all().then(|| self.wait()).transpose()
    }

    /// Asks that its sends and receives be cancelled. Its status tells whether that was in time.
    pub fn cancel(&mut self) {
        self.scope.cancel();
    }

    /// The buffers, once it is complete: this waits.
    pub fn buffer(&mut self) -> Result<&mut B> {
        self.wait()?;
        Ok(&mut self.buffers[0])
    }

    /// Gives the buffers back, once it is complete: this waits.
    pub fn into_buffer(mut self) -> Result<B> {
        self.wait()?;
        Ok(self.buffers.remove(0))
    }
}

impl<B: Send + 'static> Drop for Request<B> {
    fn drop(&mut self) {
        let (started, runtime) = (self.scope.started.take(), self.scope.comm.core.runtime());
        if started.is_empty() {
            return;
        }
        for receive in started.iter().filter(|started| started.item.is_some()) {
            runtime.lock().cancel(receive.request);
        }
        // Leaked if the task never ends.
        let (mut held, keeper) =
            (ManuallyDrop::new((started, mem::take(&mut self.buffers))), runtime.clone());
        runtime.detach(true, async move {
            for started in &mut held.0 {
                drop(keeper.completion(started.request).await);
            }
            drop(ManuallyDrop::into_inner(held));
        });
    }
}

/// Waits until one of the active `requests` is complete, and gives its index and status; `None` if
/// none is active (`MPI_Waitany`). If that one has failed, the result is its error.
pub fn wait_any<B: Send + 'static>(requests: &mut [Request<B>]) -> Result<Option<(usize, Status)>> {
    let Some(first) = requests.first() else { return Ok(None) };
    let (comm, runtime) = (&first.scope.comm, first.scope.comm.core.runtime());
    let is_ours = |request: &Request<B>| Arc::ptr_eq(request.scope.comm.core.runtime(), runtime);
    let is_complete = |engine: &Engine, index: usize| {
        let request = &requests[index];
        request.is_active && is_ours(request) && request.scope.is_done(engine)
    };
    let find = |engine: &mut Engine| (0..requests.len()).find(|&index| is_complete(engine, index));
    let found = match runtime.find_among_many(requests.len(), is_complete) {
        None if !requests.iter().any(|request| request.is_active) => None,
        None if !requests.iter().all(is_ours) => {
            return Err(error!(Request, "the requests belong to different ranks"));
        }
        None => comm.guard(&Call("MPI_Waitany"), |_| runtime.among(requests.len(), true, find)),
        found => found,
    };
    let Some(index) = found else { return Ok(None) };
    Ok(Some((index, requests[index].wait()?)))
}
