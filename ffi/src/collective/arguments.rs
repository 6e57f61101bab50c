//! The ways in which C names a collective's root and blocks.

use shrimpi_core::collective::{Blocks, Root};

use crate::buffer::FIRST_PAGE;
use crate::prelude::*;

/// A checked root, and what it means for this process's buffers.
#[derive(Clone, Copy)]
pub struct Rooted<'call> {
    pub comm: &'call Comm,
    pub root: Root,
    /// Whether this process is the root. Only then do the root's arguments count.
    pub is_root: bool,
    /// Whether it has data of its own to give or get: all do but an intercommunicator's root group.
    pub takes_part: bool,
}

impl Rooted<'_> {
    #[inline(always)]
    pub fn new(root: c_int, comm: MPI_Comm) -> Result<Self> {
        let root = match root {
            MPI_ROOT => Root::Here,
            MPI_PROC_NULL => Root::Elsewhere,
            // A negative rank becomes a huge one, which the check refuses.
            rank => Root::Rank(rank as usize),
        };
        let comm = &comm.get()?.core;
        root.check(comm)?;
        Ok(Self { comm, root, is_root: root.is_here(comm), takes_part: matches!(root, Root::Rank(_)) })
    }

    /// This process's own data, which may be in place.
    #[inline(always)]
    pub fn own(self, items: Items) -> Result<Option<Buffer>> {
        if self.takes_part { items.optional() } else { Ok(Some(Buffer::empty())) }
    }

    /// The root's blocks.
    #[inline(always)]
    pub fn blocks(self, all: impl Many) -> Result<Blocks> {
        if self.is_root { all.blocks(self.comm.peers().size()) } else { Ok(all.none()) }
    }
}

/// The arguments that describe a block for each peer. [`Items`] describe each of consecutive blocks.
pub trait Many: Copy {
    fn base(self) -> Buf;

    /// The first `count` of them.
    fn blocks(self, count: usize) -> Result<Blocks>;

    /// What stands for them where they do not count.
    #[inline(always)]
    fn none(self) -> Blocks {
        Blocks::listed([])
    }

    /// How many items of which datatype lie before this rank's block.
    #[inline(always)]
    fn before_own(self, _: &Comm) -> (i64, MPI_Datatype) {
        (0, Handle::NULL)
    }

    /// Whether a rank's `own` buffer is the one for all the blocks, or its own block in that.
    #[inline(always)]
    fn seem_to_hold(self, own: Buf, comm: &Comm) -> bool {
        let (items, datatype) = self.before_own(comm);
        let extent = datatype.find().map_or(0, |datatype| datatype.core.extent());
        own.is_same(self.base()) || own.is_same(self.base().offset(extent.wrapping_mul(items as isize)))
    }
}

impl Many for Items {
    #[inline(always)]
    fn base(self) -> Buf {
        self.0
    }

    #[inline(always)]
    fn blocks(self, count: usize) -> Result<Blocks> {
        let each = self.1.count()?;
        let whole = whole(self.0, each.checked_mul(count), self.2)?;
        let len = each.wrapping_mul(whole.datatype().size());
        Ok(Blocks::even(whole, len))
    }

    #[inline(always)]
    fn none(self) -> Blocks {
        Blocks::even(Buffer::empty(), 0)
    }

    #[inline(always)]
    fn before_own(self, comm: &Comm) -> (i64, MPI_Datatype) {
        (self.1.wrapping_mul(comm.rank() as i64), self.2)
    }
}

/// `total` items, unless the counts that make it up have overflowed.
#[inline(always)]
pub fn whole(base: Buf, total: Option<usize>, datatype: MPI_Datatype) -> Result<Buffer> {
    let too_many = || fail!(MPI_ERR_COUNT, "the counts add up to more than memory holds");
    Items(base, total.and_then(MPI_Count::fitting).ok_or_else(too_many)?, datatype).buffer()
}

/// The blocks of a `v` form: a count for each, and a displacement in items.
#[derive(Clone, Copy)]
pub struct Varying<C: Count>(pub Buf, pub In<C>, pub In<Displacement<C>>, pub MPI_Datatype);

impl<C: Count> Many for Varying<C> {
    #[inline(always)]
    fn base(self) -> Buf {
        self.0
    }

    #[inline(always)]
    fn blocks(self, count: usize) -> Result<Blocks> {
        let (counts, displacements, datatype) = (self.1.slice(count)?, self.2.slice(count)?, self.3);
        Blocks::try_listed(count, |block| {
            let offset = datatype.committed()?.extent().wrapping_mul(displacements[block].wide() as isize);
            displaced(Items(self.0, counts[block].into(), datatype), offset)
        })
    }

    #[inline(always)]
    fn before_own(self, comm: &Comm) -> (i64, MPI_Datatype) {
        let own = self.2.slice(comm.peers().size()).ok().and_then(|all| all.get(comm.rank()));
        (own.map_or(0, |own| own.wide()), self.3)
    }
}

/// The blocks of a `w` form: a count for each, a displacement in bytes, and a datatype.
#[derive(Clone, Copy)]
pub struct Typed<C, D>(pub Buf, pub In<C>, pub In<D>, pub In<MPI_Datatype>);

impl<C: Count, D: Integer> Many for Typed<C, D> {
    fn base(self) -> Buf {
        self.0
    }

    fn blocks(self, count: usize) -> Result<Blocks> {
        let (counts, offsets, datatypes) = (self.1.slice(count)?, self.2.slice(count)?, self.3.slice(count)?);
        Blocks::try_listed(count, |block| match counts[block].into() {
            // Programs leave the datatype of an empty block null.
            0 => Ok(Buffer::empty()),
            count => displaced(Items(self.0, count, datatypes[block]), offsets[block].wide() as isize),
        })
    }
}

#[inline(always)]
fn displaced(items @ Items(base, count, datatype): Items, offset: isize) -> Result<Buffer> {
    // An offset would hide a special pointer. After `MPI_BOTTOM`, a large one is an address.
    if base.is_in_place() || base.address().is_null() && offset < FIRST_PAGE {
        items.buffer()?;
    }
    Items(base.offset(offset), count, datatype).buffer()
}
