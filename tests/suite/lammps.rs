//! The LAMMPS wheel computes on shrimpi what it computes on MPICH.

use std::process::Command;

use crate::support::{Run, TRANSPORTS, command, mpiexec, source, wheel};

/// Runs the melt under `launcher`, and returns its table of thermodynamics.
fn melt(mut launcher: Command, ranks: usize) -> Vec<String> {
    launcher.env("OMP_NUM_THREADS", "1").arg(wheel("lammps").join("bin/lmp"));
    let outcome = launcher.args(["-log", "none", "-in"]).arg(source("tests/programs/melt.lammps")).run().ok();
    assert!(outcome.stdout.contains(&format!("on {ranks} procs")), "{outcome}");

    let table = outcome.stdout.lines().map(str::trim).skip_while(|line| !line.starts_with("Step")).skip(1);
    let table: Vec<_> = table.take_while(|line| !line.starts_with("Loop")).map(String::from).collect();
    assert_eq!(table.len(), 7, "{outcome}");
    table
}

fn mpich(ranks: usize) -> Command {
    let home = wheel("mpich");
    let mut mpiexec = command(home.join("bin/mpiexec"));
    mpiexec.env("LD_LIBRARY_PATH", home.join("lib")).env("UCX_TLS", "self,sm");
    mpiexec.args(["-hosts", "localhost", "-iface", "lo", "-n", &ranks.to_string()]);
    mpiexec
}

#[test]
fn melt_gives_the_same_thermodynamics_as_on_mpich() {
    for ranks in [2, 4] {
        let theirs = melt(mpich(ranks), ranks);
        for transport in TRANSPORTS {
            assert_eq!(melt(mpiexec(ranks, transport), ranks), theirs, "on {ranks} ranks over {transport}");
        }
    }
}
