//! Sorts numbers that are spread over the ranks: samples choose a range for each rank, and an
//! all-to-all sends every number to the rank of its range.

use shrimpi::op::Sum;

const EACH: usize = 100_000;

fn main() -> shrimpi::Result<()> {
    let world = shrimpi::init()?;
    let size = world.size();
    let scramble = |index: usize| (index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    let mut numbers: Vec<u64> = (world.rank() * EACH..).take(EACH).map(scramble).collect();
    numbers.sort_unstable();

    let samples: Vec<u64> = (0..size).map(|part| numbers[part * EACH / size]).collect();
    let mut all_samples = vec![0; size * size];
    world.allgather(&samples, &mut all_samples)?;
    all_samples.sort_unstable();

    // Rank r takes the numbers from sample r × size up to the next such sample.
    let mut cuts: Vec<usize> = all_samples
        .iter()
        .step_by(size)
        .map(|&least| numbers.partition_point(|&number| number < least))
        .collect();
    cuts.push(EACH);
    let outgoing: Vec<usize> = cuts.windows(2).map(|cut| cut[1] - cut[0]).collect();
    let mut incoming = vec![0; size];
    world.alltoall(&outgoing, &mut incoming)?;
    let mut mine = vec![0; incoming.iter().sum()];
    world.alltoallv(&numbers, &outgoing, &mut mine, &incoming)?;
    mine.sort_unstable();

    // A closure reduces in rank order, so it can check that each rank's range follows the last.
    let join = |a: [u64; 3], b: [u64; 3]| [a[0], b[1], a[2] + b[2] + u64::from(a[1] > b[0])];
    let [_, _, faults] = world.allreduce_value([mine[0], mine[mine.len() - 1], 0], join)?;
    let total = world.allreduce_value(mine.len(), Sum)?;
    if world.rank() == 0 {
        println!("{total} numbers are sorted, with {faults} ranks out of order");
    }
    Ok(())
}
