//! A two-dimensional FFT of a matrix whose rows are dealt out to the ranks. The transposition between its two
//! passes receives each rank's block straight into a transposed view.

use std::f64::consts::TAU;

use ndarray::{Array2, Array3, ArrayViewMut1};
use num_complex::Complex64;
use shrimpi::op::Sum;

const N: usize = 64;

/// In place, by halves. The length is a power of two.
fn fft(mut line: ArrayViewMut1<Complex64>) {
    let len = line.len();
    if len == 1 {
        return;
    }
    let [mut even, mut odd] =
        [0, 1].map(|first| ndarray::Array1::from_iter(line.iter().skip(first).step_by(2).copied()));
    fft(even.view_mut());
    fft(odd.view_mut());
    for k in 0..len / 2 {
        let turned = odd[k] * Complex64::cis(-TAU * k as f64 / len as f64);
        (line[k], line[k + len / 2]) = (even[k] + turned, even[k] - turned);
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let world = shrimpi::init()?;
    let (ranks, rows) = (world.size(), N / world.size());
    assert!(rows * ranks == N, "the number of ranks must divide {N}");
    let first = world.rank() * rows;
    let wave = |(row, column)| Complex64::cis(TAU * (3 * (first + row) + 5 * column) as f64 / N as f64);
    let mut matrix = Array2::from_shape_fn((rows, N), wave);

    matrix.rows_mut().into_iter().for_each(fft);
    // Both are indexed by [row, rank, column within that rank's block].
    let (blocks, mut turned) = (
        matrix.into_shape_with_order((rows, ranks, rows)).map_err(|error| error.to_string())?,
        Array3::zeros((rows, ranks, rows)),
    );
    world
        .alltoall(&blocks.view().permuted_axes([1, 0, 2]), &mut turned.view_mut().permuted_axes([1, 2, 0]))?;
    let mut spectrum = turned.into_shape_with_order((rows, N)).map_err(|error| error.to_string())?;
    spectrum.rows_mut().into_iter().for_each(fft);

    for ((column, row), peak) in spectrum.indexed_iter().filter(|(_, value)| value.norm() > 1e-6) {
        println!("a peak of {:.3} at ({row}, {})", peak.norm(), first + column);
    }
    let total = world.allreduce_value(spectrum.sum(), Sum)?;
    assert!((total - (N * N) as f64).norm() < 1e-6, "the spectrum adds up to {total}");
    Ok(())
}
