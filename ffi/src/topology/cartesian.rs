//! Cartesian topologies.

use shrimpi_topology::{Arrange, Axis, Cartesian, Topology, balance};

use super::{map, settle, store};
use crate::comm::create::derive;
use crate::group::{numbers, rank_or};
use crate::prelude::*;

/// A grid's number of dimensions, their lengths, and whether each is periodic.
pub struct Grid(pub c_int, pub In<c_int>, pub In<c_int>);

impl Grid {
    fn axes(self) -> Result<Vec<Axis>> {
        let periods = self.2.slice(self.0.natural(MPI_ERR_DIMS, "number of dimensions")?)?;
        Ok(numbers(self.1, self.0)?.zip(periods).map(|(len, &it)| Axis { len, periodic: it != 0 }).collect())
    }
}

/// The grid of `comm`, if arrays of `maxdims` items can describe it.
fn grid_within<'call>(comm: MPI_Comm, maxdims: c_int) -> Result<&'call Cartesian> {
    let grid = comm.get()?.core.grid()?;
    let ndims = grid.axes.len() as c_int;
    ensure!(ndims <= maxdims, MPI_ERR_ARG, "the grid has {ndims} dimensions, and maxdims is {maxdims}");
    Ok(grid)
}

/// Fills in the zeroes of `dims` to make the most even grid of `nnodes` ranks.
pub fn MPI_Dims_create(nnodes: c_int, ndims: c_int, dims: Out<c_int>) -> Result {
    let mut lengths: Vec<_> = dims
        .slice(ndims.natural(MPI_ERR_DIMS, "number of dimensions")?)?
        .iter()
        .map(|&len| len as usize)
        .collect();
    balance(nnodes as usize, &mut lengths)?;
    store(dims, ndims, lengths.into_iter())
}

/// Arranges a communicator's first ranks as a grid.
pub fn MPI_Cart_create(comm_old: MPI_Comm, grid: Grid, reorder: c_int, comm_cart: New<MPI_Comm>) -> Result {
    let grid = Cartesian::new(grid.axes()?)?;
    derive(comm_old, MPI_INFO_NULL, comm_cart, |core| settle(core.with_grid(grid)?, reorder))
}

/// The rank that `MPI_Cart_create` would give this process, or `MPI_UNDEFINED`.
pub fn MPI_Cart_map(comm: MPI_Comm, grid: Grid, newrank: Out<c_int>) -> Result {
    let (core, axes) = (&comm.get()?.core, grid.axes()?);
    // A grid with an empty dimension cannot be created, but programs do ask for their place in it.
    if axes.iter().map(|axis| axis.len as isize).min() == Some(0) {
        return newrank.set(rank_or(core.place_among(0)?, MPI_UNDEFINED));
    }
    let grid = Cartesian::new(axes)?;
    core.place_among(grid.size)?;
    map(core, Topology::Cartesian(grid), newrank)
}

/// The slice of a grid through this rank. With no dimension left, each rank is a grid of its own.
pub fn MPI_Cart_sub(comm: MPI_Comm, remain_dims: In<c_int>, newcomm: New<MPI_Comm>) -> Result {
    let remain = remain_dims.slice(comm.get()?.core.grid()?.axes.len())?;
    let keep: Vec<_> = remain.iter().map(|&flag| flag != 0).collect();
    derive(comm, MPI_INFO_NULL, newcomm, |core| core.subgrid(&keep))
}

/// The number of a grid's dimensions.
pub fn MPI_Cartdim_get(comm: MPI_Comm, ndims: Out<c_int>) -> Result {
    ndims.set(comm.get()?.core.grid()?.axes.len() as c_int)
}

/// A grid's dimensions, and this process's coordinates.
pub fn MPI_Cart_get(
    comm: MPI_Comm,
    maxdims: c_int,
    dims: Out<c_int>,
    periods: Out<c_int>,
    coords: Out<c_int>,
) -> Result {
    let axes = &grid_within(comm, maxdims)?.axes;
    store(dims, maxdims, axes.iter().map(|axis| axis.len))?;
    store(periods, maxdims, axes.iter().map(|axis| axis.periodic.into()))?;
    MPI_Cart_coords(comm, comm.get()?.core.rank() as c_int, maxdims, coords)
}

/// The coordinates of a rank.
pub fn MPI_Cart_coords(comm: MPI_Comm, rank: c_int, maxdims: c_int, coords: Out<c_int>) -> Result {
    store(coords, maxdims, grid_within(comm, maxdims)?.coordinates(rank as usize)?.into_iter())
}

/// The rank at some coordinates.
pub fn MPI_Cart_rank(comm: MPI_Comm, coords: In<c_int>, rank: Out<c_int>) -> Result {
    let grid = comm.get()?.core.grid()?;
    let coordinates: Vec<_> = coords.slice(grid.axes.len())?.iter().map(|&at| at as isize).collect();
    rank.set(grid.rank(&coordinates)? as c_int)
}

/// The ranks `disp` steps before and after this one in a dimension; `MPI_PROC_NULL` past an edge.
pub fn MPI_Cart_shift(
    comm: MPI_Comm,
    direction: c_int,
    disp: c_int,
    rank_source: Out<c_int>,
    rank_dest: Out<c_int>,
) -> Result {
    let core = &comm.get()?.core;
    let [before, after] = core.grid()?.shift(core.rank(), direction as usize, disp as isize)?;
    rank_source.set(rank_or(before, MPI_PROC_NULL))?;
    rank_dest.set(rank_or(after, MPI_PROC_NULL))
}
