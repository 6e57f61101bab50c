//! Datatype constructors.

pub use shrimpi_core::datatype::Unit;
use shrimpi_core::datatype::{Distribution, GridAxis, Order, Recipe, SubarrayAxis};

use super::contents::Arguments;
use crate::prelude::*;

const LENGTH: &str = "block length";

/// What a constructor builds on, and the place for what it makes.
#[derive(Clone, Copy)]
pub struct Types(pub MPI_Datatype, pub NewOrKept<MPI_Datatype>);

/// Items one after another.
pub fn MPI_Type_contiguous<C: Count>(count: C, types: Types) -> Result {
    let mut arguments = Arguments::new::<C>(MPI_COMBINER_CONTIGUOUS);
    let count = arguments.count(count)?;
    arguments.derive(types, Recipe::Contiguous { count })
}

/// Equal blocks, a number of items or of bytes apart.
#[doc(alias("MPI_Type_create_hvector", "MPI_Type_hvector"))]
pub fn MPI_Type_vector<C: Count>(
    unit: Unit,
    count: C,
    blocklength: C,
    stride: impl Integer,
    types: Types,
) -> Result {
    let mut arguments =
        Arguments::new::<C>(if unit == Unit::Bytes { MPI_COMBINER_HVECTOR } else { MPI_COMBINER_VECTOR });
    let (count, length) = (arguments.count(count)?, arguments.natural(blocklength, LENGTH)?);
    let stride = arguments.number(stride, unit);
    arguments.derive(types, Recipe::Vector { count, length, stride, unit })
}

/// Blocks of any lengths, at displacements in items or in bytes.
#[doc(alias("MPI_Type_create_hindexed", "MPI_Type_hindexed"))]
pub fn MPI_Type_indexed<C: Count>(
    unit: Unit,
    count: C,
    blocklengths: In<C>,
    displacements: In<impl Integer>,
    types: Types,
) -> Result {
    let mut arguments =
        Arguments::new::<C>(if unit == Unit::Bytes { MPI_COMBINER_HINDEXED } else { MPI_COMBINER_INDEXED });
    let count = arguments.count(count)?;
    let lengths = arguments.naturals(blocklengths.slice(count)?, LENGTH)?;
    let displacements = arguments.numbers(displacements.slice(count)?, unit);
    arguments.derive(types, Recipe::Indexed { lengths, displacements, unit })
}

/// Equal blocks, likewise.
#[doc(alias = "MPI_Type_create_hindexed_block")]
pub fn MPI_Type_create_indexed_block<C: Count>(
    unit: Unit,
    count: C,
    blocklength: C,
    displacements: In<impl Integer>,
    types: Types,
) -> Result {
    let combiner = if unit == Unit::Bytes { MPI_COMBINER_HINDEXED_BLOCK } else { MPI_COMBINER_INDEXED_BLOCK };
    let mut arguments = Arguments::new::<C>(combiner);
    let (count, length) = (arguments.count(count)?, arguments.natural(blocklength, LENGTH)?);
    let displacements = arguments.numbers(displacements.slice(count)?, unit);
    arguments.derive(types, Recipe::IndexedBlock { length, displacements, unit })
}

/// Blocks of any lengths and types, at displacements in bytes.
#[doc(alias = "MPI_Type_struct")]
pub fn MPI_Type_create_struct<C: Count>(
    count: C,
    blocklengths: In<C>,
    displacements: In<AintOrCount>,
    types: In<MPI_Datatype>,
    newtype: NewOrKept<MPI_Datatype>,
) -> Result {
    let mut arguments = Arguments::new::<C>(MPI_COMBINER_STRUCT);
    let count = arguments.count(count)?;
    let lengths = arguments.naturals(blocklengths.slice(count)?, LENGTH)?;
    let displacements = arguments.numbers(displacements.slice(count)?, Unit::Bytes);
    arguments.create(Recipe::Struct { lengths, displacements }, types.slice(count)?, newtype)
}

/// The same data with another lower bound and extent.
pub fn MPI_Type_create_resized<C: Count>(
    oldtype: MPI_Datatype,
    lb: AintOrCount,
    extent: AintOrCount,
    newtype: NewOrKept<MPI_Datatype>,
) -> Result {
    let mut arguments = Arguments::new::<C>(MPI_COMBINER_RESIZED);
    arguments.numbers(&[lb, extent], Unit::Bytes);
    arguments.derive(Types(oldtype, newtype), Recipe::Resized { lb, extent })
}

fn dimensions(ndims: c_int) -> Result<usize> {
    let positive = usize::try_from(ndims).ok().filter(|&ndims| ndims > 0);
    positive.ok_or_else(|| fail!(MPI_ERR_DIMS, "an array has one dimension or more, not {ndims}"))
}

fn array_order(order: c_int) -> Result<Order> {
    match order {
        MPI_ORDER_C => Ok(Order::C),
        MPI_ORDER_FORTRAN => Ok(Order::Fortran),
        _ => Err(fail!(MPI_ERR_ARG, "the order {order} is neither MPI_ORDER_C nor MPI_ORDER_FORTRAN")),
    }
}

/// A box within a multidimensional array.
pub fn MPI_Type_create_subarray<C: Count>(
    ndims: c_int,
    sizes: In<C>,
    subsizes: In<C>,
    starts: In<C>,
    order: c_int,
    types: Types,
) -> Result {
    let mut arguments = Arguments::new::<C>(MPI_COMBINER_SUBARRAY);
    let ndims = dimensions(arguments.integer(ndims))?;
    let sizes = arguments.naturals(sizes.slice(ndims)?, "array size")?;
    let lengths = arguments.naturals(subsizes.slice(ndims)?, "subarray size")?;
    let starts = arguments.naturals(starts.slice(ndims)?, "subarray start")?;
    let axes = (0..ndims).map(|i| SubarrayAxis { size: sizes[i], length: lengths[i], start: starts[i] });
    let order = array_order(arguments.integer(order))?;
    arguments.derive(types, Recipe::Subarray { axes: axes.collect(), order })
}

fn grid_axis(size: usize, distrib: c_int, darg: c_int, psize: c_int) -> Result<GridAxis> {
    let distribution = match distrib {
        MPI_DISTRIBUTE_BLOCK => Distribution::Block,
        MPI_DISTRIBUTE_CYCLIC => Distribution::Cyclic,
        MPI_DISTRIBUTE_NONE => Distribution::None,
        _ => return Err(fail!(MPI_ERR_ARG, "{distrib} is not MPI_DISTRIBUTE_BLOCK, _CYCLIC or _NONE")),
    };
    let given = distribution != Distribution::None && darg != MPI_DISTRIBUTE_DFLT_DARG;
    let block = given.then(|| darg.natural(MPI_ERR_ARG, LENGTH)).transpose()?;
    Ok(GridAxis { size, distribution, block, ranks: psize.natural(MPI_ERR_ARG, "grid size")? })
}

/// The part of a distributed array that one rank holds.
pub fn MPI_Type_create_darray<C: Count>(
    size: c_int,
    rank: c_int,
    ndims: c_int,
    gsizes: In<C>,
    distribs: In<c_int>,
    dargs: In<c_int>,
    psizes: In<c_int>,
    order: c_int,
    types: Types,
) -> Result {
    let mut arguments = Arguments::new::<C>(MPI_COMBINER_DARRAY);
    let ranks = arguments.integer(size).natural(MPI_ERR_ARG, "number of ranks")?;
    ensure!(arguments.integer(rank) >= 0, MPI_ERR_RANK, "rank {rank} is negative");
    let ndims = dimensions(arguments.integer(ndims))?;
    let sizes = arguments.naturals(gsizes.slice(ndims)?, "array size")?;
    let (distribs, dargs, psizes) = (distribs.slice(ndims)?, dargs.slice(ndims)?, psizes.slice(ndims)?);
    arguments.integers.extend([distribs, dargs, psizes].concat());
    let axes =
        (0..ndims).map(|i| grid_axis(sizes[i], distribs[i], dargs[i], psizes[i])).collect::<Result<_>>()?;
    let order = array_order(arguments.integer(order))?;
    arguments.derive(types, Recipe::Darray { ranks, rank: rank as usize, axes, order })
}
