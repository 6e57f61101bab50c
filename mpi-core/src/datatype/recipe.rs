//! The constructors of derived datatypes (MPI 4.1 §5.1.2).

use serde::{Deserialize, Serialize};

use super::array::{GridAxis, Order, SubarrayAxis, darray, select, subarray};
use super::map::{Map, Part, fits};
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
    fn bytes(self, distance: isize, old: &impl Part) -> Result<isize> {
        match self {
            Self::Items => fits(distance.checked_mul(old.extent())),
            Self::Bytes => Ok(distance),
        }
    }
}

/// The arguments of a constructor: what `MPI_Type_get_contents` gives back. Each `T` is a datatype.
/// A `length` is the number of items of the `old` type in a block.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields are the standard's arguments")]
pub enum Recipe<T> {
    /// `MPI_Type_dup`.
    Dup { old: T },
    /// `MPI_Type_contiguous`.
    Contiguous { count: usize, old: T },
    /// `MPI_Type_vector` and `MPI_Type_create_hvector`.
    Vector { count: usize, length: usize, stride: isize, unit: Unit, old: T },
    /// `MPI_Type_indexed` and `MPI_Type_create_hindexed`.
    Indexed { lengths: Vec<usize>, displacements: Vec<isize>, unit: Unit, old: T },
    /// `MPI_Type_create_indexed_block` and `MPI_Type_create_hindexed_block`.
    IndexedBlock { length: usize, displacements: Vec<isize>, unit: Unit, old: T },
    /// `MPI_Type_create_struct`.
    Struct { lengths: Vec<usize>, displacements: Vec<isize>, types: Vec<T> },
    /// `MPI_Type_create_subarray`.
    Subarray { axes: Vec<SubarrayAxis>, order: Order, old: T },
    /// `MPI_Type_create_darray`: the part that `rank` holds, of `ranks` in all.
    Darray { ranks: usize, rank: usize, axes: Vec<GridAxis>, order: Order, old: T },
    /// `MPI_Type_create_resized`.
    Resized { lb: isize, extent: isize, old: T },
}

impl<T> Recipe<T> {
    /// The datatypes that it builds on.
    pub fn types(&self) -> &[T] {
        match self {
            Self::Struct { types, .. } => types,
            Self::Dup { old }
            | Self::Contiguous { old, .. }
            | Self::Vector { old, .. }
            | Self::Indexed { old, .. }
            | Self::IndexedBlock { old, .. }
            | Self::Subarray { old, .. }
            | Self::Darray { old, .. }
            | Self::Resized { old, .. } => std::slice::from_ref(old),
        }
    }

    /// The same recipe, with what `swap` gives for each of its types.
    pub fn with_types<U, E>(self, mut swap: impl FnMut(T) -> Result<U, E>) -> Result<Recipe<U>, E> {
        use Recipe::*;
        Ok(match self {
            Dup { old } => Dup { old: swap(old)? },
            Contiguous { count, old } => Contiguous { count, old: swap(old)? },
            Vector { count, length, stride, unit, old } => {
                Vector { count, length, stride, unit, old: swap(old)? }
            }
            Indexed { lengths, displacements, unit, old } => {
                Indexed { lengths, displacements, unit, old: swap(old)? }
            }
            IndexedBlock { length, displacements, unit, old } => {
                IndexedBlock { length, displacements, unit, old: swap(old)? }
            }
            Struct { lengths, displacements, types } => Struct {
                lengths,
                displacements,
                types: types.into_iter().map(swap).collect::<Result<_, E>>()?,
            },
            Subarray { axes, order, old } => Subarray { axes, order, old: swap(old)? },
            Darray { ranks, rank, axes, order, old } => Darray { ranks, rank, axes, order, old: swap(old)? },
            Resized { lb, extent, old } => Resized { lb, extent, old: swap(old)? },
        })
    }

    pub(super) fn map(&self) -> Result<Map>
    where
        T: Part,
    {
        match self {
            Self::Dup { old } => Map::items(old, 1),
            Self::Contiguous { count, old } => Map::items(old, *count),
            Self::Vector { count, length, stride, unit, old } => {
                let stride = if *count > 1 { unit.bytes(*stride, old)? } else { 0 };
                Map::items(old, *length)?.repeat(*count, stride)
            }
            Self::Indexed { lengths, displacements, unit, old } => {
                one_each(lengths.len(), displacements.len(), "displacements")?;
                let blocks = lengths.iter().zip(displacements).filter(|(length, _)| **length > 0);
                let all = Map::concatenate(
                    blocks.map(|(length, at)| Map::items(old, *length)?.shift(unit.bytes(*at, old)?)),
                )?;
                Ok(all.made_of(old))
            }
            Self::IndexedBlock { length, displacements, unit, old } => {
                let offsets = displacements.iter().map(|at| unit.bytes(*at, old)).collect::<Result<_>>()?;
                Map::items(old, *length)?.gather(offsets)
            }
            Self::Struct { lengths, displacements, types } => {
                one_each(lengths.len(), displacements.len(), "displacements")?;
                one_each(lengths.len(), types.len(), "datatypes")?;
                let blocks = lengths.iter().zip(displacements).zip(types);
                Map::concatenate(blocks.map(|((length, at), old)| Map::items(old, *length)?.shift(*at)))
            }
            Self::Subarray { axes, order, old } => select(subarray(axes)?, *order, old),
            Self::Darray { ranks, rank, axes, order, old } => {
                select(darray(*ranks, *rank, axes)?, *order, old)
            }
            Self::Resized { lb, extent, old } => Map::items(old, 1)?.resize(*lb, *extent),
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
