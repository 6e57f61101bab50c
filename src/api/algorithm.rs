//! Collective algorithms of your own, for [`Builder::algorithm`](crate::Builder::algorithm) and
//! [`Simulator::algorithm`](crate::sim::Simulator::algorithm).
//!
//! An algorithm works in place on untyped [`Region`]s, so one version serves every type and
//! operation, blocking or not.
//!
//! ```
//! use shrimpi::algorithm::{Algorithm, Kind, Team};
//!
//! /// A broadcast in which each rank tells the next.
//! struct Chain;
//!
//! impl Algorithm for Chain {
//!     const KIND: Kind = Kind::Bcast;
//!
//!     async fn run(&self, team: &Team<'_>) {
//!         let (rank, size) = (team.rank(), team.size());
//!         if rank != team.root() {
//!             team.recv((rank + size - 1) % size, team.data()).await;
//!         }
//!         if (rank + 1) % size != team.root() {
//!             team.send((rank + 1) % size, team.data()).await;
//!         }
//!     }
//! }
//!
//! let outcome = shrimpi::sim::Simulator::new(50).algorithm(Chain).run(|world| {
//!     let mut value = world.rank();
//!     world.bcast(&mut value, 7).map(|()| value)
//! });
//! assert_eq!((outcome.rounds(), &outcome.results[0]), (49, &Ok(7)));
//! ```

use std::ops::Range;
use std::pin::Pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use shrimpi_core::collective::{self as core, Algorithms, Collective, Custom, Root, Scratch, Work};
use shrimpi_core::comm::Pending;
use shrimpi_core::op::Reducer;
use shrimpi_core::{Buffer, error};

/// The collectives that can be given an algorithm, and what each leaves in [`Team::data`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// The data is empty.
    Barrier,
    /// The data, in bytes, is to become the root's.
    Bcast,
    /// The data is this rank's vector, and is to become all ranks' combined in rank order.
    Allreduce,
    /// The data is an equal block of bytes for each rank, of which only this rank's is filled.
    Allgather,
    /// The data is an equal block of bytes for each rank, each to be swapped with that rank.
    Alltoall,
}

/// A way to do one kind of collective. Calls on intercommunicators, and the `v` forms, keep the
/// built-in algorithms.
pub trait Algorithm: Send + Sync + 'static {
    /// The collective that it does.
    const KIND: Kind;

    /// Does this rank's part. It may await only the team's transfers, one at a time. It has no errors
    /// to handle: the first is kept for the caller, and makes the receivers of later sends fail too.
    fn run(&self, team: &Team<'_>) -> impl Future<Output = ()> + Send;
}

/// Consecutive items of a [`Team`]'s data or scratch memory.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    area: usize,
    start: usize,
    len: usize,
}

impl Region {
    /// The number of items.
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// Some of the items.
    ///
    /// # Panics
    /// If `items` is not inside the region.
    pub fn slice(self, items: Range<usize>) -> Self {
        assert!(items.start <= items.end && items.end <= self.len, "{items:?} is not inside 0..{}", self.len);
        Self { start: self.start + items.start, len: items.len(), ..self }
    }

    /// Part number `index` of `parts`, whose lengths differ by at most one.
    pub fn part(self, index: usize, parts: usize) -> Self {
        let cut = |index: usize| index * (self.len / parts) + index.min(self.len % parts);
        self.slice(cut(index)..cut(index + 1))
    }

    fn overlaps(self, other: Self) -> bool {
        self.area == other.area
            && self.start.max(other.start) < (self.start + self.len).min(other.start + other.len)
    }
}

/// One rank's part in one collective call. Messages between two ranks match in the order in which
/// each starts them. A send may wait for its receive, so start both before awaiting either.
///
/// Until a transfer is complete, nothing else may write its region, nor read one that it receives
/// into. What tries to is not done, and the call fails.
pub struct Team<'a> {
    /// The team owns every transfer, so that none can be forgotten. They go before their memory.
    /// Whatever touches a region holds this lock, for threads may share the team.
    transfers: Mutex<Transfers<'a>>,
    scratch: Mutex<Vec<Scratch<'a>>>,
    core: core::Team<'a>,
    data: Buffer,
    root: usize,
    reducer: Option<&'a Reducer>,
}

#[derive(Default)]
struct Transfers<'a> {
    all: Vec<Pending<'a>>,
    /// Those that may be incomplete, by their place in `all`.
    open: Vec<(usize, Use)>,
}

#[derive(Clone, Copy)]
enum Use {
    Read(Region),
    Write(Region),
}

impl Use {
    fn clashes_with(self, other: Self) -> bool {
        match (self, other) {
            (Self::Read(_), Self::Read(_)) => false,
            (Self::Read(a) | Self::Write(a), Self::Read(b) | Self::Write(b)) => a.overlaps(b),
        }
    }
}

/// A send or a receive that has started. The call waits for any that are left unawaited.
pub struct Transfer<'t, 'a>(&'t Team<'a>, usize);

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a> Team<'a> {
    /// This process's rank.
    pub fn rank(&self) -> usize {
        self.core.rank()
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.core.size()
    }

    /// The root of a broadcast; otherwise 0.
    pub fn root(&self) -> usize {
        self.root
    }

    /// Whether a reduction may take its operands in any order.
    pub fn is_commutative(&self) -> bool {
        self.reducer.is_none_or(Reducer::is_commutative)
    }

    /// The bytes that an item takes in a message.
    pub fn item_size(&self) -> usize {
        self.reducer.map_or(1, |reducer| reducer.datatype().size().max(1))
    }

    /// What the call works on: see [`Kind`].
    pub fn data(&self) -> Region {
        Region { area: 0, start: 0, len: self.data.len() / self.item_size() }
    }

    /// Room for `len` more items, until the call ends.
    pub fn scratch(&self, len: usize) -> Region {
        let memory =
            self.core.scratch(len.checked_mul(self.item_size()).expect("so many items fit in memory"));
        // SAFETY: scratch memory is dense and writable. Safe code may copy it to the data.
        unsafe { memory.as_ptr().expect("scratch is dense").write_bytes(0, memory.len()) };
        let mut scratch = locked(&self.scratch);
        scratch.push(memory);
        Region { area: scratch.len(), start: 0, len }
    }

    /// Starts to send `region` to rank `to`.
    pub fn send(&self, to: usize, region: Region) -> Transfer<'_, 'a> {
        self.add(Use::Read(region), |buffer| self.core.send(to, &buffer))
    }

    /// Starts to receive `region` from rank `from`.
    pub fn recv(&self, from: usize, region: Region) -> Transfer<'_, 'a> {
        self.add(Use::Write(region), |buffer| self.core.receive(from, buffer))
    }

    /// Copies `from` to `to`.
    ///
    /// # Panics
    /// If their lengths differ, or they overlap.
    pub fn copy(&self, from: Region, to: Region) {
        self.update(from, to, |from, to| self.core.copy(from, to));
    }

    /// Leaves `left op right` in `right`. What comes from lower ranks belongs on the left.
    ///
    /// # Panics
    /// If their lengths differ, they overlap, or the call is no reduction.
    pub fn combine(&self, left: Region, right: Region) {
        let reducer = self.reducer.expect("only a reduction can combine");
        self.update(left, right, |left, right| self.core.combine(reducer, left, right));
    }

    fn update(&self, a: Region, b: Region, body: impl FnOnce(&Buffer, &Buffer)) {
        assert!(a.len == b.len, "one region has {} items and the other {}", a.len, b.len);
        assert!(!a.overlaps(b), "the regions overlap");
        let (source, target) = (self.buffer(a), self.buffer(b));
        let mut transfers = locked(&self.transfers);
        if self.admits(&mut transfers, Use::Read(a)) && self.admits(&mut transfers, Use::Write(b)) {
            body(&source, &target);
        }
    }

    /// Whether no transfer is in the way. If one is, the call fails.
    fn admits(&self, Transfers { all, open }: &mut Transfers<'a>, wanted: Use) -> bool {
        open.retain(|&(index, _)| !all[index].is_done());
        let is_free = open.iter().all(|&(index, held)| !held.clashes_with(wanted) || all[index].test());
        if !is_free {
            let rank = self.rank();
            self.core.exchange().fail(error!(Buffer, "the algorithm uses a region on rank {rank} that a send or a receive is still using; await that first"));
        }
        is_free
    }

    fn buffer(&self, Region { area, start, len }: Region) -> Buffer {
        // A region may come from another call, whose items were smaller.
        let bytes = |items: usize| items.saturating_mul(self.item_size());
        let cut = |whole: &Buffer| whole.slice(bytes(start), bytes(len));
        area.checked_sub(1).map_or_else(|| cut(&self.data), |area| cut(&locked(&self.scratch)[area]))
    }

    fn add(&self, wanted: Use, start: impl FnOnce(Buffer) -> Pending<'a>) -> Transfer<'_, 'a> {
        let (Use::Read(region) | Use::Write(region)) = wanted;
        let (buffer, mut transfers) = (self.buffer(region), locked(&self.transfers));
        // One that is refused still takes place, with no memory, so that its peer is not left waiting.
        let pending = start(if self.admits(&mut transfers, wanted) { buffer } else { Buffer::empty() });
        let index = transfers.all.len();
        transfers.all.push(pending);
        transfers.open.push((index, wanted));
        Transfer(self, index)
    }
}

impl Future for Transfer<'_, '_> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        Pin::new(&mut locked(&self.0.transfers).all[self.1]).poll(context)
    }
}

/// An [`Algorithm`], as the core wants it.
struct Adapter<A>(A);

impl<A: Algorithm> Adapter<A> {
    fn work<'a>(
        &'a self,
        core: core::Team<'a>,
        data: &Buffer,
        root: usize,
        reducer: Option<&'a Reducer>,
    ) -> Work<'a> {
        let team = Team {
            transfers: Mutex::default(),
            scratch: Mutex::default(),
            core,
            data: data.clone(),
            root,
            reducer,
        };
        Box::pin(async move {
            self.0.run(&team).await;
            let count = locked(&team.transfers).all.len();
            for index in 0..count {
                Transfer(&team, index).await;
            }
        })
    }
}

impl<A: Algorithm> Custom<core::Barrier> for Adapter<A> {
    fn run<'a>(&'a self, team: core::Team<'a>, _: &'a core::Barrier) -> Work<'a> {
        self.work(team, &Buffer::empty(), 0, None)
    }
}

impl<A: Algorithm> Custom<core::Bcast> for Adapter<A> {
    fn run<'a>(&'a self, team: core::Team<'a>, call: &'a core::Bcast) -> Work<'a> {
        let Root::Rank(root) = call.root else { unreachable!("only an intercommunicator has such a root") };
        self.work(team, &call.buffer, root, None)
    }
}

impl<A: Algorithm> Custom<core::Allreduce> for Adapter<A> {
    fn run<'a>(&'a self, team: core::Team<'a>, call: &'a core::Allreduce) -> Work<'a> {
        call.send.iter().for_each(|input| team.copy(input, &call.receive));
        self.work(team, &call.receive, 0, Some(&call.reducer))
    }
}

impl<A: Algorithm> Custom<core::Allgather> for Adapter<A> {
    fn run<'a>(&'a self, team: core::Team<'a>, call: &'a core::Allgather) -> Work<'a> {
        let Some(data) = even(&call.receive) else { return Box::pin(call.within(team)) };
        call.send.iter().for_each(|own| team.copy(own, &call.receive.get(team.rank())));
        self.work(team, data, 0, None)
    }
}

impl<A: Algorithm> Custom<core::Alltoall> for Adapter<A> {
    fn run<'a>(&'a self, team: core::Team<'a>, call: &'a core::Alltoall) -> Work<'a> {
        let Some(data) = even(&call.receive) else { return Box::pin(call.within(team)) };
        call.send.iter().filter_map(even).for_each(|input| team.copy(input, data));
        self.work(team, data, 0, None)
    }
}

fn even(blocks: &core::Blocks) -> Option<&Buffer> {
    blocks.even_len().and(blocks.whole())
}

pub(super) fn supply<A: Algorithm>(algorithms: &mut Algorithms, algorithm: A) {
    match A::KIND {
        Kind::Barrier => algorithms.supply::<core::Barrier>(Adapter(algorithm)),
        Kind::Bcast => algorithms.supply::<core::Bcast>(Adapter(algorithm)),
        Kind::Allreduce => algorithms.supply::<core::Allreduce>(Adapter(algorithm)),
        Kind::Allgather => algorithms.supply::<core::Allgather>(Adapter(algorithm)),
        Kind::Alltoall => algorithms.supply::<core::Alltoall>(Adapter(algorithm)),
    }
}
