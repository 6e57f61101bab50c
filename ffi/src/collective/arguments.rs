//! The ways in which C names a collective's root and buffers.
//!
//! The functions that make buffers are unsafe as [`buffer`] is.

use shrimpi_core::collective::{Blocks, Root};
use shrimpi_core::{Buffer, Comm};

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
    pub fn new<A: Abi>(root: c_int, comm: MPI_Comm<A>) -> Result<Self> {
        let (comm, root) = (&comm.get()?.core, Self::root::<A>(root));
        root.check(comm)?;
        Ok(Self { comm, root, is_root: root.is_here(comm), takes_part: matches!(root, Root::Rank(_)) })
    }

    #[inline(always)]
    fn root<A: Abi>(root: c_int) -> Root {
        match root {
            _ if root == A::int(MPI_ROOT) => Root::Here,
            _ if root == A::int(MPI_PROC_NULL) => Root::Elsewhere,
            // A negative rank becomes a huge one, which the check refuses.
            rank => Root::Rank(rank as usize),
        }
    }

    /// This process's own data, which may be in place.
    #[inline(always)]
    pub unsafe fn own<A: Abi>(
        self,
        base: *const c_void,
        count: impl Integer,
        datatype: MPI_Datatype<A>,
    ) -> Result<Option<Buffer>> {
        // SAFETY: the caller's promise.
        if self.takes_part { unsafe { optional(base, count, datatype) } } else { Ok(Some(Buffer::empty())) }
    }

    /// The root's even blocks.
    #[inline(always)]
    pub unsafe fn even<A: Abi>(
        self,
        base: *const c_void,
        count: impl Integer,
        datatype: MPI_Datatype<A>,
    ) -> Result<Blocks> {
        if !self.is_root {
            return Ok(Blocks::even(Buffer::empty(), 0));
        }
        // SAFETY: the caller's promise.
        unsafe { even(base, count, datatype, self.comm.peers().size()) }
    }

    /// The root's blocks of a `v` form.
    #[inline(always)]
    pub unsafe fn varying<A: Abi, C: Count>(
        self,
        base: *const c_void,
        places: (In<C>, In<Displacement<C>>),
        datatype: MPI_Datatype<A>,
    ) -> Result<Blocks> {
        // SAFETY: the caller's promise.
        unsafe { varying(base, places, datatype, if self.is_root { self.comm.peers().size() } else { 0 }) }
    }
}

/// `None` if `base` is `MPI_IN_PLACE`, which makes the arguments that describe it meaningless.
#[inline(always)]
pub fn unless_in_place<A: Abi, T>(
    base: *const c_void,
    make: impl FnOnce() -> Result<T>,
) -> Result<Option<T>> {
    if A::is(base, MPI_IN_PLACE) { Ok(None) } else { make().map(Some) }
}

/// A buffer that may be in place.
#[inline(always)]
pub unsafe fn optional<A: Abi>(
    base: *const c_void,
    count: impl Integer,
    datatype: MPI_Datatype<A>,
) -> Result<Option<Buffer>> {
    // SAFETY: the caller's promise.
    if A::is(base, MPI_IN_PLACE) { Ok(None) } else { unsafe { buffer(base, count, datatype) }.map(Some) }
}

/// `total` items, unless the counts that make it up have overflowed.
#[inline(always)]
pub unsafe fn whole<A: Abi>(
    base: *const c_void,
    total: Option<usize>,
    datatype: MPI_Datatype<A>,
) -> Result<Buffer> {
    let total = total.and_then(|total| isize::try_from(total).ok()).ok_or_else(too_many)?;
    // SAFETY: the caller's promise.
    unsafe { buffer(base, total, datatype) }
}

#[cold]
fn too_many() -> Error {
    fail!(MPI_ERR_COUNT, "the counts add up to more than memory holds")
}

/// `blocks` consecutive blocks of `count` items.
#[inline(always)]
pub unsafe fn even<A: Abi>(
    base: *const c_void,
    count: impl Integer,
    datatype: MPI_Datatype<A>,
    blocks: usize,
) -> Result<Blocks> {
    let count = count.count()?;
    // SAFETY: the caller's promise.
    let whole = unsafe { whole(base, count.checked_mul(blocks), datatype) }?;
    let len = count.wrapping_mul(whole.datatype().size());
    Ok(Blocks::even(whole, len))
}

/// The blocks of a `v` form: a count for each, and a displacement in items.
#[inline(always)]
pub unsafe fn varying<A: Abi, C: Count>(
    base: *const c_void,
    (counts, displacements): (In<C>, In<Displacement<C>>),
    datatype: MPI_Datatype<A>,
    blocks: usize,
) -> Result<Blocks> {
    let (counts, displacements) = (counts.slice(blocks)?, displacements.slice(blocks)?);
    Blocks::try_listed(blocks, |block| {
        let offset = datatype.committed()?.extent().wrapping_mul(displacements[block].wide() as isize);
        // SAFETY: the caller's promise.
        unsafe { displaced(base, offset, counts[block], datatype) }
    })
}

/// The blocks of a `w` form: a count for each, a displacement in bytes, and a datatype.
pub unsafe fn typed<A: Abi, C: Count>(
    base: *const c_void,
    (counts, displacements): (In<C>, In<impl Integer>),
    datatypes: In<MPI_Datatype<A>>,
    blocks: usize,
) -> Result<Blocks> {
    let (counts, displacements) = (counts.slice(blocks)?, displacements.slice(blocks)?);
    let datatypes = datatypes.slice(blocks)?;
    Blocks::try_listed(blocks, |block| match counts[block].wide() {
        // Programs leave the datatype of an empty block null.
        0 => Ok(Buffer::empty()),
        // SAFETY: the caller's promise.
        count => unsafe { displaced(base, displacements[block].wide() as isize, count, datatypes[block]) },
    })
}

#[inline(always)]
unsafe fn displaced<A: Abi>(
    base: *const c_void,
    offset: isize,
    count: impl Integer,
    datatype: MPI_Datatype<A>,
) -> Result<Buffer> {
    // SAFETY: the caller's promise; the first buffer is only made for its check.
    unsafe {
        // An offset would hide a special pointer. After `MPI_BOTTOM`, a large one is an address.
        if A::is(base, MPI_IN_PLACE) || base.is_null() && offset < 4096 {
            buffer(base, count, datatype)?;
        }
        buffer(base.wrapping_byte_offset(offset), count, datatype)
    }
}
