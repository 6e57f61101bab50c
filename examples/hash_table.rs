//! Counts words in a hash table that is spread over all ranks. No rank ever receives: each claims a
//! bucket with a compare-and-swap, and counts with an atomic sum, wherever the bucket lies.
//!
//! Run it with `mpiexec -n 4 hash_table`, or as `hash_table 64` on so many simulated ranks.

use shrimpi::op::Sum;
use shrimpi::sim::Simulator;
use shrimpi::window::{Epoch, Keep};
use shrimpi::{Comm, Result};

/// At each rank. A bucket is a key, or 0 while it is free, and then a count.
const BUCKETS: usize = 256;
const TEXT: &str = "a shrimp is small and a shrimp is quick and a window is a way to a neighbour";

/// The FNV-1a hash, which here stands for the word.
fn key(word: &str) -> u64 {
    word.bytes()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// The rank and the index of the count for `key`, in the first bucket that has that key or is free.
fn bucket(table: &Epoch<'_, u64>, ranks: usize, key: u64) -> Result<(usize, usize)> {
    let all = ranks * BUCKETS;
    for place in (0..all).map(|probe| (key as usize % all + probe) % all) {
        let (rank, index) = (place / BUCKETS, place % BUCKETS * 2);
        if [0, key].contains(&table.compare_and_swap(0, key, rank, index)?) {
            return Ok((rank, index + 1));
        }
    }
    panic!("the table is full");
}

/// Every rank adds the text. Gives how often all of them have had `word`.
fn count(world: &Comm, word: &str) -> Result<u64> {
    world.window(2 * BUCKETS)?.lock_all(|table| {
        for word in TEXT.split(' ') {
            let (rank, index) = bucket(table, world.size(), key(word))?;
            table.accumulate(&1u64, Sum, rank, index)?;
        }
        table.flush()?;
        world.barrier()?;
        let (rank, index) = bucket(table, world.size(), key(word))?;
        table.fetch_and_op(0, Keep, rank, index)
    })
}

fn main() -> Result<()> {
    if let Some(ranks) = std::env::args().nth(1) {
        let outcome =
            Simulator::new(ranks.parse().expect("a number of ranks")).run(|world| count(world, "shrimp"));
        println!(
            "{ranks} ranks have had \"shrimp\" {} times, in {:?}",
            outcome.results[0].clone()?,
            outcome.time()
        );
        return Ok(());
    }
    let world = shrimpi::init()?;
    let times = count(&world, "shrimp")?;
    if world.rank() == 0 {
        println!("{} ranks have had \"shrimp\" {times} times", world.size());
    }
    Ok(())
}
