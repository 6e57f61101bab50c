//! Latency and bandwidth between ranks 0 and 1: `mpiexec -n 2 pingpong`.

use std::time::{Duration, Instant};

use shrimpi::{Comm, Error, ErrorClass, Result};

const BATCHES: usize = 7;
const BATCH_TIME: Duration = Duration::from_millis(4);

fn main() -> Result<()> {
    let world = shrimpi::init()?;
    if world.size() < 2 {
        return Err(Error::new(ErrorClass::Arg, "a ping-pong takes two ranks: mpiexec -n 2 pingpong"));
    }
    let Some(pair) = world.subset(&[0, 1])? else { return Ok(()) };
    if pair.rank() == 0 {
        println!("{:>10} {:>12} {:>10}", "bytes", "µs one way", "MB/s");
    }
    for bytes in [8, 64, 256, 1 << 10, 4 << 10, 32 << 10, 256 << 10, 1 << 20, 4 << 20] {
        let mut message = vec![0; bytes / 8];
        let mut rounds = 1;
        while bounce(&pair, &mut message, rounds)? < BATCH_TIME {
            rounds *= 2;
        }
        let mut times =
            (0..BATCHES).map(|_| bounce(&pair, &mut message, rounds)).collect::<Result<Vec<_>>>()?;
        times.sort();
        let microseconds = times[BATCHES / 2].as_secs_f64() * 1e6 / (2 * rounds) as f64;
        if pair.rank() == 0 {
            println!("{bytes:>10} {microseconds:>12.3} {:>10.0}", bytes as f64 / microseconds);
        }
    }
    Ok(())
}

/// Rank 0's time for so many round trips. Each message carries a new number, which is checked.
fn bounce(pair: &Comm, message: &mut [u64], rounds: u64) -> Result<Duration> {
    let (rank, last) = (pair.rank(), message.len() - 1);
    pair.barrier()?;
    let began = Instant::now();
    for turn in 0..2 * rounds {
        if turn % 2 == rank as u64 {
            message[last] = turn;
            pair.send(message, 1 - rank, 0)?;
        } else {
            pair.recv(message, 1 - rank, 0)?;
            assert_eq!(message[last], turn);
        }
    }
    let mut seconds = began.elapsed().as_secs_f64();
    pair.bcast(&mut seconds, 0)?;
    Ok(Duration::from_secs_f64(seconds))
}
