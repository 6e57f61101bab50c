//! Starts two copies of itself, and has them add up numbers: `cargo run --example spawn`, with
//! shrimpi's mpiexec on `PATH`, or under that mpiexec.

use std::process::Command;

use shrimpi::op::Sum;

fn main() -> shrimpi::Result<()> {
    let world = shrimpi::init()?;
    let (others, is_worker) = match shrimpi::parent() {
        Some(parent) => (parent, true),
        None => (world.spawn(&Command::new(std::env::current_exe()?), 2)?, false),
    };
    // Both jobs as one communicator, with the workers last.
    let all = others.merge(is_worker)?;
    let share: usize = (1..=1000).skip(all.rank()).step_by(all.size()).sum();
    let total = all.allreduce_value(share, Sum)?;
    if all.rank() == 0 {
        println!("{} processes add 1 to 1000 up to {total}", all.size());
    }
    drop(all);
    others.disconnect()
}
