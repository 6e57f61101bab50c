//! Grids (MPI 4.1 §8.5.1). Ranks run in row-major order: the last coordinate changes fastest.

use shrimpi_core::{Result, ensure, error};

/// One dimension of a grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// The number of ranks along it.
    pub len: usize,
    /// Whether its two ends are neighbours.
    pub periodic: bool,
}

/// A grid of ranks. With no dimensions it has one rank.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cartesian {
    /// Its dimensions.
    pub axes: Box<[Axis]>,
    /// For each axis, the difference in rank between neighbours along it.
    strides: Box<[usize]>,
    /// The number of its ranks.
    pub size: usize,
}

impl Axis {
    /// The place of `coordinate` on the axis, if it has one.
    fn wrap(self, coordinate: i128) -> Option<usize> {
        let place = coordinate.rem_euclid(self.len as i128);
        (self.periodic || place == coordinate).then_some(place as usize)
    }
}

impl Cartesian {
    /// The grid with these dimensions.
    pub fn new(axes: impl IntoIterator<Item = Axis>) -> Result<Self> {
        let axes: Box<[Axis]> = axes.into_iter().collect();
        let (mut strides, mut size) = (vec![0; axes.len()], 1usize);
        for (index, axis) in axes.iter().enumerate().rev() {
            ensure!(axis.len as isize > 0, Dims, "dimension {index} has {} ranks", axis.len as isize);
            strides[index] = size;
            size = size.checked_mul(axis.len).ok_or_else(|| error!(Dims, "the grid has over 2^64 ranks"))?;
        }
        Ok(Self { axes, strides: strides.into(), size })
    }

    /// The coordinates of `rank`.
    pub fn coordinates(&self, rank: usize) -> Result<Vec<usize>> {
        self.check(rank)?;
        Ok((0..self.axes.len()).map(|index| self.coordinate(rank, index)).collect())
    }

    /// The rank at `coordinates`, which wrap around in periodic dimensions.
    pub fn rank(&self, coordinates: &[isize]) -> Result<usize> {
        let (given, needed) = (coordinates.len(), self.axes.len());
        ensure!(given == needed, Dims, "{given} coordinates were given for a grid of {needed} dimensions");
        let term = |(index, &at): (usize, &isize)| match self.axes[index].wrap(at as i128) {
            Some(place) => Ok(place * self.strides[index]),
            None => Err(error!(
                Arg,
                "the coordinate {at} is outside dimension {index}, which has {} ranks and is not periodic",
                self.axes[index].len
            )),
        };
        coordinates.iter().enumerate().map(term).sum()
    }

    /// The ranks `distance` steps before and after `rank` in dimension `index`; `None` past an edge.
    pub fn shift(&self, rank: usize, index: usize, distance: isize) -> Result<[Option<usize>; 2]> {
        self.check(rank)?;
        let (named, count) = (index as isize, self.axes.len());
        ensure!(index < count, Dims, "there is no dimension {named} in a grid of {count} dimensions");
        Ok(self.either_side(rank, index, distance))
    }

    /// The slice through `rank` that spans the dimensions to `keep`, and the ranks that are in it.
    pub(crate) fn slice(&self, rank: usize, keep: &[bool]) -> Result<(Self, Vec<usize>)> {
        let (given, needed) = (keep.len(), self.axes.len());
        ensure!(given == needed, Dims, "{given} dimensions were named in a grid of {needed}");
        let slice = Self::new((0..needed).filter(|&index| keep[index]).map(|index| self.axes[index]))?;
        let agrees = |other, index: usize| {
            keep[index] || self.coordinate(other, index) == self.coordinate(rank, index)
        };
        Ok((slice, (0..self.size).filter(|&other| (0..needed).all(|index| agrees(other, index))).collect()))
    }

    pub(crate) fn either_side(&self, rank: usize, index: usize, distance: isize) -> [Option<usize>; 2] {
        let (here, stride) = (self.coordinate(rank, index), self.strides[index]);
        [-1, 1].map(|sign| {
            let there = self.axes[index].wrap(here as i128 + sign * distance as i128)?;
            Some(rank - here * stride + there * stride)
        })
    }

    pub(crate) fn coordinate(&self, rank: usize, index: usize) -> usize {
        rank / self.strides[index] % self.axes[index].len
    }

    fn check(&self, rank: usize) -> Result<()> {
        let size = self.size;
        ensure!(rank < size, Rank, "there is no rank {} in a grid of {size} ranks", rank as isize);
        Ok(())
    }
}
