//! As `mistakes.c`.

fn main() -> shrimpi::Result<()> {
    let world = shrimpi::init()?;
    match (&*std::env::args().nth(1).expect("the name of a case"), world.rank()) {
        ("fatal", 0) => world.send(&0, 7, 0)?,                      /* fatal */
        ("deadlock", rank) => _ = world.recv(&mut 0, 1 - rank, 0)?, /* deadlock */
        ("roots", rank) => world.bcast(&mut 0, rank)?,              /* roots */
        _ => {}
    }
    Ok(())
}
