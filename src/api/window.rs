//! One-sided communication: ranks read and write each other's memory, with no call at the other end.
//!
//! ```
//! # let world = shrimpi::init()?;
//! use shrimpi::op::Sum;
//!
//! // Every rank draws a ticket from a counter at rank 0.
//! let counter = world.window::<u64>(1)?;
//! let ticket = counter.lock_shared(0, |epoch| epoch.fetch_and_op(1, Sum, 0, 0))?;
//! assert!(ticket < world.size() as u64);
//! # Ok::<(), shrimpi::Error>(())
//! ```
//!
//! A window never lends its memory, not even to its own rank, which reaches it like any other. So accesses
//! that conflict give some mix of the values, and nothing worse. `mpiexec --check` finds them.

use std::marker::PhantomData;

use scopeguard::{ScopeGuard, guard};
use shrimpi_core::op::Builtin;
use shrimpi_core::{Call, Result};
use shrimpi_window::{self as raw, Action, LockKind, Memory, Target};

use super::data::zero;
use super::op::{self, Reduction};
use crate::{Buffer, BufferMut, Comm, Data};

const NO_BOOLS: &str = "a window cannot hold `bool`s; use `u8`";

/// Items of type `T` at each rank of a communicator, which all of them can access inside an [`Epoch`].
///
/// Dropping it does not wait. This rank's items stay open until every rank has dropped it.
pub struct Window<T: Data> {
    /// Dropping it abandons the window.
    raw: ScopeGuard<raw::Window, fn(raw::Window)>,
    comm: Comm,
    items: PhantomData<T>,
}

/// The accesses to a [`Window`] between two synchronisations. They are all complete when its scope ends.
///
/// Each names a rank, and the index there of its first item. Those whose buffer is borrowed for `'a` return at
/// once. In one epoch, and unless a [`flush`](Self::flush) lies between them, an item that is stored must not be
/// accessed again; but any ranks may update one with atomic operations.
///
/// A buffer stays borrowed until the end:
/// ```compile_fail,E0503
/// let (world, mut data) = (shrimpi::init().unwrap(), [0u8; 4]);
/// world.window(4).unwrap().lock_all(|epoch| { epoch.get(&mut data, 0, 0)?; Ok(data[0]) });
/// ```
/// and so it must last that long:
/// ```compile_fail,E0597
/// let world = shrimpi::init().unwrap();
/// world.window(4).unwrap().lock_all(|epoch| { let data = [0u8; 4]; epoch.put(&data, 0, 0) });
/// ```
pub struct Epoch<'a, T: Data> {
    window: &'a Window<T>,
    /// Invariant, so that `'a` cannot be shortened.
    borrows: PhantomData<fn(&'a ()) -> &'a ()>,
}

/// An operation that updates each number of a `T` atomically: [`Replace`], or one of [`op`](crate::op) that
/// is no closure.
pub trait Atomic<T>: private::Predefined {}

/// Stores the new value.
#[derive(Clone, Copy, Debug)]
pub struct Replace;

/// Changes nothing, so that [`Epoch::fetch_and_op`] is an atomic load.
#[derive(Clone, Copy, Debug)]
pub struct Keep;

mod private {
    pub trait Predefined {
        const OP: super::Builtin;
    }
}

macro_rules! atomic {
    ($($name:ty => $builtin:ident like $model:ty,)*) => {$(
        impl private::Predefined for $name {
            const OP: Builtin = Builtin::$builtin;
        }

        impl<T> Atomic<T> for $name where $model: Reduction<T> {}
    )*};
}

atomic! {
    op::Sum => Sum like Self, op::Product => Prod like Self, op::Min => Min like Self, op::Max => Max like Self,
    op::BitAnd => Band like Self, op::BitOr => Bor like Self, op::BitXor => Bxor like Self,
    Replace => Replace like op::Sum, Keep => NoOp like op::Sum,
}

impl Comm {
    /// A window with `len` items of zero bits at this rank (`MPI_Win_allocate`). Collective; the lengths may differ.
    pub fn window<T: Data>(&self, len: usize) -> Result<Window<T>> {
        let memory = Memory::New(len.saturating_mul(size_of::<T>()), align_of::<T>());
        // SAFETY: the memory is the window's own.
        let open = |comm: &_| unsafe { raw::Window::new(comm, memory, size_of::<T>().max(1)) };
        let raw = guard(self.call(&Call("MPI_Win_allocate"), open)?, raw::Window::abandon as fn(_));
        Ok(Window { raw, comm: self.clone(), items: PhantomData })
    }
}

impl<T: Data> Window<T> {
    fn call(&self, call: &'static Call, body: impl FnOnce(&raw::Window) -> Result<()>) -> Result<()> {
        self.comm.call(call, |_| body(&self.raw))
    }

    /// The number of items at `rank`.
    pub fn len(&self, rank: usize) -> Result<usize> {
        self.raw.memory(rank).map(|(size, unit, _)| size / unit)
    }

    /// Has reports of deadlocks and conflicts call it `name`.
    pub fn set_name(&self, name: &str) {
        self.raw.set_name(name);
    }

    /// Runs `body` while no other rank has a lock of `rank`, which alone it may access (`MPI_Win_lock`).
    pub fn lock<'a, R>(&'a self, rank: usize, body: impl FnOnce(&Epoch<'a, T>) -> Result<R>) -> Result<R> {
        self.call(&Call("MPI_Win_lock"), |raw| raw.lock(rank, Some(LockKind::Exclusive)))?;
        self.run(body, true, || self.call(&Call("MPI_Win_unlock"), |raw| raw.unlock(rank)))
    }

    /// The same, but other ranks may have shared locks there too.
    pub fn lock_shared<'a, R>(
        &'a self,
        rank: usize,
        body: impl FnOnce(&Epoch<'a, T>) -> Result<R>,
    ) -> Result<R> {
        self.call(&Call("MPI_Win_lock"), |raw| raw.lock(rank, Some(LockKind::Shared)))?;
        self.run(body, true, || self.call(&Call("MPI_Win_unlock"), |raw| raw.unlock(rank)))
    }

    /// Runs `body` under a shared lock of every rank (`MPI_Win_lock_all`).
    pub fn lock_all<'a, R>(&'a self, body: impl FnOnce(&Epoch<'a, T>) -> Result<R>) -> Result<R> {
        self.call(&Call("MPI_Win_lock_all"), |raw| raw.lock_all(false))?;
        self.run(body, true, || self.call(&Call("MPI_Win_unlock_all"), raw::Window::unlock_all))
    }

    /// Runs `body` between two fences, after which the accesses of all ranks are complete (`MPI_Win_fence`).
    /// Collective.
    pub fn fence<'a, R>(&'a self, body: impl FnOnce(&Epoch<'a, T>) -> Result<R>) -> Result<R> {
        self.call(&Call("MPI_Win_fence"), |raw| raw.fence(false))?;
        self.run(body, false, || self.call(&Call("MPI_Win_fence"), |raw| raw.fence(true)))
    }

    /// The same among neighbours: `body` may access `targets`, while `origins` access this rank. Each of those
    /// makes a matching call (`MPI_Win_post`, `MPI_Win_start`, `MPI_Win_complete` and `MPI_Win_wait`).
    pub fn exchange<'a, R>(
        &'a self,
        origins: &[usize],
        targets: &[usize],
        body: impl FnOnce(&Epoch<'a, T>) -> Result<R>,
    ) -> Result<R> {
        let group = |ranks: &[usize]| self.comm.core.group().include(ranks.iter().copied());
        let (origins, targets) = (group(origins)?, group(targets)?);
        self.raw.require_idle()?;
        self.call(&Call("MPI_Win_post"), |raw| raw.post(&origins, false))?;
        self.call(&Call("MPI_Win_start"), |raw| raw.start(&targets, false))?;
        self.run(body, false, || {
            let completed = self.call(&Call("MPI_Win_complete"), raw::Window::complete);
            completed.and(self.call(&Call("MPI_Win_wait"), |raw| raw.wait(true).map(drop)))
        })
    }

    /// Runs `body` in an epoch that has begun, and then `end`; after a panic, only if the epoch `is_passive`.
    fn run<'a, R>(
        &'a self,
        body: impl FnOnce(&Epoch<'a, T>) -> Result<R>,
        is_passive: bool,
        end: impl Fn() -> Result<()>,
    ) -> Result<R> {
        // Whatever becomes of the epoch, no access outlasts the borrow of its buffer.
        let _drains = guard(&*self.raw, raw::Window::drain);
        // A panic ends the epoch as far as that needs no other rank's call.
        let on_panic = guard((), |()| drop(is_passive.then(&end)));
        let output = body(&Epoch { window: self, borrows: PhantomData });
        ScopeGuard::into_inner(on_panic);
        let ended = end();
        output.and_then(|output| ended.map(|()| output))
    }
}

impl<'a, T: Data> Epoch<'a, T> {
    /// Starts to store `data` (`MPI_Put`).
    pub fn put(&self, data: &'a (impl Buffer<Item = T> + ?Sized), rank: usize, index: usize) -> Result<()> {
        // SAFETY: it is borrowed for `'a`, and the epoch's owner waits before that ends.
        self.access(&Call("MPI_Put"), Action::Put(&unsafe { data.raw() }), (rank, index), false)
    }

    /// Starts to fill `data` (`MPI_Get`).
    pub fn get(
        &self,
        data: &'a mut (impl BufferMut<Item = T> + ?Sized),
        rank: usize,
        index: usize,
    ) -> Result<()> {
        assert!(!data.has_bools(), "{NO_BOOLS}");
        // SAFETY: as in `put`.
        self.access(&Call("MPI_Get"), Action::Get(&unsafe { data.raw_mut() }), (rank, index), false)
    }

    /// Starts to combine `data` with the items there (`MPI_Accumulate`).
    pub fn accumulate<O: Atomic<T>>(
        &self,
        data: &'a (impl Buffer<Item = T> + ?Sized),
        _op: O,
        rank: usize,
        index: usize,
    ) -> Result<()> {
        // SAFETY: as in `put`.
        let data = unsafe { data.raw() };
        self.access(&Call("MPI_Accumulate"), Action::Accumulate(O::OP, &data, None), (rank, index), false)
    }

    /// As [`put`](Self::put), but returns when `data` is free again (`MPI_Rput`).
    pub fn write(&self, data: &(impl Buffer<Item = T> + ?Sized), rank: usize, index: usize) -> Result<()> {
        // SAFETY: it is borrowed until the access is complete here.
        self.access(&Call("MPI_Rput"), Action::Put(&unsafe { data.raw() }), (rank, index), true)
    }

    /// As [`get`](Self::get), but returns when `data` is full (`MPI_Rget`).
    pub fn read(
        &self,
        data: &mut (impl BufferMut<Item = T> + ?Sized),
        rank: usize,
        index: usize,
    ) -> Result<()> {
        assert!(!data.has_bools(), "{NO_BOOLS}");
        // SAFETY: as in `write`.
        self.access(&Call("MPI_Rget"), Action::Get(&unsafe { data.raw_mut() }), (rank, index), true)
    }

    /// Combines `value` with one item, and returns what that was (`MPI_Fetch_and_op`).
    pub fn fetch_and_op<O: Atomic<T>>(&self, value: T, _op: O, rank: usize, index: usize) -> Result<T> {
        let mut old = zero::<T>();
        // SAFETY: both outlive the access.
        let (operand, into) = unsafe { (value.raw(), old.raw_mut()) };
        let action = Action::Accumulate(O::OP, &operand, Some(&into));
        self.access(&Call("MPI_Fetch_and_op"), action, (rank, index), true).map(|()| old)
    }

    /// Replaces one integer by `new` if it is as `expected`, and returns what it was (`MPI_Compare_and_swap`).
    pub fn compare_and_swap(&self, expected: T, new: T, rank: usize, index: usize) -> Result<T>
    where
        T: Data<Item = T>,
        op::BitAnd: Reduction<T>,
    {
        let mut old = zero::<T>();
        // SAFETY: all three outlive the access.
        let (new, expected, into) = unsafe { (new.raw(), expected.raw(), old.raw_mut()) };
        let action = Action::Swap(&new, &expected, &into);
        self.access(&Call("MPI_Compare_and_swap"), action, (rank, index), true).map(|()| old)
    }

    /// Under a lock, completes the accesses so far (`MPI_Win_flush_all`).
    pub fn flush(&self) -> Result<()> {
        self.window.call(&Call("MPI_Win_flush_all"), |raw| raw.flush(None, false))
    }

    /// Does `action` at a rank and an index.
    #[inline]
    fn access(&self, call: &'static Call, action: Action<'_>, at: (usize, usize), waits: bool) -> Result<()> {
        let len = match action {
            Action::Accumulate(Builtin::NoOp, _, None) => 0,
            Action::Put(it) | Action::Get(it) | Action::Accumulate(_, it, _) | Action::Swap(it, ..) => {
                it.len()
            }
        };
        let (datatype, (rank, index)) = (&T::layout().datatype, at);
        let count = len.checked_div(datatype.size()).unwrap_or(0);
        let target = Target { rank, displacement: index.try_into().unwrap_or(isize::MAX), count, datatype };
        self.window.call(call, |raw| match waits {
            true => raw.comm.runtime().wait(raw.start_access(target, action)?).ok().map(drop),
            false => raw.access(target, action),
        })
    }
}
