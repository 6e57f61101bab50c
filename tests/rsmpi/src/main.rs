use mpi::collective::SystemOperation;
use mpi::traits::*;

fn main() {
    let universe = mpi::initialize().expect("MPI starts");
    let (world, mut total) = (universe.world(), 0);
    let (next, size) = (world.process_at_rank((world.rank() + 1) % world.size()), world.size());
    let (before, _): (i32, _) = mpi::point_to_point::send_receive(&world.rank(), &next, &world.any_process());
    world.all_reduce_into(&before, &mut total, SystemOperation::sum());
    if world.rank() == 0 {
        println!("{size} ranks add up to {total}");
    }
}
