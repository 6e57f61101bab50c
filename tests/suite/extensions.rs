//! Algorithms and transports from outside, and Rust and C on one runtime.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use shrimpi::algorithm::{Algorithm, Case, Kind, Team};
use shrimpi::op::Sum;
use shrimpi::sim::Simulator;
use shrimpi::{Comm, Result};

use crate::support::c::{Abi, Test, compile};
use crate::support::{Run, command, example, mpiexec, source, stage, target, tool, wheel};

const KINDS: [Kind; 9] = {
    use Kind::*;
    [Reduce, ReduceScatter, Scan, Exscan, Gather, Scatter, Allgatherv, Alltoallv, Neighbors]
};
static CALLS: [AtomicUsize; KINDS.len()] = [const { AtomicUsize::new(0) }; KINDS.len()];

/// The plainest way to do the kind of this number.
struct Naive<const N: usize>;

impl<const N: usize> Algorithm for Naive<N> {
    const KIND: Kind = KINDS[N];

    async fn run(&self, team: &Team<'_>) {
        CALLS[N].fetch_add(1, Relaxed);
        let (rank, root, data) = (team.rank(), team.root(), team.data());
        let (all, others) = (team.among(0..team.size()).unwrap(), (0..team.size()).filter(|&it| it != rank));
        match Self::KIND {
            Kind::Reduce => all.reduce(root, data).await,
            Kind::ReduceScatter => all.allreduce(data).await,
            Kind::Scan | Kind::Exscan => {
                let (before, own) = (team.scratch(data.len()), team.scratch(data.len()));
                team.write(own, &team.read(data));
                if rank > 0 {
                    team.recv(rank - 1, before).await;
                    team.combine(before, own);
                }
                team.copy(if Self::KIND == Kind::Scan { own } else { before }, data);
                (rank + 1 < team.size()).then(|| team.send(rank + 1, own));
            }
            Kind::Gather if rank != root => team.send(root, data).await,
            Kind::Gather => others.for_each(|it| _ = team.recv(it, team.block(it))),
            Kind::Scatter if rank != root => team.recv(root, data).await,
            Kind::Scatter => others.for_each(|it| _ = team.send(it, team.outgoing(it))),
            Kind::Allgatherv => {
                others.for_each(|it| _ = (team.recv(it, team.block(it)), team.send(it, team.block(rank))))
            }
            Kind::Alltoallv => (0..team.size())
                .for_each(|it| _ = (team.recv(it, team.block(it)), team.send(it, team.outgoing(it)))),
            _ => {
                team.receives().iter().for_each(|&(block, from)| _ = team.recv(from, team.block(block)));
                team.sends().iter().for_each(|&(block, to)| _ = team.send(to, team.outgoing(block)));
            }
        }
    }
}

/// The results of a call of each of those kinds.
fn results(world: &Comm) -> Result<[[usize; 10]; 9]> {
    let (rank, counts, mut all) = (world.rank(), [1, 2, 3, 4], [[0; 10]; 9]);
    let input: [usize; 10] = std::array::from_fn(|at| 10 * rank + at);
    let [a, b, c, d, e, f, g, h, i] = &mut all;
    world.reduce(&input, a, |left: usize, right| left.max(right), 2)?;
    world.reduce_scatter(&input, &counts, &mut b[..=rank], Sum)?;
    world.scan(&input, c, Sum)?;
    world.exscan(&input, d, Sum)?;
    world.gatherv(&input[..=rank], e, &counts, 1)?;
    world.scatterv(&input, &counts, &mut f[..=rank], 3)?;
    world.allgatherv(&input[..=rank], g, &counts)?;
    let halves = counts.map(|count| (count + rank + 1) / 4);
    let len = halves.iter().sum();
    world.alltoallv(&input[..len], &halves, &mut h[..len], &halves)?;
    world.grid([2, 2], [true, false])?.neighbor_alltoall(&input[..8], &mut i[..8])?;
    Ok(all)
}

#[test]
fn every_kind_of_collective_can_be_replaced() {
    let run = |simulator: Simulator| simulator.run(|world| results(world).unwrap()).results;
    let expected = run(Simulator::new(4));
    for seed in 0..8 {
        let own = Simulator::new(4).chaos().seed(seed).algorithm(Naive::<0>).algorithm(Naive::<1>);
        let own = own.algorithm(Naive::<2>).algorithm(Naive::<3>).algorithm(Naive::<4>).algorithm(Naive::<5>);
        assert_eq!(run(own.algorithm(Naive::<6>).algorithm(Naive::<7>).algorithm(Naive::<8>)), expected);
    }
    assert!(CALLS.iter().all(|count| count.load(Relaxed) >= 8 * 4), "{CALLS:?}");
}

/// A wrong broadcast of short data, which shows that it has run.
struct Filler(&'static str);

impl Algorithm for Filler {
    const KIND: Kind = Kind::Bcast;

    fn name(&self) -> String {
        self.0.into()
    }

    fn accepts(&self, case: &Case) -> bool {
        case.bytes == Some(1)
    }

    async fn run(&self, team: &Team<'_>) {
        team.write(team.data(), &self.0.as_bytes()[..1]);
    }
}

#[test]
fn algorithms_are_chosen_by_name_and_may_decline() {
    let both = || Simulator::new(2).algorithm(Filler("one")).algorithm(Filler("two"));
    let run = |simulator: Simulator, len| {
        let bcast = |world: &Comm, mut data: Vec<u8>| world.bcast(&mut data, 0).map(|()| data[0]).unwrap();
        simulator.run(|world| bcast(world, vec![b'0' + world.rank() as u8; len])).results[1]
    };
    assert_eq!([run(both(), 1), run(both(), 2)], *b"t0");
    let chosen = ["bcast=one", "bcast=flat", "bcast=auto"].map(|list| run(both().choose(list).unwrap(), 1));
    assert_eq!(chosen, *b"o00");
    let refusal = both().choose("bcast=three").err().unwrap().to_string();
    assert!(refusal.contains("binomial") && refusal.contains("one, two"), "{refusal}");
}

#[test]
fn prebuilt_imb_and_the_c_tests_run_an_outside_broadcast() {
    stage();
    let library = format!("LD_PRELOAD={}", target().join("checked/libmpi_two_level.so").display());
    let job = |ranks, choice| {
        let mut job = mpiexec(ranks, "shm");
        job.args(["--simulate", "-ppn", "2", "-x", &library]).env("SHRIMPI_ALGORITHMS", choice);
        job
    };
    for (choice, is_ours) in [("auto", true), ("bcast=hierarchical", true), ("bcast=binomial", false)] {
        let mut imb = job(8, choice);
        let imb = imb.arg(wheel("imb").join("IMB-MPI1")).args("-npmin 8 -iter 2 -msglog 9 Bcast".split(' '));
        let imb = imb.run().ok();
        assert_eq!(imb.stderr.contains("the hierarchical broadcast runs on 4 hosts"), is_ours, "{imb}");
    }
    let test = Test::all().into_iter().find(|test| test.name == "collectives").unwrap();
    job(5, "auto").arg(test.program(Abi::Mpich)).run().ok();
    let real = mpiexec(3, "shm").args(["-x", &library]).arg(test.program(Abi::Mpich)).run().ok();
    assert!(real.stderr.contains("the hierarchical broadcast runs on 1 hosts"), "{real}");
}

#[test]
fn a_transport_wraps_the_built_in_ones_or_serves_some_peers() {
    for transport in ["shm", "tcp"] {
        let job = mpiexec(3, transport).arg(example("counting")).run().ok();
        assert!(
            job.stdout.lines().filter(|line| line.ends_with(&format!("bytes by {transport}"))).count() == 3,
            "{job}"
        );
    }
    let mut job = mpiexec(3, "shm");
    let job = job.env("SHRIMPI_STATS", "1").arg(example("custom_transport")).arg("odd").run().ok();
    assert_eq!(job.stdout, "100000 sums of 6 came by datagram\n");
    assert_eq!(job.stderr.matches("shm_messages=0 ").count(), 1, "{job}");
}

#[test]
fn rust_and_c_share_communicators_whichever_has_main() {
    assert_eq!(
        mpiexec(4, "shm").arg(example("calls_c")).run().ok().stdout,
        "the totals of the halves are [2, 4, 2, 4]\n"
    );
    let (folder, built) = (tempfile::tempdir().unwrap(), target().join("checked"));
    let program = folder.path().join("main");
    let mut mpicc = tool("mpicc");
    mpicc.arg(source("examples/with_c/main.c")).arg(built.join("libexample_with_c.so"));
    mpicc.arg("-o").arg(&program).run().ok();
    let job = mpiexec(3, "shm").arg(&program).run().ok();
    assert_eq!(
        job.sorted_lines()[..2],
        ["the largest in the half of rank 0 is 2", "the largest in the half of rank 1 is 1"]
    );
}

#[test]
fn a_second_runtime_in_a_process_is_refused_at_once() {
    let program = compile("tests/programs/two_runtimes.c", Abi::Mpich);
    let other = stage().join("lib/libmpi_abi.so.1");
    mpiexec(2, "shm").arg(program).arg(other).run().fails_with(&["another copy of shrimpi"]);
}

#[test]
fn a_program_on_rsmpi_runs() {
    let mut cargo = command(env!("CARGO"));
    cargo.args(["build", "--quiet", "--locked", "--manifest-path"]).arg(source("tests/rsmpi/Cargo.toml"));
    let built = target().join("rsmpi");
    cargo.env("MPICC", stage().join("bin/mpicc")).env("CARGO_TARGET_DIR", &built);
    cargo.run_for(crate::support::BUILD_TIME).ok();
    assert_eq!(
        mpiexec(3, "shm").arg(built.join("debug/on-rsmpi")).run().ok().stdout,
        "3 ranks add up to 3\n"
    );
}
