//! Heat spreads over a square plate whose top edge is held at 1 and the others at 0.
//!
//! Each rank of a grid has a tile of the plate. In each step it sends its four edges to its
//! neighbours, updates the inside of the tile while they travel, and then updates the rim.
//! The result is the same on any number of ranks.
//!
//! Given the name of a file, it goes on from the plate in that, if there is one, and saves the plate
//! there at the end. The run that resumes may have another number of ranks.

use std::path::{Path, PathBuf};

use shrimpi::op::Max;
use shrimpi::{Block, ErrorClass, File, Grid, Result, Strided};

const PLATE: usize = 96;
const STEPS: u64 = 200;

/// Row by row.
struct Tile {
    rows: usize,
    columns: usize,
    cells: Vec<f64>,
}

/// The cells just outside a tile. At the plate's edge nothing is received, so they keep their value.
struct Halo {
    above: Vec<f64>,
    below: Vec<f64>,
    left: Vec<f64>,
    right: Vec<f64>,
}

fn main() -> Result<()> {
    let grid = shrimpi::init()?.grid([0, 0], [false, false])?;
    let corner = |step| [0, 1].map(|axis| (grid.coords()[axis] + step) * PLATE / grid.dims()[axis]);
    let [rows, columns] = [0, 1].map(|axis| corner(1)[axis] - corner(0)[axis]);
    assert!(rows > 0 && columns > 0, "there are more ranks along an axis than cells");
    let mut tile = Tile { rows, columns, cells: vec![0.0; rows * columns] };
    let mut halo = Halo {
        above: vec![1.0; columns],
        below: vec![0.0; columns],
        left: vec![0.0; rows],
        right: vec![0.0; rows],
    };

    let path = std::env::args_os().nth(1).map(PathBuf::from);
    let block = Block::new([PLATE, PLATE], corner(0), [rows, columns]);
    let before = path.as_ref().map_or(Ok(0), |path| load(&grid, path, block, &mut tile))?;
    let steps = before + STEPS;

    let mut next = tile.cells.clone();
    for _ in 0..STEPS {
        step(&grid, &tile, &mut halo, &mut next)?;
        std::mem::swap(&mut tile.cells, &mut next);
    }
    if let Some(path) = &path {
        save(&grid, path, block, &tile, steps)?;
    }

    let change = tile.cells.iter().zip(&next).map(|(new, old)| (new - old).abs()).fold(0.0, f64::max);
    let change = grid.allreduce_value(change, Max)?;
    let heat = grid.allreduce_value(tile.cells.iter().sum::<f64>(), shrimpi::op::Sum)?;
    if grid.rank() == 0 {
        println!("after {steps} steps the heat is {heat:.6}, and the largest change was {change:.6e}");
    }
    Ok(())
}

/// The file holds the number of steps, and then the plate. Returns the former.
fn load(grid: &Grid<2>, path: &Path, block: Block<2>, tile: &mut Tile) -> Result<u64> {
    let mut file = match File::open(grid, path) {
        Err(error) if error.class() == ErrorClass::NoSuchFile => return Ok(0),
        file => file?,
    };
    let mut steps = 0_u64;
    file.read(0, Block::new([1], [0], [1]), &mut steps)?;
    file.read(8, block, &mut tile.cells)?;
    Ok(steps)
}

/// The old file is replaced only by a whole new one.
fn save(grid: &Grid<2>, path: &Path, block: Block<2>, tile: &Tile, steps: u64) -> Result<()> {
    let mut draft = path.as_os_str().to_owned();
    draft.push(".new");
    let (mut file, is_first) = (File::create(grid, &draft)?, grid.rank() == 0);
    let header: &[u64] = if is_first { &[steps] } else { &[] };
    file.write(0, Block::new([1], [0], [header.len()]), header)?;
    file.write(8, block, &tile.cells)?;
    file.close()?;
    if is_first {
        std::fs::rename(&draft, path)?;
    }
    Ok(())
}

fn step(grid: &Grid<2>, tile: &Tile, halo: &mut Halo, next: &mut [f64]) -> Result<()> {
    let Tile { rows, columns, ref cells } = *tile;
    let ((up, down), (left, right)) = (grid.shift(0, 1), grid.shift(1, 1));
    let first_column = Strided::new(&cells[..], rows, 1, columns)?;
    let last_column = Strided::new(&cells[columns - 1..], rows, 1, columns)?;

    grid.scope(|scope| {
        scope.recv(&mut halo.above, up, 0)?;
        scope.recv(&mut halo.below, down, 0)?;
        scope.recv(&mut halo.left, left, 0)?;
        scope.recv(&mut halo.right, right, 0)?;
        scope.send(&cells[..columns], up, 0)?;
        scope.send(&cells[(rows - 1) * columns..], down, 0)?;
        scope.send(&first_column, left, 0)?;
        scope.send(&last_column, right, 0)?;
        // The inside needs no halo. Using one here would not compile.
        for at in (1..rows - 1).flat_map(|row| row * columns + 1..(row + 1) * columns - 1) {
            next[at] = (cells[at - columns] + cells[at + columns] + cells[at - 1] + cells[at + 1]) / 4.0;
        }
        Ok(())
    })?;

    let across = (0..columns).flat_map(|column| [(0, column), (rows - 1, column)]);
    for (row, column) in across.chain((0..rows).flat_map(|row| [(row, 0), (row, columns - 1)])) {
        let at = row * columns + column;
        let above = if row == 0 { halo.above[column] } else { cells[at - columns] };
        let below = if row == rows - 1 { halo.below[column] } else { cells[at + columns] };
        let before = if column == 0 { halo.left[row] } else { cells[at - 1] };
        let after = if column == columns - 1 { halo.right[row] } else { cells[at + 1] };
        next[at] = (above + below + before + after) / 4.0;
    }
    Ok(())
}
