//! Non-blocking operations on borrowed buffers.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::time::{Duration, Instant};

use shrimpi_core::{Call, Engine, Error, Request as Raw, Result, SendMode};

use super::address::{Source, Status, Tag};
use super::bools::Mender;
use crate::{Buffer, BufferMut, Comm, Data};

/// How long a panic waits for the operations that it has cancelled, before it ends the job instead.
const GRACE: Duration = Duration::from_millis(500);

/// Starts operations that go on while the program computes. Their buffers stay borrowed for `'a`.
/// It has the sends, receives and collectives of a [`Comm`], and each returns at once.
pub struct Scope<'a> {
    pub(super) comm: Comm,
    pub(super) started: RefCell<Vec<Started>>,
    /// Invariant, so that `'a` cannot be shortened.
    borrows: PhantomData<fn(&'a ()) -> &'a ()>,
}

/// An operation whose status has not been taken, unless its request is `DONE`.
pub(super) struct Started {
    pub request: Raw,
    /// For a receive, the packed bytes of an item.
    pub item: Option<usize>,
    /// It mends when this is dropped, which must wait until the operation has ended.
    _mender: Mender,
}

/// One operation of a [`Scope`]. It may be dropped: the scope waits for it in the end.
pub struct Pending<'s> {
    comm: &'s Comm,
    started: &'s RefCell<Vec<Started>>,
    index: usize,
}

/// An operation of a [`Scope`] that gives its buffer back. It too may be dropped.
pub struct Lent<'s, 'a, B: ?Sized> {
    pending: Pending<'s>,
    buffer: NonNull<B>,
    borrows: PhantomData<&'a mut B>,
}

impl Comm {
    /// Runs `body`, which may start operations on borrowed buffers, and then waits for them all.
    ///
    /// ```
    /// # let world = shrimpi::init()?;
    /// # let (left, right) = (0, 0);
    /// let (edge, mut halo) = ([1.0; 100], [0.0; 100]);
    /// world.scope(|scope| {
    ///     scope.recv(&mut halo, left, 0)?;
    ///     scope.send(&edge, right, 0)?;
    ///     // Compute here, on anything but `halo`.
    ///     Ok(())
    /// })?;
    /// assert_eq!(halo, edge);
    /// # Ok::<(), shrimpi::Error>(())
    /// ```
    ///
    /// If `body` fails or panics, the sends and receives are cancelled first. A panic ends the job if
    /// some operation cannot be brought to an end at once.
    #[inline]
    pub fn scope<'a, T>(&self, body: impl FnOnce(&Scope<'a>) -> Result<T>) -> Result<T> {
        self.try_scope(body)
    }

    /// A [`scope`](Self::scope) whose `body` has an error type of its own.
    #[inline]
    pub fn try_scope<'a, T, E: From<Error>>(
        &self,
        body: impl FnOnce(&Scope<'a>) -> Result<T, E>,
    ) -> Result<T, E> {
        let scope = Scope::new(self);
        let output = body(&scope);
        if output.is_err() {
            scope.cancel();
        }
        let waited = scope.wait_all();
        output.and_then(|output| waited.map(|_| output).map_err(E::from))
    }
}

/// Sees to it that no operation outlives a scope that a panic leaves.
impl Drop for Scope<'_> {
    fn drop(&mut self) {
        if self.started.get_mut().is_empty() {
            return;
        }
        self.cancel();
        let began = Instant::now();
        while !super::init::is_in_simulator(self.comm.core.runtime()) && !self.test_all() {
            if began.elapsed() > GRACE {
                crate::abort(101);
            }
        }
        let _ = self.wait_all();
    }
}

impl<'a> Scope<'a> {
    pub(super) fn new(comm: &Comm) -> Self {
        Self { comm: comm.clone(), started: RefCell::default(), borrows: PhantomData }
    }

    /// Starts a send (`MPI_Isend`).
    #[inline]
    pub fn send(
        &self,
        data: &'a (impl Buffer + ?Sized),
        to: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<Pending<'_>> {
        self.start_send(&Call("MPI_Isend"), data, to.into(), tag, SendMode::Standard)
    }

    /// Starts a send that completes only when a receive has matched it (`MPI_Issend`).
    pub fn ssend(
        &self,
        data: &'a (impl Buffer + ?Sized),
        to: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<Pending<'_>> {
        self.start_send(&Call("MPI_Issend"), data, to.into(), tag, SendMode::Synchronous)
    }

    #[inline]
    fn start_send(
        &self,
        call: &'static Call,
        data: &'a (impl Buffer + ?Sized),
        to: Option<usize>,
        tag: i32,
        mode: SendMode,
    ) -> Result<Pending<'_>> {
        self.start(call, None, Mender::default(), |comm| {
            // SAFETY: it is borrowed for `'a`, and the scope's owner waits before that ends.
            to.map_or(Ok(Raw::DONE), |to| comm.isend(&unsafe { data.raw() }, to, tag, mode))
        })
    }

    /// Starts a receive (`MPI_Irecv`).
    #[inline]
    pub fn recv<B: BufferMut + ?Sized>(
        &self,
        data: &'a mut B,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Pending<'_>> {
        let (Source(from), Tag(tag)) = (from.into(), tag.into());
        let mut mender = Mender::default();
        // SAFETY: it is borrowed for `'a`, and the scope's owner waits before that ends.
        let buffer = unsafe { mender.lend(data) };
        self.start(&Call("MPI_Irecv"), from.map(|_| B::Item::layout().size()), mender, |comm| {
            from.map_or(Ok(Raw::DONE), |from| comm.irecv(buffer, from, tag))
        })
    }

    /// A [`recv`](Self::recv) whose wait gives `data` back, to be used inside the scope.
    ///
    /// ```
    /// # let world = shrimpi::init()?;
    /// let mut row = [0; 3];
    /// let sum = world.scope(|scope| {
    ///     let incoming = scope.irecv(&mut row, 0, 0)?;
    ///     world.send(&[1, 2, 3], 0, 0)?;
    ///     let (row, _) = incoming.wait()?;
    ///     Ok(row.iter().sum::<i32>())
    /// })?;
    /// assert_eq!(sum, 6);
    /// # Ok::<(), shrimpi::Error>(())
    /// ```
    pub fn irecv<B: BufferMut + ?Sized>(
        &self,
        data: &'a mut B,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Lent<'_, 'a, B>> {
        Lent::new(data, |data| self.recv(data, from, tag))
    }

    /// A [`send`](Self::send) whose wait gives `data` back, to be changed inside the scope.
    pub fn isend<B: Buffer + ?Sized>(
        &self,
        data: &'a mut B,
        to: impl Into<Option<usize>>,
        tag: i32,
    ) -> Result<Lent<'_, 'a, B>> {
        Lent::new(data, |data| self.send(data, to, tag))
    }

    #[inline(always)]
    pub(super) fn start(
        &self,
        call: &'static Call,
        item: Option<usize>,
        mender: Mender,
        start: impl FnOnce(&shrimpi_core::Comm) -> Result<Raw>,
    ) -> Result<Pending<'_>> {
        let request = self.comm.call(call, start)?;
        let mut started = self.started.borrow_mut();
        started.push(Started { request, item, _mender: mender });
        Ok(Pending { comm: &self.comm, started: &self.started, index: started.len() - 1 })
    }

    pub(super) fn cancel(&self) {
        let mut engine = self.comm.core.runtime().lock();
        self.started.borrow().iter().for_each(|started| engine.cancel(started.request));
    }

    pub(super) fn is_done(&self, engine: &Engine) -> bool {
        self.started.borrow().iter().all(|started| engine.requests.is_done(started.request))
    }

    pub(super) fn test_all(&self) -> bool {
        let count = self.started.borrow().len();
        let test = |engine: &mut Engine| self.is_done(engine).then_some(());
        self.comm.guard(&Call("MPI_Testall"), |comm| comm.runtime().among(count, false, test)).is_some()
    }

    /// Waits for everything. Returns the first error; or the status of the first receive, if any.
    #[inline]
    pub(super) fn wait_all(&self) -> Result<Status> {
        let mut started = self.started.take();
        let mut outcome = None;
        self.comm.guard(&Call("MPI_Waitall"), |comm| {
            for operation in started.drain(..) {
                let status = Status::new(comm.runtime().wait(operation.request), operation.item);
                let weight = if status.is_err() { 2 } else { u8::from(operation.item.is_some()) };
                if outcome.as_ref().is_none_or(|(best, _)| weight > *best) {
                    outcome = Some((weight, status));
                }
            }
        });
        self.started.replace(started);
        outcome.map_or(Ok(Status::EMPTY), |(_, status)| status)
    }
}

impl<'s, 'a, B: ?Sized> Lent<'s, 'a, B> {
    fn new(data: &'a mut B, start: impl FnOnce(&'a mut B) -> Result<Pending<'s>>) -> Result<Self> {
        let mut buffer = NonNull::from(data);
        // SAFETY: only the operation has it, until `wait` has seen that end.
        Ok(Self { pending: start(unsafe { buffer.as_mut() })?, buffer, borrows: PhantomData })
    }

    /// Waits for it to complete, and gives the buffer back.
    pub fn wait(mut self) -> Result<(&'a mut B, Status)> {
        let status = self.pending.wait()?;
        // SAFETY: the operation was its only user, and has ended.
        Ok((unsafe { self.buffer.as_mut() }, status))
    }

    /// Moves messages on, and tells whether [`wait`](Self::wait) would return at once.
    pub fn test(&self) -> bool {
        self.pending.test()
    }
}

impl Pending<'_> {
    fn request(&self) -> Raw {
        self.started.borrow()[self.index].request
    }

    /// Waits for it to complete.
    pub fn wait(self) -> Result<Status> {
        let done = Started { request: Raw::DONE, item: None, _mender: Mender::default() };
        let status = self.comm.guard(&Call("MPI_Wait"), |comm| comm.runtime().wait(self.request()));
        Status::new(status, std::mem::replace(&mut self.started.borrow_mut()[self.index], done).item)
    }

    /// Moves messages on, and tells whether [`wait`](Self::wait) would return at once.
    pub fn test(&self) -> bool {
        let request = self.request();
        let test = |engine: &mut Engine| engine.requests.is_done(request).then_some(());
        self.comm.guard(&Call("MPI_Test"), |comm| comm.runtime().try_once(test)).is_some()
    }

    /// Asks that a send or a receive be cancelled. Its status tells whether that was in time.
    pub fn cancel(&self) {
        self.comm.core.runtime().lock().cancel(self.request());
    }
}
