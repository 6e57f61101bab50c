//! `mpiexec --simulate` and `--explore`, and the model behind them.

use std::process::Command;
use std::time::Duration;

use shrimpi::op::Sum;
use shrimpi::sim::Simulator;

use crate::diagnosis::Trace;
use crate::support::c::{Abi, Test, compile};
use crate::support::{Run, command, example, mpiexec, source, tool, wheel};

fn simulate(ranks: usize) -> Command {
    let mut mpiexec = tool("mpiexec");
    mpiexec.args(["--simulate", "-n", &ranks.to_string()]);
    mpiexec
}

#[test]
fn imb_on_256_ranks_takes_the_stated_time_for_an_allreduce() {
    let mut job = simulate(256);
    job.args(["--latency", "5us", "--overhead", "0s", "--bandwidth", "1GB/s"]);
    job.env("SHRIMPI_ALGORITHMS", "allreduce=doubling").arg(wheel("imb").join("IMB-MPI1"));
    let job = job.args("-npmin 256 -iter 2 -msglog 12:12 Allreduce".split(' ')).run().ok();
    let row = job.stdout.lines().find(|line| line.trim_start().starts_with("4096 ")).expect("a row");
    let average: f64 = row.split_whitespace().nth(4).unwrap().parse().unwrap();
    assert!((average / (8. * (5. + 4.096)) - 1.).abs() < 0.1, "{job}");
    assert!(job.stderr.contains("the predicted run time of 256 ranks on 256 hosts"), "{job}");
}

#[test]
fn exploring_finds_a_race_and_its_seed_repeats_it() {
    let race = compile("tests/programs/race.c", Abi::Mpich);
    assert!(simulate(3).arg(&race).run().ok().stdout.starts_with("1 then 2"));
    let found = simulate(3).args(["--explore", "40"]).arg(&race).run().fails_with(&["fails with seed "]);
    let seed = found.stderr.split("fails with seed ").nth(1).unwrap().split(';').next().unwrap();
    for _ in 0..3 {
        let again = simulate(3).args(["--seed", seed]).arg(&race).run();
        assert_eq!((again.status.code(), &again.stdout), (Some(3), &found.stdout), "{again}");
    }
    let right = simulate(3).args(["--explore", "5"]).arg(example("workers")).run().ok();
    assert_eq!(right.stderr, "mpiexec: the job ends well with all 5 seeds\n");
}

#[test]
fn the_c_tests_pass_on_a_model_with_random_delays() {
    // These look at the real heap, host and transports.
    let apart = ["communicator_leaks", "environment", "tools"];
    for test in Test::all().iter().filter(|test| !apart.contains(&&*test.name)) {
        let ranks = test.ranks.iter().find(|&&ranks| ranks > 1).unwrap_or(&1);
        simulate(*ranks).args(["--seed", "1", "-hosts", "one"]).arg(test.program(Abi::Mpich)).run().ok();
    }
}

#[test]
fn python_and_fortran_run_on_the_models_hosts_and_clock() {
    let script = "from mpi4py import MPI\nworld = MPI.COMM_WORLD\nnames = world.gather(MPI.Get_processor_name())\n\
                  world.rank or print(*names, round(MPI.Wtime() / 10) > 0)";
    let mut job = simulate(4);
    job.args(["-ppn", "2", "--latency", "100s"]).arg(wheel("mpi4py").join("bin/python")).args(["-c", script]);
    assert_eq!(job.run().ok().stdout, "host0 host0 host1 host1 True\n");

    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("f08");
    tool("mpifort").arg(source("tests/fortran/f08.f90")).arg("-o").arg(&program).run().ok();
    simulate(3).arg(program).run().ok();
}

#[test]
fn a_simulated_job_is_traced_checked_and_found_in_deadlock() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let job =
        simulate(4).args(["--latency", "1s", "--trace"]).arg(file.path()).arg(example("heat")).run().ok();
    assert_eq!(job.stdout, mpiexec(4, "shm").arg(example("heat")).run().ok().stdout);
    // Each of 200 steps takes a second.
    assert!(Trace::read(file.path()).of("X").any(|call| call["ts"].as_f64() > Some(200e6)));

    let broken = compile("tests/programs/broken.c", Abi::Mpich);
    simulate(3).arg(&broken).arg("cycle").run().fails_with(&["cycle: rank 0 -> rank 1 -> rank 2 -> rank 0"]);
    simulate(3).arg(&broken).arg("missing_barrier").run().fails_with(&["deadlock", "rank 1: finalized"]);
    simulate(3).arg("--check").arg(&broken).arg("other_root").run().fails_with(&["differ in root"]);
    simulate(3).arg(&broken).arg("crash").run().fails_with(&["SIGKILL"]);
}

#[test]
fn a_model_that_is_not_understood_is_refused() {
    simulate(2).args(["--latency", "5", "true"]).run().fails_with(&["such as 1.5us"]);
    mpiexec(2, "shm").args(["--latency", "5us", "true"]).run().fails_with(&["need --simulate"]);
}

#[test]
fn a_host_receives_no_faster_than_its_link() {
    let outcome = Simulator::new(17).run(|world| {
        let mut all = vec![0u8; if world.rank() == 0 { 17 << 20 } else { 0 }];
        world.gatherv(&vec![0u8; 1 << 20], &mut all, &[1 << 20; 17], 0).unwrap();
    });
    let rate = f64::from(16 << 20) / outcome.time().as_secs_f64();
    assert!((12e9..=12.5e9).contains(&rate), "{rate}");
}

#[test]
fn init_and_the_clock_are_those_of_the_simulated_rank() {
    let outcome = Simulator::new(3).run(|rank| {
        rank.compute(Duration::from_secs(7));
        let world = shrimpi::init().unwrap();
        (world.rank(), world.size(), shrimpi::time().as_secs())
    });
    assert_eq!(outcome.results, [(0, 3, 7), (1, 3, 7), (2, 3, 7)]);
}

/// It runs itself as a process of its own, to be alone in its peak of memory.
#[test]
#[ignore = "it takes a minute"]
fn long_an_allreduce_on_65536_ranks_fits_in_4_gib() {
    const RANKS: usize = 1 << 16;
    if std::env::var_os("SHRIMPI_TEST_ALONE").is_none() {
        let mut alone = command(std::env::current_exe().unwrap());
        alone.env("SHRIMPI_TEST_ALONE", "1").args(["--ignored", "on_65536_ranks"]);
        return assert!(alone.run_for(Duration::from_secs(900)).ok().stdout.contains("1 passed"));
    }
    Simulator::new(RANKS).run(|world| assert_eq!(world.allreduce_value(1, Sum), Ok(RANKS)));
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
    println!("{peak:?} KiB");
    assert!(peak.unwrap().parse::<usize>().unwrap() < 4 << 20);
}
