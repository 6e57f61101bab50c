//! A deliberate deadlock: every rank receives before it sends. `mpiexec -n 3 deadlock` ends it, and
//! says who waits for whom. `sendrecv` in place of the two calls would mend it.

fn main() -> shrimpi::Result<()> {
    let world = shrimpi::init()?;
    let (rank, size) = (world.rank(), world.size());
    let (neighbour, _) = world.recv_value::<usize>((rank + size - 1) % size, 0)?;
    world.send(&rank, (rank + 1) % size, 0)?;
    println!("rank {rank} has heard from rank {neighbour}");
    Ok(())
}
