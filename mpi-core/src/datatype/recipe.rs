//! The constructors of derived datatypes (MPI 4.1 §5.1.2).

use serde::{Deserialize, Serialize};

use super::array::{GridAxis, Order, SubarrayAxis, darray, select, subarray};
use super::map::{Map, Part, fits};
use crate::error;
use crate::{Result, ensure};

/// What a stride or a displacement counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unit {
    /// Extents of the old type.
    Items,
    /// Bytes, as in the constructors whose names begin with "h".
    Bytes,
}

impl Unit {
    fn bytes(self, distance: isize, Part(_, extent): Part) -> Result<isize> {
        match self {
            Self::Items => fits(distance.checked_mul(extent)),
            Self::Bytes => Ok(distance),
        }
    }
}

/// The arguments of a constructor: all but the old datatypes, of which a struct has one for each block,
/// and any other recipe one in all. A `length` is the number of their items in a block.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields are the standard's arguments")]
pub enum Recipe {
    /// `MPI_Type_dup`.
    Dup,
    /// `MPI_Type_contiguous`.
    Contiguous { count: usize },
    /// `MPI_Type_vector` and `MPI_Type_create_hvector`.
    Vector { count: usize, length: usize, stride: isize, unit: Unit },
    /// `MPI_Type_indexed` and `MPI_Type_create_hindexed`.
    Indexed { lengths: Vec<usize>, displacements: Vec<isize>, unit: Unit },
    /// `MPI_Type_create_indexed_block` and `MPI_Type_create_hindexed_block`.
    IndexedBlock { length: usize, displacements: Vec<isize>, unit: Unit },
    /// `MPI_Type_create_struct`.
    Struct { lengths: Vec<usize>, displacements: Vec<isize> },
    /// `MPI_Type_create_subarray`.
    Subarray { axes: Vec<SubarrayAxis>, order: Order },
    /// `MPI_Type_create_darray`: the part that `rank` holds, of `ranks` in all.
    Darray { ranks: usize, rank: usize, axes: Vec<GridAxis>, order: Order },
    /// `MPI_Type_create_resized`.
    Resized { lb: isize, extent: isize },
}

impl Recipe {
    pub(super) fn map(&self, types: &[Part]) -> Result<Map> {
        if let Self::Struct { lengths, displacements } = self {
            one_each(lengths.len(), displacements.len(), "displacements")?;
            one_each(lengths.len(), types.len(), "datatypes")?;
            let blocks = lengths.iter().zip(displacements).zip(types);
            return Map::concatenate(blocks.map(|((length, at), old)| Map::items(*old, *length)?.shift(*at)));
        }
        let &[old] = types else { return Err(error!(Intern, "only a struct has {} old types", types.len())) };
        match self {
            Self::Dup | Self::Struct { .. } => Map::items(old, 1),
            Self::Contiguous { count } => Map::items(old, *count),
            Self::Vector { count, length, stride, unit } => {
                let stride = if *count > 1 { unit.bytes(*stride, old)? } else { 0 };
                Map::items(old, *length)?.repeat(*count, stride)
            }
            Self::Indexed { lengths, displacements, unit } => {
                one_each(lengths.len(), displacements.len(), "displacements")?;
                let blocks = lengths.iter().zip(displacements).filter(|(length, _)| **length > 0);
                let all = Map::concatenate(
                    blocks.map(|(length, at)| Map::items(old, *length)?.shift(unit.bytes(*at, old)?)),
                )?;
                Ok(all.made_of(old))
            }
            Self::IndexedBlock { length, displacements, unit } => {
                let offsets = displacements.iter().map(|at| unit.bytes(*at, old)).collect::<Result<_>>()?;
                Map::items(old, *length)?.gather(offsets)
            }

            Self::Subarray { axes, order } => select(subarray(axes)?, *order, old),
            Self::Darray { ranks, rank, axes, order } => select(darray(*ranks, *rank, axes)?, *order, old),
            Self::Resized { lb, extent } => Map::items(old, 1)?.resize(*lb, *extent),
        }
    }
}

fn one_each(due: usize, given: usize, what: &str) -> Result<()> {
    ensure!(
        due == given,
        Arg,
        "a datatype has {due} block lengths but {given} {what}; give one for each block"
    );
    Ok(())
}
