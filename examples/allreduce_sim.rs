//! Allreduce algorithms, one of them written here, compared in the simulator. It needs no mpiexec:
//! `allreduce_sim [RANKS]`.

use std::time::Duration;

use shrimpi::algorithm::{Algorithm, Kind, Team};
use shrimpi::op::Sum;
use shrimpi::sim::{Link, Simulator};
use shrimpi::{Error, ErrorClass, Result};

/// Each part of the vector goes round the ring twice: to be reduced, and to be handed out.
///
/// Cost: 2 (p − 1) α + 2 n β (p − 1) / p. It does not keep rank order.
struct Ring;

impl Algorithm for Ring {
    const KIND: Kind = Kind::Allreduce;

    async fn run(&self, team: &Team<'_>) {
        assert!(team.is_commutative());
        let (rank, size) = (team.rank(), team.size());
        let (left, right) = ((rank + size - 1) % size, (rank + 1) % size);
        let part = |back: usize| team.data().part((rank + 2 * size - back) % size, size);
        let spare = team.scratch(team.data().len().div_ceil(size));
        for step in 0..2 * (size - 1) {
            let (send, next) = (team.send(right, part(step)), part(step + 1));
            if step < size - 1 {
                team.recv(left, spare.slice(0..next.len())).await;
                team.combine(spare.slice(0..next.len()), next);
            } else {
                team.recv(left, next).await;
            }
            send.await;
        }
    }
}

fn main() -> Result<()> {
    let ranks = std::env::args().nth(1).map_or(Ok(std::num::NonZero::new(64).unwrap()), |text| text.parse());
    let ranks: usize = ranks.map_err(|_| Error::new(ErrorClass::Arg, "usage: allreduce_sim [RANKS]"))?.get();
    let job = Simulator::new(ranks).network(Link::new(Duration::from_micros(2)).bandwidth(1e9));
    let mut jobs = vec![("ring", job.clone().algorithm(Ring))];
    for name in ["doubling", "reduce_bcast", "scatter_allgather"] {
        jobs.push((name, job.clone().choose(&format!("allreduce={name}"))?));
    }

    println!("{:18} {:>8} {:>10} {:>7} {:>9}", format!("{ranks} ranks"), "bytes", "µs", "rounds", "messages");
    for len in [1, 32 << 10] {
        for (name, job) in &jobs {
            let outcome = job.run(|world| {
                let mut numbers = vec![world.rank(); len];
                world.allreduce_in_place(&mut numbers, Sum).unwrap();
                assert!(numbers.iter().all(|&sum| sum == ranks * (ranks - 1) / 2));
            });
            let time = outcome.time().as_secs_f64() * 1e6;
            println!(
                "{name:18} {:>8} {time:>10.1} {:>7} {:>9}",
                len * 8,
                outcome.rounds(),
                outcome.messages()
            );
        }
    }
    Ok(())
}
