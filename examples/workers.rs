//! Rank 0 hands out ranges to search for primes, each to whichever worker has just finished.

use shrimpi::{Any, Comm, Data, Error, ErrorClass, Result};

const LIMIT: u32 = 200_000;
const WORK: i32 = 0;
const STOP: i32 = 1;

#[derive(Clone, Copy, Default, Data)]
struct Task {
    first: u32,
    len: u16,
}

fn main() -> Result<()> {
    let world = shrimpi::init()?;
    match (world.rank(), world.size()) {
        (_, 1) => Err(Error::new(ErrorClass::Arg, "a manager needs workers: mpiexec -n 4 workers")),
        (0, _) => manage(&world),
        _ => work(&world),
    }
}

fn manage(world: &Comm) -> Result<()> {
    let mut tasks = (0..LIMIT).step_by(5000).map(|first| Task { first, len: 5000 });
    let (mut primes, mut working) = (Vec::new(), world.size() - 1);
    while working > 0 {
        // A worker's results, none at first, are also its request for more.
        let (found, status) = world.recv_vec::<u32>(Any, Any)?;
        primes.extend(found);
        match tasks.next() {
            Some(task) => world.send(&task, status.source, WORK)?,
            None => {
                world.send(&(), status.source, STOP)?;
                working -= 1;
            }
        }
    }
    println!("there are {} primes below {LIMIT}", primes.len());
    Ok(())
}

fn work(world: &Comm) -> Result<()> {
    let is_prime = |&n: &u32| n > 1 && (2..=n.isqrt()).all(|divisor| n % divisor != 0);
    let (mut task, mut found) = (Task::default(), Vec::<u32>::new());
    loop {
        world.send(&found, 0, WORK)?;
        if world.recv(&mut task, 0, Any)?.tag == STOP {
            return Ok(());
        }
        found = (task.first..).take(task.len.into()).filter(is_prime).collect();
    }
}
