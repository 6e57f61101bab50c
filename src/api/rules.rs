//! What must not compile, for the API to be sound. Each case names the error that it must fail with.
//!
//! A buffer cannot be touched while it is being received into,
//! ```compile_fail,E0503
//! let (world, mut data) = (shrimpi::init().unwrap(), [0; 4]);
//! world.scope(|scope| { scope.recv(&mut data, 0, 0)?; Ok(data[0]) });
//! ```
//! changed while it is being sent, even if the operation is forgotten,
//! ```compile_fail,E0502
//! let (world, mut data) = (shrimpi::init().unwrap(), vec![0; 4]);
//! world.scope(|scope| { std::mem::forget(scope.send(&data, 0, 0)); data.clear(); Ok(()) });
//! ```
//! or die before its scope has waited.
//! ```compile_fail,E0597
//! let world = shrimpi::init().unwrap();
//! world.scope(|scope| { let data = [0; 4]; scope.send(&data, 0, 0).map(drop) });
//! ```
//! A request, which can be forgotten, cannot borrow.
//! ```compile_fail,E0597
//! let (world, mut data) = (shrimpi::init().unwrap(), [0; 4]);
//! std::mem::forget(world.irecv(&mut data[..], 0, 0));
//! ```
//! Nor can it keep its buffers outside itself.
//! ```compile_fail,E0521
//! let (world, mut kept) = (shrimpi::init().unwrap(), Vec::<&mut i32>::new());
//! world.request(0, move |_, data| Ok(kept.push(data)));
//! ```
//! Not every bit pattern is a `bool`, so none can be received in a struct;
//! ```compile_fail,E0277
//! #[derive(Clone, Copy, shrimpi::Data)]
//! struct Flagged(u8, bool);
//! ```
//! nor can a reference, or an enum.
//! ```compile_fail,E0277
//! #[derive(Clone, Copy, shrimpi::Data)]
//! struct Named(&'static str);
//! ```
//! ```compile_fail
//! #[derive(Clone, Copy, shrimpi::Data)]
//! enum Coin { Heads, Tails }
//! ```
//! A shared slice cannot be received into through a view.
//! ```compile_fail,E0277
//! let (world, data) = (shrimpi::init().unwrap(), [0; 4]);
//! world.recv(&mut shrimpi::Strided::new(&data[..], 2, 1, 2).unwrap(), 0, 0);
//! ```
//! A reduction's input, output and operation agree on the type,
//! ```compile_fail,E0271
//! shrimpi::init().unwrap().allreduce(&[1i32], &mut [0f32], shrimpi::op::Sum);
//! ```
//! ```compile_fail,E0277
//! shrimpi::init().unwrap().allreduce_value(1.5f64, shrimpi::op::BitXor);
//! ```
//! and its input and output are apart.
//! ```compile_fail,E0502
//! let (world, mut data) = (shrimpi::init().unwrap(), [0; 4]);
//! world.allreduce(&data, &mut data, shrimpi::op::Sum);
//! ```
