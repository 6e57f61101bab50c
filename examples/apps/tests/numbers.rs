//! The types of other crates, on simulated ranks.

use half::{bf16, f16};
use ndarray::{ArcArray, Array, Array2, s};
use num_complex::Complex32;
use shrimpi::op::{Max, Product, Sum};
use shrimpi::sim::Simulator;

#[derive(Clone, Copy, Debug, PartialEq, shrimpi::Data)]
struct Mode {
    index: u8,
    amplitude: Complex32,
}

#[test]
fn numbers_are_sent_and_reduced() {
    Simulator::new(4).run(|world| {
        assert_eq!(world.allreduce_value(Complex32::I, Product), Ok(Complex32::ONE));
        let own = world.rank() as f32 - 1.5;
        assert_eq!(world.allreduce_value([f16::from_f32(own + 2.); 2], Sum), Ok([f16::from_f32(8.); 2]));
        assert_eq!(world.allreduce_value([bf16::from_f32(own + 2.); 2], Sum), Ok([bf16::from_f32(8.); 2]));
        assert_eq!(world.allreduce_value(bf16::from_f32(own), Max), Ok(bf16::from_f32(1.5)));
        let mode = |rank| Mode { index: rank as u8, amplitude: Complex32::new(1., rank as f32) };
        assert_eq!(world.allgather_value(mode(world.rank())), Ok((0..4).map(mode).collect()));
    });
}

#[test]
fn views_go_in_the_order_of_their_indices() {
    Simulator::new(2).chaos().run(|world| {
        let cube = Array::from_shape_fn((4, 5, 6), |(i, j, k)| 100 * i + 10 * j + k);
        let view = cube.slice(s![..;-2, 3, 1..;2]).reversed_axes();
        let mut shared = ArcArray::zeros((3, 2));
        let other = shared.clone();
        world.sendrecv((&view, 1 - world.rank(), 0), (&mut shared, 1 - world.rank(), 0)).unwrap();
        assert_eq!((shared.view(), other.sum()), (view, 0));

        let mut sums = Array2::zeros((6, 4));
        world.allreduce(&view, &mut sums.slice_mut(s![..;2, ..;-2]), Sum).unwrap();
        assert_eq!((sums.slice(s![..;2, ..;-2]), sums.sum()), ((&view * 2).view(), 2 * view.sum()));
        let mut rows = [0usize; 6];
        world
            .sendrecv(
                (&view.row(0).broadcast((3, 2)).unwrap(), world.rank(), 0),
                (&mut rows, world.rank(), 0),
            )
            .unwrap();
        assert_eq!(rows, [331, 131, 331, 131, 331, 131]);
    });
}
