//! A halo exchange in place: each rank has some columns of a matrix, and one more on either side for its
//! neighbours'. All four columns move at once, where they lie.

use ndarray::{Array2, s};
use shrimpi::op::And;

const ROWS: usize = 100;
const COLUMNS: usize = 6;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let world = shrimpi::init()?;
    let (rank, size) = (world.rank(), world.size());
    let (left, right, width) = ((rank + size - 1) % size, (rank + 1) % size, size * COLUMNS);
    let whole = Array2::from_shape_fn((ROWS, COLUMNS + 2), |(row, column)| {
        row * width + (rank * COLUMNS + column + width - 1) % width
    });
    let mut own = Array2::zeros(whole.dim());
    own.slice_mut(s![.., 1..=COLUMNS]).assign(&whole.slice(s![.., 1..=COLUMNS]));

    let (mut west, first, last, mut east) =
        own.multi_slice_mut((s![.., 0], s![.., 1], s![.., -2], s![.., -1]));
    world.try_scope(|scope| -> Result<(), Box<dyn std::error::Error>> {
        let incoming = scope.irecv(&mut west, left, 0)?;
        scope.recv(&mut east, right, 1)?;
        scope.send(&last, right, 0)?;
        scope.send(&first, left, 1)?;
        // Work on the interior would go here. Each halo can be used as soon as it has come.
        let (west, _) = incoming.wait()?;
        if *west == whole.column(0) { Ok(()) } else { Err("the western halo is wrong".into()) }
    })?;

    let is_right = world.allreduce_value(own == whole, And)?;
    if rank == 0 {
        println!("every halo is right: {is_right}");
    }
    Ok(())
}
