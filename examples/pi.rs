//! π as the area under 4 / (1 + x²): each rank takes some of the strips, and a reduction adds them.

use shrimpi::op::Sum;

const STRIPS: usize = 1_000_000;

fn main() -> shrimpi::Result<()> {
    let world = shrimpi::init()?;
    let width = 1.0 / STRIPS as f64;
    let middles = (world.rank()..STRIPS).step_by(world.size()).map(|strip| (strip as f64 + 0.5) * width);
    let share: f64 = middles.map(|x| width * 4.0 / (1.0 + x * x)).sum();

    let mut pi = 0.0;
    world.reduce(&share, &mut pi, Sum, 0)?;
    if world.rank() == 0 {
        println!("pi is about {pi:.9}");
    }
    Ok(())
}
