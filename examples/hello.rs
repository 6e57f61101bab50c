//! Each rank says who it is: `mpiexec -n 3 hello`.

fn main() -> shrimpi::Result<()> {
    let world = shrimpi::init()?;
    println!("rank {} of {}", world.rank(), world.size());
    Ok(())
}
