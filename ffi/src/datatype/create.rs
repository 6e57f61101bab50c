//! Datatype constructors.

use shrimpi_core::datatype::{Distribution, GridAxis, Order, Recipe, SubarrayAxis, Unit};

use super::contents::{Arguments, natural};
use crate::prelude::*;

const LENGTH: &str = "block length";

/// A stride or a displacement. Its type tells what it counts, and where it is kept.
trait Distance: Copy {
    const UNIT: Unit;

    fn record(self, arguments: &mut Arguments) -> isize;
}

impl<C: Count> Distance for C {
    const UNIT: Unit = Unit::Items;

    fn record(self, arguments: &mut Arguments) -> isize {
        arguments.number(self)
    }
}

impl Distance for AintOrCount {
    const UNIT: Unit = Unit::Bytes;

    fn record(self, arguments: &mut Arguments) -> isize {
        arguments.address(self)
    }
}

fn distances(arguments: &mut Arguments, values: In<impl Distance>, count: usize) -> Result<Vec<isize>> {
    Ok(values.slice(count)?.iter().map(|value| value.record(arguments)).collect())
}

/// Items one after another.
pub fn MPI_Type_contiguous<A: Abi, C: Count>(
    count: C,
    oldtype: MPI_Datatype<A>,
    newtype: NewOrKept<MPI_Datatype<A>>,
) -> Result<()> {
    let mut arguments = Arguments::new::<C>(MPI_COMBINER_CONTIGUOUS);
    let recipe = Recipe::Contiguous { count: arguments.count(count)?, old: arguments.datatype(oldtype)? };
    arguments.create(recipe, newtype)
}

fn vector<A: Abi, C: Count, D: Distance>(
    combiner: Constant,
    (count, length, stride): (C, C, D),
    (oldtype, newtype): (MPI_Datatype<A>, NewOrKept<MPI_Datatype<A>>),
) -> Result<()> {
    let mut arguments = Arguments::new::<C>(combiner);
    let (count, length) = (arguments.count(count)?, arguments.natural(length, LENGTH)?);
    let (stride, old) = (stride.record(&mut arguments), arguments.datatype(oldtype)?);
    arguments.create(Recipe::Vector { count, length, stride, unit: D::UNIT, old }, newtype)
}

/// Equal blocks, a number of items apart.
pub fn MPI_Type_vector<A: Abi, C: Count>(
    count: C,
    blocklength: C,
    stride: C,
    oldtype: MPI_Datatype<A>,
    newtype: NewOrKept<MPI_Datatype<A>>,
) -> Result<()> {
    vector(MPI_COMBINER_VECTOR, (count, blocklength, stride), (oldtype, newtype))
}

/// Equal blocks, a number of bytes apart.
pub fn MPI_Type_create_hvector<A: Abi, C: Count>(
    count: C,
    blocklength: C,
    stride: AintOrCount,
    oldtype: MPI_Datatype<A>,
    newtype: NewOrKept<MPI_Datatype<A>>,
) -> Result<()> {
    vector(MPI_COMBINER_HVECTOR, (count, blocklength, stride), (oldtype, newtype))
}

fn indexed<A: Abi, C: Count, D: Distance>(
    combiner: Constant,
    (count, lengths, displacements): (C, In<C>, In<D>),
    (oldtype, newtype): (MPI_Datatype<A>, NewOrKept<MPI_Datatype<A>>),
) -> Result<()> {
    let mut arguments = Arguments::new::<C>(combiner);
    let count = arguments.count(count)?;
    let lengths = arguments.naturals(lengths.slice(count)?, LENGTH)?;
    let (displacements, old) =
        (distances(&mut arguments, displacements, count)?, arguments.datatype(oldtype)?);
    arguments.create(Recipe::Indexed { lengths, displacements, unit: D::UNIT, old }, newtype)
}

/// Blocks of any lengths, at displacements in items.
pub fn MPI_Type_indexed<A: Abi, C: Count>(
    count: C,
    blocklengths: In<C>,
    displacements: In<C>,
    oldtype: MPI_Datatype<A>,
    newtype: NewOrKept<MPI_Datatype<A>>,
) -> Result<()> {
    indexed(MPI_COMBINER_INDEXED, (count, blocklengths, displacements), (oldtype, newtype))
}

/// Blocks of any lengths, at displacements in bytes.
pub fn MPI_Type_create_hindexed<A: Abi, C: Count>(
    count: C,
    blocklengths: In<C>,
    displacements: In<AintOrCount>,
    oldtype: MPI_Datatype<A>,
    newtype: NewOrKept<MPI_Datatype<A>>,
) -> Result<()> {
    indexed(MPI_COMBINER_HINDEXED, (count, blocklengths, displacements), (oldtype, newtype))
}

fn indexed_block<A: Abi, C: Count, D: Distance>(
    combiner: Constant,
    (count, length, displacements): (C, C, In<D>),
    (oldtype, newtype): (MPI_Datatype<A>, NewOrKept<MPI_Datatype<A>>),
) -> Result<()> {
    let mut arguments = Arguments::new::<C>(combiner);
    let (count, length) = (arguments.count(count)?, arguments.natural(length, LENGTH)?);
    let (displacements, old) =
        (distances(&mut arguments, displacements, count)?, arguments.datatype(oldtype)?);
    arguments.create(Recipe::IndexedBlock { length, displacements, unit: D::UNIT, old }, newtype)
}

/// Equal blocks, at displacements in items.
pub fn MPI_Type_create_indexed_block<A: Abi, C: Count>(
    count: C,
    blocklength: C,
    displacements: In<C>,
    oldtype: MPI_Datatype<A>,
    newtype: NewOrKept<MPI_Datatype<A>>,
) -> Result<()> {
    indexed_block(MPI_COMBINER_INDEXED_BLOCK, (count, blocklength, displacements), (oldtype, newtype))
}

/// Equal blocks, at displacements in bytes.
pub fn MPI_Type_create_hindexed_block<A: Abi, C: Count>(
    count: C,
    blocklength: C,
    displacements: In<AintOrCount>,
    oldtype: MPI_Datatype<A>,
    newtype: NewOrKept<MPI_Datatype<A>>,
) -> Result<()> {
    indexed_block(MPI_COMBINER_HINDEXED_BLOCK, (count, blocklength, displacements), (oldtype, newtype))
}

/// Blocks of any lengths and types, at displacements in bytes.
pub fn MPI_Type_create_struct<A: Abi, C: Count>(
    count: C,
    blocklengths: In<C>,
    displacements: In<AintOrCount>,
    types: In<MPI_Datatype<A>>,
    newtype: NewOrKept<MPI_Datatype<A>>,
) -> Result<()> {
    let mut arguments = Arguments::new::<C>(MPI_COMBINER_STRUCT);
    let count = arguments.count(count)?;
    let lengths = arguments.naturals(blocklengths.slice(count)?, LENGTH)?;
    let displacements = distances(&mut arguments, displacements, count)?;
    let types = types.slice(count)?.iter().map(|old| arguments.datatype(*old)).collect::<Result<_>>()?;
    arguments.create(Recipe::Struct { lengths, displacements, types }, newtype)
}

/// The same data with another lower bound and extent.
pub fn MPI_Type_create_resized<A: Abi, C: Count>(
    oldtype: MPI_Datatype<A>,
    lb: AintOrCount,
    extent: AintOrCount,
    newtype: NewOrKept<MPI_Datatype<A>>,
) -> Result<()> {
    let mut arguments = Arguments::new::<C>(MPI_COMBINER_RESIZED);
    let (lb, extent) = (arguments.address(lb), arguments.address(extent));
    let recipe = Recipe::Resized { lb, extent, old: arguments.datatype(oldtype)? };
    arguments.create(recipe, newtype)
}

fn dimensions(ndims: c_int) -> Result<usize> {
    let positive = usize::try_from(ndims).ok().filter(|&ndims| ndims > 0);
    positive.ok_or_else(|| fail!(MPI_ERR_DIMS, "an array has one dimension or more, not {ndims}"))
}

fn array_order<A: Abi>(order: c_int) -> Result<Order> {
    match order {
        _ if order == A::int(MPI_ORDER_C) => Ok(Order::C),
        _ if order == A::int(MPI_ORDER_FORTRAN) => Ok(Order::Fortran),
        _ => Err(fail!(MPI_ERR_ARG, "the order {order} is neither MPI_ORDER_C nor MPI_ORDER_FORTRAN")),
    }
}

/// A box within a multidimensional array.
pub fn MPI_Type_create_subarray<A: Abi, C: Count>(
    ndims: c_int,
    sizes: In<C>,
    subsizes: In<C>,
    starts: In<C>,
    order: c_int,
    oldtype: MPI_Datatype<A>,
    newtype: NewOrKept<MPI_Datatype<A>>,
) -> Result<()> {
    let mut arguments = Arguments::new::<C>(MPI_COMBINER_SUBARRAY);
    let ndims = dimensions(arguments.integer(ndims))?;
    let sizes = arguments.naturals(sizes.slice(ndims)?, "array size")?;
    let lengths = arguments.naturals(subsizes.slice(ndims)?, "subarray size")?;
    let starts = arguments.naturals(starts.slice(ndims)?, "subarray start")?;
    let axes = (0..ndims).map(|i| SubarrayAxis { size: sizes[i], length: lengths[i], start: starts[i] });
    let (order, old) = (array_order::<A>(arguments.integer(order))?, arguments.datatype(oldtype)?);
    arguments.create(Recipe::Subarray { axes: axes.collect(), order, old }, newtype)
}

fn grid_axis<A: Abi>(size: usize, distrib: c_int, darg: c_int, psize: c_int) -> Result<GridAxis> {
    let distribution = match distrib {
        _ if distrib == A::int(MPI_DISTRIBUTE_BLOCK) => Distribution::Block,
        _ if distrib == A::int(MPI_DISTRIBUTE_CYCLIC) => Distribution::Cyclic,
        _ if distrib == A::int(MPI_DISTRIBUTE_NONE) => Distribution::None,
        _ => return Err(fail!(MPI_ERR_ARG, "{distrib} is not MPI_DISTRIBUTE_BLOCK, _CYCLIC or _NONE")),
    };
    let given = distribution != Distribution::None && darg != A::int(MPI_DISTRIBUTE_DFLT_DARG);
    let block = given.then(|| natural(darg, LENGTH)).transpose()?;
    Ok(GridAxis { size, distribution, block, ranks: natural(psize, "grid size")? })
}

/// The part of a distributed array that one rank holds.
pub fn MPI_Type_create_darray<A: Abi, C: Count>(
    size: c_int,
    rank: c_int,
    ndims: c_int,
    gsizes: In<C>,
    distribs: In<c_int>,
    dargs: In<c_int>,
    psizes: In<c_int>,
    order: c_int,
    oldtype: MPI_Datatype<A>,
    newtype: NewOrKept<MPI_Datatype<A>>,
) -> Result<()> {
    let mut arguments = Arguments::new::<C>(MPI_COMBINER_DARRAY);
    let ranks = natural(arguments.integer(size), "number of ranks")?;
    let rank = usize::try_from(arguments.integer(rank))
        .map_err(|_| fail!(MPI_ERR_RANK, "rank {rank} is negative"))?;
    let ndims = dimensions(arguments.integer(ndims))?;
    let sizes = arguments.naturals(gsizes.slice(ndims)?, "array size")?;
    let (distribs, dargs, psizes) = (distribs.slice(ndims)?, dargs.slice(ndims)?, psizes.slice(ndims)?);
    for value in [distribs, dargs, psizes].concat() {
        arguments.integer(value);
    }
    let axes = (0..ndims)
        .map(|i| grid_axis::<A>(sizes[i], distribs[i], dargs[i], psizes[i]))
        .collect::<Result<_>>()?;
    let (order, old) = (array_order::<A>(arguments.integer(order))?, arguments.datatype(oldtype)?);
    arguments.create(Recipe::Darray { ranks, rank, axes, order, old }, newtype)
}
