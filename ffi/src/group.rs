//! Groups.

use shrimpi_core::comm::SendBuffer;
use shrimpi_core::group::{Group, Likeness};

use crate::environment::running;
use crate::prelude::*;

/// What an `MPI_Group` names.
pub struct GroupObject {
    /// The group itself.
    pub core: Group,
    /// The buffer of the session that it stems from.
    pub(crate) session: Option<SendBuffer>,
}

crate::handle::object!(GroupObject, "group", MPI_GROUP_NULL, MPI_ERR_GROUP);

impl<A: Abi> Out<MPI_Group<A>> {
    /// Stores a handle for `core`. Every group with no members is `MPI_GROUP_EMPTY`.
    pub(crate) fn hand_over(self, core: Group, session: &Option<SendBuffer>) -> Result<()> {
        if core.size() == 0 {
            self.set(Handle::of(MPI_GROUP_EMPTY))
        } else {
            self.create(GroupObject { core, session: session.clone() })
        }
    }

    /// The same for what `make` makes of `group`.
    fn derive(self, group: MPI_Group<A>, make: impl FnOnce(&Group) -> Result<Group>) -> Result<()> {
        let GroupObject { core, session } = group.get()?;
        self.hand_over(make(core)?, session)
    }
}

/// The constant for `likeness`.
pub(crate) fn likeness<A: Abi>(likeness: Likeness) -> c_int {
    A::int(match likeness {
        Likeness::Identical => MPI_IDENT,
        Likeness::Congruent => MPI_CONGRUENT,
        Likeness::Similar => MPI_SIMILAR,
        Likeness::Unequal => MPI_UNEQUAL,
    })
}

/// `rank`, or the constant that stands for none.
pub(crate) fn rank_or<A: Abi>(rank: Option<usize>, none: Constant) -> c_int {
    rank.map_or(A::int(none), |rank| rank as c_int)
}

/// The length of an array argument.
pub(crate) fn length(len: c_int) -> Result<usize> {
    usize::try_from(len).map_err(|_| fail!(MPI_ERR_ARG, "an array cannot have {len} items"))
}

/// An array of ranks or sizes. A negative one becomes one that the core refuses, and names.
pub(crate) fn numbers(array: In<c_int>, len: c_int) -> Result<impl Iterator<Item = usize>> {
    Ok(array.slice(length(len)?)?.iter().map(|&number| number as usize))
}

/// The ranks that triplets of first, last and stride name, one at a time: there may be billions
/// before one is found to be wrong.
fn expand(ranges: Out<[c_int; 3]>, len: c_int) -> Result<impl Iterator<Item = usize>> {
    let ranges = &*ranges.slice(length(len)?)?;
    let steps = |&[first, last, stride]: &[c_int; 3]| {
        let distance = i64::from(last) - i64::from(first);
        distance.checked_div(stride.into()).filter(|_| distance * i64::from(stride) >= 0)
    };
    if let Some([first, last, stride]) = ranges.iter().find(|range| steps(range).is_none()) {
        return Err(fail!(
            MPI_ERR_ARG,
            "a stride of {stride} does not lead from rank {first} to rank {last}"
        ));
    }
    Ok(ranges.iter().flat_map(move |range @ &[first, _, stride]| {
        (0..=steps(range).unwrap_or(0))
            .map(move |step| (i64::from(first) + step * i64::from(stride)) as usize)
    }))
}

/// The number of members.
pub fn MPI_Group_size<A: Abi>(group: MPI_Group<A>, size: Out<c_int>) -> Result<()> {
    size.set(group.get()?.core.size() as c_int)
}

/// This process's rank in a group, or `MPI_UNDEFINED`.
pub fn MPI_Group_rank<A: Abi>(group: MPI_Group<A>, rank: Out<c_int>) -> Result<()> {
    let (group, me) = (&group.get()?.core, running()?.rank());
    rank.set(rank_or::<A>(group.rank_of(me), MPI_UNDEFINED))
}

/// The ranks in one group of some members of another.
pub fn MPI_Group_translate_ranks<A: Abi>(
    group1: MPI_Group<A>,
    n: c_int,
    ranks1: In<c_int>,
    group2: MPI_Group<A>,
    ranks2: Out<c_int>,
) -> Result<()> {
    let (from, to) = (&group1.get()?.core, &group2.get()?.core);
    let translate = |&rank: &c_int| match rank {
        rank if rank == A::int(MPI_PROC_NULL) => Ok(rank),
        rank => Ok(rank_or::<A>(to.rank_of(from.member(rank as usize)?), MPI_UNDEFINED)),
    };
    // Collected first: programs pass one array as both, and an error should change nothing.
    let ranks = ranks1.slice(length(n)?)?.iter().map(translate).collect::<Result<Vec<_>>>()?;
    ranks2.slice(ranks.len()).map(|out| out.copy_from_slice(&ranks))
}

/// How alike two groups are.
pub fn MPI_Group_compare<A: Abi>(
    group1: MPI_Group<A>,
    group2: MPI_Group<A>,
    result: Out<c_int>,
) -> Result<()> {
    result.set(likeness::<A>(group1.get()?.core.compare(&group2.get()?.core)))
}

/// The members of the first group, then the rest of those of the second.
pub fn MPI_Group_union<A: Abi>(
    group1: MPI_Group<A>,
    group2: MPI_Group<A>,
    newgroup: New<MPI_Group<A>>,
) -> Result<()> {
    newgroup.derive(group1, |core| Ok(core.union(&group2.get()?.core)))
}

/// The members of the first group that are in the second.
pub fn MPI_Group_intersection<A: Abi>(
    group1: MPI_Group<A>,
    group2: MPI_Group<A>,
    newgroup: New<MPI_Group<A>>,
) -> Result<()> {
    newgroup.derive(group1, |core| Ok(core.intersection(&group2.get()?.core)))
}

/// The members of the first group that are not in the second.
pub fn MPI_Group_difference<A: Abi>(
    group1: MPI_Group<A>,
    group2: MPI_Group<A>,
    newgroup: New<MPI_Group<A>>,
) -> Result<()> {
    newgroup.derive(group1, |core| Ok(core.difference(&group2.get()?.core)))
}

/// The members that have these ranks, in this order.
pub fn MPI_Group_incl<A: Abi>(
    group: MPI_Group<A>,
    n: c_int,
    ranks: In<c_int>,
    newgroup: New<MPI_Group<A>>,
) -> Result<()> {
    newgroup.derive(group, |core| Ok(core.include(numbers(ranks, n)?)?))
}

/// The members that have none of these ranks.
pub fn MPI_Group_excl<A: Abi>(
    group: MPI_Group<A>,
    n: c_int,
    ranks: In<c_int>,
    newgroup: New<MPI_Group<A>>,
) -> Result<()> {
    newgroup.derive(group, |core| Ok(core.exclude(numbers(ranks, n)?)?))
}

/// The members in these ranges of ranks, in this order.
pub fn MPI_Group_range_incl<A: Abi>(
    group: MPI_Group<A>,
    n: c_int,
    ranges: Out<[c_int; 3]>,
    newgroup: New<MPI_Group<A>>,
) -> Result<()> {
    newgroup.derive(group, |core| Ok(core.include(expand(ranges, n)?)?))
}

/// The members in none of these ranges of ranks.
pub fn MPI_Group_range_excl<A: Abi>(
    group: MPI_Group<A>,
    n: c_int,
    ranges: Out<[c_int; 3]>,
    newgroup: New<MPI_Group<A>>,
) -> Result<()> {
    newgroup.derive(group, |core| Ok(core.exclude(expand(ranges, n)?)?))
}

/// Frees a group. `MPI_GROUP_EMPTY` is allowed, since constructors return it.
pub fn MPI_Group_free<A: Abi>(group: Out<MPI_Group<A>>) -> Result<()> {
    if group.get()?.is(MPI_GROUP_EMPTY) { group.set(Handle::null()) } else { group.free().map(drop) }
}
