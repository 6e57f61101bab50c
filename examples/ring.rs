//! A list goes once round the ranks, and each adds its name: blocking sends and receives.

fn main() -> shrimpi::Result<()> {
    let world = shrimpi::init()?;
    let (rank, size) = (world.rank(), world.size());
    let (left, right) = ((rank + size - 1) % size, (rank + 1) % size);

    if rank == 0 {
        // This send does not wait, so the ring also works when rank 0 is its own neighbour.
        let mut first = world.isend(vec![rank], right, 0)?;
        let (visited, _) = world.recv_vec::<usize>(left, 0)?;
        first.wait()?;
        println!("the message has visited {visited:?}");
    } else {
        let (mut visited, _) = world.recv_vec(left, 0)?;
        visited.push(rank);
        world.send(&visited, right, 0)?;
    }
    Ok(())
}
