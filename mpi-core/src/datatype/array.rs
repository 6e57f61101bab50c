//! Parts of multidimensional arrays: subarrays and distributed arrays (MPI 4.1 §5.1.3, §5.1.4).

use serde::{Deserialize, Serialize};

use super::map::{MAX_NESTING, Map, Part, fits, place};
use crate::{Result, ensure, error};

/// Which index of an array varies fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// The last.
    C,
    /// The first.
    Fortran,
}

/// One dimension of a subarray.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SubarrayAxis {
    /// The length of the whole array.
    pub size: usize,
    /// The length of the subarray.
    pub length: usize,
    /// The index at which the subarray starts.
    pub start: usize,
}

/// How a dimension is dealt out to ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Distribution {
    /// One block to each rank; by default the shortest that is enough.
    Block,
    /// Blocks in turn, round and round; by default of one item.
    Cyclic,
    /// Not at all.
    None,
}

/// One dimension of a distributed array.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct GridAxis {
    /// The length of the whole array.
    pub size: usize,
    /// How it is dealt out.
    pub distribution: Distribution,
    /// The length of a block, or `None` for the default.
    pub block: Option<usize>,
    /// The length of the grid of ranks.
    pub ranks: usize,
}

/// The indices taken along one axis: `blocks` runs of `length`, `step` apart from `start`, and then
/// a last one of `tail`.
pub(super) struct Selection {
    size: usize,
    start: usize,
    blocks: usize,
    length: usize,
    step: usize,
    tail: usize,
}

pub(super) fn subarray(axes: &[SubarrayAxis]) -> Result<Vec<Selection>> {
    let select = |(axis, &SubarrayAxis { size, length, start })| {
        ensure!(
            start.checked_add(length).is_some_and(|end| end <= size),
            Arg,
            "a subarray of {length} from index {start} does not fit in dimension {axis}, of size {size}"
        );
        Ok(Selection { size, start, blocks: 0, length: 0, step: 0, tail: length })
    };
    axes.iter().enumerate().map(select).collect()
}

pub(super) fn darray(ranks: usize, rank: usize, axes: &[GridAxis]) -> Result<Vec<Selection>> {
    ensure!(rank < ranks, Rank, "rank {rank} is not one of the {ranks} that the array is distributed over");
    let product = axes.iter().try_fold(1, |product, axis| axis.ranks.checked_mul(product));
    ensure!(
        product == Some(ranks),
        Arg,
        "the sizes of the process grid do not multiply to the number of ranks, {ranks}"
    );
    // The grid of ranks is in row-major order, whatever the order of the array.
    let mut inner = ranks;
    let select = |(index, axis): (usize, &GridAxis)| {
        inner /= axis.ranks;
        axis.share(index, rank / inner % axis.ranks)
    };
    axes.iter().enumerate().map(select).collect()
}

impl GridAxis {
    /// What the rank at `coordinate` holds of this, dimension `index`.
    fn share(&self, index: usize, coordinate: usize) -> Result<Selection> {
        let Self { size, ranks, .. } = *self;
        let length = match self.distribution {
            Distribution::None if ranks > 1 => {
                return Err(error!(
                    Arg,
                    "dimension {index} is not distributed, so its grid size must be 1, not {ranks}"
                ));
            }
            Distribution::None => size.max(1),
            Distribution::Block => self.block.unwrap_or(size.div_ceil(ranks).max(1)),
            Distribution::Cyclic => self.block.unwrap_or(1),
        };
        let step = fits(length.checked_mul(ranks))?;
        let covers = length > 0 && (self.distribution != Distribution::Block || step >= size);
        ensure!(covers, Arg, "{ranks} blocks of {length} do not cover dimension {index}, of size {size}");
        let start = size.min(coordinate * length);
        let (blocks, tail) = ((size - start) / step, ((size - start) % step).min(length));
        // A whole last block joins the others, which leaves a plain vector.
        let (blocks, tail) = if tail == length { (blocks + 1, 0) } else { (blocks, tail) };
        Ok(Selection { size, start, blocks, length, step, tail })
    }
}

pub(super) fn select(
    mut selections: Vec<Selection>,
    order: Order,
    old @ Part(_, mut stride): Part,
) -> Result<Map> {
    if !(1..=MAX_NESTING).contains(&selections.len()) {
        return Err(error!(Arg, "an array has 1 to {MAX_NESTING} dimensions, not {}", selections.len()));
    }
    if order == Order::C {
        selections.reverse();
    }
    let mut map = Map::items(old, 1)?;
    for Selection { size, start, blocks, length, step, tail } in selections {
        let spacing = if blocks > 1 { place(step, stride)? } else { 0 };
        let whole = map.clone().repeat(if blocks > 0 { length } else { 0 }, stride)?.repeat(blocks, spacing);
        let last = map.repeat(tail, stride)?.shift(place(if tail > 0 { blocks * step } else { 0 }, stride)?);
        map = Map::concatenate([whole, last])?.shift(place(start, stride)?)?;
        stride = place(size, stride)?;
    }
    map.made_of(old).resize(0, stride)
}
