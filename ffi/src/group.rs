//! Groups.

use shrimpi_core::comm::SendBuffer;
use shrimpi_core::group::{Group, Likeness};

use crate::prelude::*;

/// What an `MPI_Group` names.
pub struct GroupObject {
    pub core: Group,
    /// The buffer of the session that it stems from.
    pub session: Option<SendBuffer>,
}

impl Out<MPI_Group> {
    /// Stores a handle for `core`. Every group with no members is `MPI_GROUP_EMPTY`.
    pub fn hand_over(self, core: Group, session: &Option<SendBuffer>) -> Result {
        let object = (core.size() > 0).then(|| GroupObject { core, session: session.clone() });
        object.map_or_else(|| self.set(MPI_GROUP_EMPTY), |object| self.create(object))
    }

    /// The same for what `make` makes of `group`.
    fn derive(self, group: MPI_Group, make: impl FnOnce(&Group) -> Result<Group>) -> Result {
        let GroupObject { core, session } = group.get()?;
        self.hand_over(make(core)?, session)
    }
}

/// The constant for `likeness`.
pub fn likeness(likeness: Likeness) -> c_int {
    match likeness {
        Likeness::Identical => MPI_IDENT,
        Likeness::Congruent => MPI_CONGRUENT,
        Likeness::Similar => MPI_SIMILAR,
        Likeness::Unequal => MPI_UNEQUAL,
    }
}

/// `rank`, or the constant that stands for none.
pub fn rank_or(rank: Option<usize>, none: c_int) -> c_int {
    rank.map_or(none, |rank| rank as c_int)
}

/// The length of an array argument.
pub fn length(len: c_int) -> Result<usize> {
    len.natural(MPI_ERR_ARG, "length of an array")
}

/// An array of ranks or sizes. A negative one becomes one that the core refuses, and names.
pub fn numbers(array: In<c_int>, len: c_int) -> Result<impl Iterator<Item = usize>> {
    Ok(array.slice(length(len)?)?.iter().map(|&number| number as usize))
}

/// A number of triplets of first, last and stride, and those.
pub struct Ranges(pub c_int, pub Out<[c_int; 3]>);

/// The ranks that they name, one at a time: there may be billions
/// before one is found to be wrong.
fn expand(Ranges(len, ranges): Ranges) -> Result<impl Iterator<Item = usize>> {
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
pub fn MPI_Group_size(group: MPI_Group, size: Out<c_int>) -> Result {
    size.set(group.get()?.core.size() as c_int)
}

/// This process's rank in a group, or `MPI_UNDEFINED`.
pub fn MPI_Group_rank(group: MPI_Group, rank: Out<c_int>) -> Result {
    let (group, me) = (&group.get()?.core, running()?.rank());
    rank.set(rank_or(group.rank_of(me), MPI_UNDEFINED))
}

/// The ranks in one group of some members of another.
pub fn MPI_Group_translate_ranks(
    group1: MPI_Group,
    n: c_int,
    ranks1: In<c_int>,
    group2: MPI_Group,
    ranks2: Out<c_int>,
) -> Result {
    let (from, to) = (&group1.get()?.core, &group2.get()?.core);
    let translate = |&rank: &c_int| match rank {
        MPI_PROC_NULL => Ok(rank),
        rank => Ok(rank_or(to.rank_of(from.member(rank as usize)?), MPI_UNDEFINED)),
    };
    // Collected first: programs pass one array as both, and an error should change nothing.
    ranks2.store(&ranks1.slice(length(n)?)?.iter().map(translate).collect::<Result<Vec<_>>>()?)
}

/// How alike two groups are.
pub fn MPI_Group_compare(group1: MPI_Group, group2: MPI_Group, result: Out<c_int>) -> Result {
    result.set(likeness(group1.get()?.core.compare(&group2.get()?.core)))
}

/// The members of the first group, then the rest of those of the second.
pub fn MPI_Group_union(group1: MPI_Group, group2: MPI_Group, newgroup: New<MPI_Group>) -> Result {
    newgroup.derive(group1, |core| Ok(core.union(&group2.get()?.core)))
}

/// The members of the first group that are in the second.
pub fn MPI_Group_intersection(group1: MPI_Group, group2: MPI_Group, newgroup: New<MPI_Group>) -> Result {
    newgroup.derive(group1, |core| Ok(core.intersection(&group2.get()?.core)))
}

/// The members of the first group that are not in the second.
pub fn MPI_Group_difference(group1: MPI_Group, group2: MPI_Group, newgroup: New<MPI_Group>) -> Result {
    newgroup.derive(group1, |core| Ok(core.difference(&group2.get()?.core)))
}

/// The members that have these ranks, in this order.
pub fn MPI_Group_incl(group: MPI_Group, n: c_int, ranks: In<c_int>, newgroup: New<MPI_Group>) -> Result {
    newgroup.derive(group, |core| Ok(core.include(numbers(ranks, n)?)?))
}

/// The members that have none of these ranks.
pub fn MPI_Group_excl(group: MPI_Group, n: c_int, ranks: In<c_int>, newgroup: New<MPI_Group>) -> Result {
    newgroup.derive(group, |core| Ok(core.exclude(numbers(ranks, n)?)?))
}

/// The members in these ranges of ranks, in this order.
pub fn MPI_Group_range_incl(group: MPI_Group, ranges: Ranges, newgroup: New<MPI_Group>) -> Result {
    newgroup.derive(group, |core| Ok(core.include(expand(ranges)?)?))
}

/// The members in none of these ranges of ranks.
pub fn MPI_Group_range_excl(group: MPI_Group, ranges: Ranges, newgroup: New<MPI_Group>) -> Result {
    newgroup.derive(group, |core| Ok(core.exclude(expand(ranges)?)?))
}

/// Frees a group. `MPI_GROUP_EMPTY` is allowed, since constructors return it.
pub fn MPI_Group_free(group: Out<MPI_Group>) -> Result {
    if group.get()? == MPI_GROUP_EMPTY { group.set(Handle::NULL) } else { group.free().map(drop) }
}
