//! Programs with one mistake each, as in `broken.c`. The argument picks one.

use shrimpi::op::{Max, Sum};
use shrimpi::{Any, Comm, Result};

fn exchange(world: &Comm, count: usize) -> Result<()> {
    let (mut numbers, other) = (vec![0; count], 1 - world.rank());
    world.send(&numbers, other, 0)?;
    world.recv(&mut numbers, other, 0).map(drop)
}

fn main() -> Result<()> {
    let world = shrimpi::init()?;
    let rank = world.rank();
    let get = |from: usize, tag: i32| world.recv_value::<i32>(from, tag).map(drop);
    let cycle = || get((rank + 1) % world.size(), 7);
    let case = std::env::args().nth(1).expect("the name of a case");
    let twin = (case == "wrong_communicator").then(|| world.dup()).transpose()?;
    match (&*case, rank) {
        ("cycle", _) => cycle(),
        ("joined_thread", _) => std::thread::scope(|scope| {
            scope.spawn(cycle);
            Ok(())
        }),
        ("head_to_head", 0 | 1) => exchange(&world, 1 << 20),
        ("needs_buffering", 0 | 1) => exchange(&world, 1),
        ("wrong_tag" | "wrong_source" | "wrong_communicator", 0) => world.send(&0, 1, 1),
        ("wrong_tag", 1) => get(0, 2),
        ("wrong_source", 1) => world.probe::<i32>(2, 1).map(drop),
        ("wrong_communicator", 1) => twin.expect("it was made").recv_value::<i32>(Any, Any).map(drop),
        ("missing_barrier", 0 | 2) | ("other_kind", 1) => world.barrier(),
        ("never_sent", 0) => {
            let [mut first, mut second] = [0, 0];
            world.scope(|scope| scope.recv(&mut first, 1, 5).and(scope.recv(&mut second, 2, 5)).map(drop))
        }
        ("other_kind", _) => world.bcast(&mut 0, 0),
        ("other_root", _) => world.bcast(&mut 0, usize::from(rank == 1)),
        ("other_size", _) => world.bcast(&mut vec![0; 2 + usize::from(rank == 1)], 0),
        ("other_operation", 1) => world.allreduce_value(1, Max).map(drop),
        ("other_operation", _) => world.allreduce_value(1, Sum).map(drop),
        ("other_block", _) => world.gatherv(&0, &mut [0; 4], &[1, 1, 2], 0),
        ("other_type", 0) => world.send(&[0f32; 2], 1, 3),
        ("other_type", 1) => world.recv(&mut [0i32; 2], 0, 3).map(drop),
        ("left_request", 1) | ("left_alone", 0) => world.irecv(0, 0, 4).map(std::mem::forget),
        _ => Ok(()),
    }
}
