//! Ranks arranged in a grid (MPI 4.1 §8.5.1).

use shrimpi_core::{Call, Result};
use shrimpi_topology::{Arrange, Axis, Cartesian, balance};

use super::comm::{from_core, member};
use crate::Comm;

/// A communicator whose ranks form a grid of `N` dimensions, with the last coordinate changing
/// fastest. Its neighbours are, for each axis in turn, the rank before and the rank after.
///
/// ```
/// # let world = shrimpi::init()?;
/// let grid = world.grid([0, 0], [true, false])?; // as square as can be, and a ring along axis 0
/// let (above, below) = grid.shift(0, 1);
/// let mut from_above = 0;
/// grid.sendrecv((&grid.rank(), below, 0), (&mut from_above, above, 0))?;
/// assert_eq!(Some(from_above), above);
/// # Ok::<(), shrimpi::Error>(())
/// ```
#[derive(Clone, Debug, derive_more::Deref)]
pub struct Grid<const N: usize>(Comm);

impl Comm {
    /// Arranges all the ranks in a grid with these `dims`, whose axes wrap around where `periodic`.
    /// Each 0 in `dims` is chosen to make the grid as even as can be. Collective.
    pub fn grid<const N: usize>(&self, mut dims: [usize; N], periodic: [bool; N]) -> Result<Grid<N>> {
        balance(self.size(), &mut dims)?;
        let shape =
            Cartesian::new(dims.into_iter().zip(periodic).map(|(len, periodic)| Axis { len, periodic }))?;
        self.call(&Call("MPI_Cart_create"), |comm| comm.with_grid(shape)).map(member).map(Grid)
    }
}

impl<const N: usize> Grid<N> {
    fn shape(&self) -> &Cartesian {
        self.0.core.grid().expect("it was made with a grid")
    }

    /// The number of ranks along each axis.
    pub fn dims(&self) -> [usize; N] {
        std::array::from_fn(|axis| self.shape().axes[axis].len)
    }

    /// This rank's coordinates.
    pub fn coords(&self) -> [usize; N] {
        self.coords_of(self.rank()).expect("a rank is in its own grid")
    }

    /// The coordinates of `rank`, if there is such a rank.
    pub fn coords_of(&self, rank: usize) -> Option<[usize; N]> {
        self.shape().coordinates(rank).ok()?.try_into().ok()
    }

    /// The rank at `coords`, which wrap around on periodic axes; `None` past an edge.
    pub fn rank_at(&self, coords: [isize; N]) -> Option<usize> {
        self.shape().rank(&coords).ok()
    }

    /// The ranks `distance` steps before and after this one along `axis`; `None` past an edge, which
    /// sends and receives take to mean nobody.
    ///
    /// # Panics
    /// If `axis` is not below `N`.
    #[track_caller]
    pub fn shift(&self, axis: usize, distance: isize) -> (Option<usize>, Option<usize>) {
        self.shape().shift(self.rank(), axis, distance).expect("the axis is one of the grid's").into()
    }

    /// The slice through this rank along the axes to `keep`, such as its row (`MPI_Cart_sub`). Collective.
    pub fn slice(&self, keep: [bool; N]) -> Result<Comm> {
        self.0.call(&Call("MPI_Cart_sub"), |comm| comm.subgrid(&keep)).map(from_core)
    }
}
