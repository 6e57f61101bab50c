//! What an algorithm sees of a call: its ranks, and regions of its memory.

use std::ops::Range;
use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll};

use shrimpi_core::collective::{self as core, Collective, Root, Scratch, Work};
use shrimpi_core::comm::Pending;
use shrimpi_core::group::Group;
use shrimpi_core::op::Reducer;
use shrimpi_core::{Buffer, error, lock};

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
    /// The first is the data.
    areas: Mutex<Vec<Area>>,
    scratch: Mutex<Vec<Scratch<'a>>>,
    core: core::Team<'a>,
    pub(super) blocks: Vec<Region>,
    pub(super) outgoing: Vec<Region>,
    root: usize,
    reducer: Option<&'a Reducer>,
}

/// The memory that regions are cut from.
struct Area {
    buffer: Buffer,
    /// The bytes in an item.
    item: usize,
    /// Not if it is the program's input.
    is_writable: bool,
}

#[derive(Default)]
struct Transfers<'a> {
    all: Vec<Operation<'a>>,
    /// Those that may be incomplete, by their place in `all`.
    open: Vec<(usize, Use)>,
}

enum Operation<'a> {
    Message(Pending<'a>),
    /// A built-in collective, until it has ended. It moves only while it is awaited.
    BuiltIn(Option<Work<'a>>),
}

impl Operation<'_> {
    /// If it `tries`, a message is moved on first.
    fn is_done(&mut self, tries: bool) -> bool {
        match self {
            Self::Message(pending) => pending.is_done() || tries && pending.test(),
            Self::BuiltIn(work) => work.is_none(),
        }
    }
}

/// A region, and whether it is written.
type Use = (Region, bool);
const READS: bool = false;
const WRITES: bool = true;

/// Some ranks of a [`Team`], which run built-in collectives among themselves. Each must be awaited at once.
pub struct Subteam<'t, 'a>(&'t Team<'a>, Group);

/// A send, a receive or a built-in collective. The call waits for any that are left unawaited.
pub struct Transfer<'t, 'a>(&'t Team<'a>, usize);

impl<'a> Team<'a> {
    /// With empty data, and no blocks.
    pub(super) fn new(core: core::Team<'a>, reducer: Option<&'a Reducer>, root: usize) -> Self {
        let (transfers, scratch, blocks, outgoing) = Default::default();
        let areas = vec![Area { buffer: Buffer::empty(), item: 1, is_writable: true }].into();
        Self { transfers, areas, scratch, core, blocks, outgoing, root, reducer }
    }

    /// Has regions reach `buffer`, and returns the whole of it.
    pub(super) fn adopt(&self, buffer: Buffer, is_writable: bool) -> Region {
        self.add_area(Area { buffer, item: self.item_size(), is_writable })
    }

    fn add_area(&self, area: Area) -> Region {
        let (len, mut areas) = (area.buffer.len() / area.item, lock(&self.areas));
        areas.push(area);
        Region { area: areas.len() - 1, start: 0, len }
    }

    pub(super) fn set_data(&self, buffer: Buffer, is_writable: bool) {
        lock(&self.areas)[0] = Area { buffer, item: self.item_size(), is_writable };
    }

    /// A copy of `input` that lasts as long as the call.
    pub(super) fn duplicate(&self, input: &Buffer) -> Buffer {
        let copy = self.allocate(input.len());
        self.core.copy(input, &copy);
        copy
    }

    fn allocate(&self, bytes: usize) -> Buffer {
        let memory = self.core.scratch(bytes);
        // SAFETY: scratch memory is dense and writable. Safe code may copy it to the data.
        unsafe { memory.as_ptr().expect("scratch is dense").write_bytes(0, memory.len()) };
        let buffer = Buffer::clone(&memory);
        lock(&self.scratch).push(memory);
        buffer
    }

    /// Waits for what the algorithm has left unawaited.
    pub(super) async fn finish(&self) {
        let count = lock(&self.transfers).all.len();
        for index in 0..count {
            Transfer(self, index).await;
        }
    }

    /// This process's rank.
    pub fn rank(&self) -> usize {
        self.core.rank()
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.core.size()
    }

    /// A number that the ranks of one host share.
    ///
    /// # Panics
    /// If there is no such rank.
    pub fn host_of(&self, rank: usize) -> usize {
        assert!(rank < self.size(), "there is no rank {rank} among {}", self.size());
        self.core.comm().host_of(rank)
    }

    /// The root, if the call has one; otherwise 0.
    pub fn root(&self) -> usize {
        self.root
    }

    /// Whether a reduction may take its operands in any order.
    pub fn is_commutative(&self) -> bool {
        self.reducer.is_none_or(|it| it.is_commutative())
    }

    /// The bytes that an item takes in a message.
    pub fn item_size(&self) -> usize {
        self.reducer.map_or(1, |reducer| reducer.datatype().size().max(1))
    }

    /// What the call works on: see [`Kind`](super::Kind).
    pub fn data(&self) -> Region {
        let Area { buffer, item, .. } = &lock(&self.areas)[0];
        Region { area: 0, start: 0, len: buffer.len() / item }
    }

    /// The block of this number in what the call receives, or in the data.
    ///
    /// # Panics
    /// If the [`Kind`](super::Kind) has none such on this rank.
    pub fn block(&self, index: usize) -> Region {
        *self.blocks.get(index).unwrap_or_else(|| panic!("rank {} has no block {index}", self.rank()))
    }

    /// Likewise, in what it only sends. Nothing may write it.
    pub fn outgoing(&self, index: usize) -> Region {
        let missing = || panic!("rank {} has no outgoing block {index}", self.rank());
        *self.outgoing.get(index).unwrap_or_else(missing)
    }

    /// Each outgoing block of a neighbourhood collective with its receiver, in the order in which to send them.
    pub fn sends(&self) -> &[(usize, usize)] {
        self.core.comm().neighbours().map_or(&[], |edges| &edges.sends)
    }

    /// Each block with its sender, likewise.
    pub fn receives(&self) -> &[(usize, usize)] {
        self.core.comm().neighbours().map_or(&[], |edges| &edges.receives)
    }

    /// Room for `len` more items, until the call ends.
    pub fn scratch(&self, len: usize) -> Region {
        let bytes = len.checked_mul(self.item_size()).expect("so many items fit in memory");
        self.adopt(self.allocate(bytes), true)
    }

    /// Room for `len` bytes, whatever the size of an item. It can be sent, received, read and written.
    pub fn scratch_bytes(&self, len: usize) -> Region {
        self.add_area(Area { buffer: self.allocate(len), item: 1, is_writable: true })
    }

    /// The bytes of `region`, packed as in a message.
    pub fn read(&self, region: Region) -> Vec<u8> {
        let (buffer, mut transfers, mut bytes) = (self.buffer(region), lock(&self.transfers), Vec::new());
        if self.admits(&mut transfers, (region, READS)) {
            buffer.payload(0, buffer.len()).append_to(&mut bytes);
        }
        bytes.resize(buffer.len(), 0);
        bytes
    }

    /// Makes them `bytes`.
    ///
    /// # Panics
    /// If those are more or fewer.
    pub fn write(&self, region: Region, bytes: &[u8]) {
        let (buffer, mut transfers) = (self.buffer(region), lock(&self.transfers));
        assert!(buffer.len() == bytes.len(), "the region has {} bytes, not {}", buffer.len(), bytes.len());
        if self.admits(&mut transfers, (region, WRITES)) {
            buffer.write(0, bytes);
        }
    }

    /// These `ranks`, numbered from 0 in this order, unless this rank is not one of them.
    ///
    /// # Panics
    /// If one is no rank, or is named twice.
    pub fn among(&self, ranks: impl IntoIterator<Item = usize>) -> Option<Subteam<'_, 'a>> {
        let group = self.core.comm().group().include(ranks).unwrap_or_else(|error| panic!("{error}"));
        group.contains(self.core.job_rank(self.rank())).then_some(Subteam(self, group))
    }

    /// Starts to send `region` to rank `to`.
    pub fn send(&self, to: usize, region: Region) -> Transfer<'_, 'a> {
        self.add((region, READS), |buffer| Operation::Message(self.core.send(to, &buffer)))
    }

    /// Starts to receive `region` from rank `from`.
    pub fn recv(&self, from: usize, region: Region) -> Transfer<'_, 'a> {
        self.add((region, WRITES), |buffer| Operation::Message(self.core.receive(from, buffer)))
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
        let reducer = self.reducer_of(right);
        self.update(left, right, |left, right| self.core.combine(reducer, left, right));
    }

    /// How the items of `region` combine.
    fn reducer_of(&self, region: Region) -> &'a Reducer {
        let reducer = self.reducer.expect("only a reduction can combine");
        let has_items = lock(&self.areas)[region.area].item == self.item_size();
        assert!(has_items, "only items can be combined, and not bytes");
        reducer
    }

    fn update(&self, a: Region, b: Region, body: impl FnOnce(&Buffer, &Buffer)) {
        let (source, target) = (self.buffer(a), self.buffer(b));
        let are_alike = a.len == b.len && source.len() == target.len();
        assert!(are_alike, "one region has {} items and the other {}", a.len, b.len);
        assert!(!a.overlaps(b), "the regions overlap");
        let mut transfers = lock(&self.transfers);
        if self.admits(&mut transfers, (a, READS)) && self.admits(&mut transfers, (b, WRITES)) {
            body(&source, &target);
        }
    }

    /// Whether no transfer is in the way. If one is, the call fails.
    fn admits(&self, Transfers { all, open }: &mut Transfers<'a>, (region, writes): Use) -> bool {
        open.retain(|&(index, _)| !all[index].is_done(false));
        let clashes = |(held, is_written): Use| (writes || is_written) && held.overlaps(region);
        let is_free = open.iter().all(|&(index, held)| !clashes(held) || all[index].is_done(true));
        let is_input = writes && !lock(&self.areas)[region.area].is_writable;
        let (rank, fail) = (self.rank(), |error| self.core.exchange().fail(error));
        if !is_free {
            fail(error!(
                Buffer,
                "the algorithm uses a region on rank {rank} that a send or a receive is still using; await that first"
            ));
        } else if is_input {
            fail(error!(Buffer, "the algorithm writes to the program's input on rank {rank}"));
        }
        is_free && !is_input
    }

    fn buffer(&self, Region { area, start, len }: Region) -> Buffer {
        // A region may come from another call, whose items were smaller.
        let Area { buffer, item, .. } = &lock(&self.areas)[area];
        buffer.slice(start.saturating_mul(*item), len.saturating_mul(*item))
    }

    fn add(&self, wanted: Use, start: impl FnOnce(Buffer) -> Operation<'a>) -> Transfer<'_, 'a> {
        let (buffer, mut transfers) = (self.buffer(wanted.0), lock(&self.transfers));
        // One that is refused still takes place, with no memory, so that its peer is not left waiting.
        let pending = start(if self.admits(&mut transfers, wanted) { buffer } else { Buffer::empty() });
        let index = transfers.all.len();
        transfers.all.push(pending);
        transfers.open.push((index, wanted));
        Transfer(self, index)
    }
}

impl<'t, 'a> Subteam<'t, 'a> {
    /// Returns when all of them have called it.
    pub fn barrier(&self) -> Transfer<'t, 'a> {
        self.run((self.0.data().slice(0..0), READS), |_| core::Barrier)
    }

    /// Makes `region` that of the one numbered `root`.
    ///
    /// # Panics
    /// If there is none such.
    pub fn bcast(&self, root: usize, region: Region) -> Transfer<'t, 'a> {
        self.run((region, !self.is_root(root)), |buffer| core::Bcast { buffer, root: Root::Rank(root) })
    }

    /// Makes the `region` of that one all of theirs, combined.
    ///
    /// # Panics
    /// If there is none such, or the call is no reduction.
    pub fn reduce(&self, root: usize, region: Region) -> Transfer<'t, 'a> {
        let reducer = self.0.reducer_of(region).clone();
        let (is_root, root) = (self.is_root(root), Root::Rank(root));
        self.run((region, WRITES), |own| match is_root {
            true => core::Reduce { send: None, receive: own, reducer, root },
            false => core::Reduce { send: Some(own), receive: Buffer::empty(), reducer, root },
        })
    }

    /// Likewise, that of each.
    pub fn allreduce(&self, region: Region) -> Transfer<'t, 'a> {
        let reducer = self.0.reducer_of(region).clone();
        self.run((region, WRITES), |receive| core::Allreduce { send: None, receive, reducer })
    }

    fn is_root(&self, root: usize) -> bool {
        let root = self.1.member(root).unwrap_or_else(|error| panic!("{error}"));
        root == self.0.core.job_rank(self.0.rank())
    }

    fn run<C: Collective>(&self, wanted: Use, make: impl FnOnce(Buffer) -> C) -> Transfer<'t, 'a> {
        let (core, group) = (self.0.core, self.1.clone());
        self.0.add(wanted, |buffer| {
            let call = make(buffer);
            let work =
                async move { call.within(core.among(&group).expect("this rank is one of them")).await };
            Operation::BuiltIn(Some(Box::pin(work)))
        })
    }
}

impl Future for Transfer<'_, '_> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        match &mut lock(&self.0.transfers).all[self.1] {
            Operation::Message(pending) => Pin::new(pending).poll(context),
            Operation::BuiltIn(work) => work
                .as_mut()
                .map_or(Poll::Ready(()), |work| work.as_mut().poll(context))
                .map(|()| *work = None),
        }
    }
}
