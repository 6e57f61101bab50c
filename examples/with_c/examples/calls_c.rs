//! Passes a communicator to a C library.

#![forbid(unsafe_code)]

use example_with_c::{solver_end, solver_start, solver_total};

fn main() -> shrimpi::Result<()> {
    let world = shrimpi_c::init()?;
    let half = world.split(world.rank() as u32 % 2, 0)?;
    solver_start();
    let total = solver_total(shrimpi_c::to_c(&half)?.raw(), world.rank() as i32);
    solver_end();
    let totals = world.allgather_value(total)?;
    if world.rank() == 0 {
        println!("the totals of the halves are {totals:?}");
    }
    Ok(())
}
