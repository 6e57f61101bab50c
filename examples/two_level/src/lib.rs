//! An MPI library with a hierarchical broadcast, for unchanged C programs.
//!
//! ```sh
//! cargo build --release -p example-two-level
//! mpiexec -n 4 -env LD_PRELOAD=$PWD/target/release/libmpi_two_level.so IMB-MPI1 Bcast
//! ```
//!
//! `SHRIMPI_ALGORITHMS=bcast=auto` runs the built-in ones for comparison.

use std::collections::HashSet;
use std::sync::Once;

use shrimpi::algorithm::{Algorithm, Case, Kind, Team};

/// Among one leader from each host, and then within each host.
struct Hierarchical;

impl Algorithm for Hierarchical {
    const KIND: Kind = Kind::Bcast;

    fn accepts(&self, case: &Case) -> bool {
        case.size > 2
    }

    async fn run(&self, team: &Team<'_>) {
        // With the root first, it leads its host, and is the first of the leaders.
        let ranks = || (team.root()..team.size()).chain(0..team.root());
        let (mut hosts, here) = (HashSet::new(), team.host_of(team.rank()));
        let leaders = Vec::from_iter(ranks().filter(|&rank| hosts.insert(team.host_of(rank))));
        static FIRST: Once = Once::new();
        if team.rank() == 0 {
            FIRST.call_once(|| eprintln!("the hierarchical broadcast runs on {} hosts", leaders.len()));
        }
        for part in [team.among(leaders), team.among(ranks().filter(|&rank| team.host_of(rank) == here))]
            .iter()
            .flatten()
        {
            part.bcast(0, team.data()).await;
        }
    }
}

shrimpi_c::extend!(shrimpi::Builder::new().algorithm(Hierarchical));
