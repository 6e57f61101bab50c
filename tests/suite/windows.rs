//! Windows: the model, targets that are away, counts under contention, leaks, and reports.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use crate::launch::PATIENCE;
use crate::launch::cluster::Cluster;
use crate::support::c::{Abi, compile};
use crate::support::{Run, TRANSPORTS, command, example, mpiexec};

fn program() -> PathBuf {
    compile("tests/programs/windows.c", Abi::Mpich)
}

fn job(ranks: usize, transport: &str, flags: &[&str], case: &str) -> Command {
    let mut job = mpiexec(ranks, transport);
    job.args(flags).arg(program()).arg(case);
    job
}

fn agree_with_the_model(simulated: u64, real: u64) {
    let passes = |job: &mut Command, mode: &str, seeds: u64| {
        let outcome = job.args([mode, &seeds.to_string()]).run_for(Duration::from_secs(120 + seeds));
        assert_eq!(outcome.ok().stdout, format!("passed {seeds} seeds\n"));
    };
    let stress = example("stress_windows");
    passes(&mut command(&stress), "simulate", simulated);
    for (ranks, transport) in TRANSPORTS.into_iter().flat_map(|it| [(2, it), (3, it)]) {
        passes(mpiexec(ranks, transport).arg(&stress), "run", real);
    }
    passes(mpiexec(2, "shm").env("SHRIMPI_SHM_PULL", "0").arg(&stress), "run", real);
    // The model's programs are right, so the check must let them pass.
    passes(mpiexec(3, "shm").arg("--check").arg(&stress), "run", real);
}

#[test]
fn random_epochs_agree_with_a_serial_model() {
    agree_with_the_model(400, 16);
}

#[test]
#[ignore = "takes minutes"]
fn long_random_epochs() {
    agree_with_the_model(30_000, 1000);
}

#[test]
fn an_epoch_ends_while_its_target_computes_or_sleeps() {
    for transport in TRANSPORTS {
        job(2, transport, &[], "passive").run().ok();
        job(3, transport, &[], "handover").run().ok();
    }
    job(2, "shm", &[], "passive").env("SHRIMPI_SHM_PULL", "0").run().ok();
}

#[test]
fn no_count_is_lost_when_ranks_come_by_different_transports() {
    let cluster = Cluster::of(2);
    cluster.install(&program());
    cluster.install(&example("stress_windows"));
    let run = |hosts: &str, what: &str| cluster.line(&format!("mpiexec -hosts {hosts} {what}")).run().ok();
    let outcome = run("node1:2,node2:2 -n 4 -genv SHRIMPI_STATS 1", "./windows counts");
    assert!(outcome.stderr.contains("shm") && outcome.stderr.contains("tcp"), "{outcome}");
    run("node1:2,node2:1 -n 3", "./windows handover");
    run("node1:2,node2:2 -n 4", "./stress_windows run 16");
}

#[test]
fn ten_thousand_windows_leave_nothing_behind() {
    for transport in TRANSPORTS {
        job(2, transport, &[], "churn").run_for(Duration::from_secs(300)).ok();
    }
}

#[test]
fn reports_name_the_window() {
    const CONFLICT: &str = "conflict at its byte 20 of window \"halo\"";
    let cases: [(&[&str], _, &[&str]); 7] = [
        (
            &[],
            "lock_cycle",
            &["deadlock", "lock at rank 0 on window \"halo\", and holding the lock at rank 2"],
        ),
        (&[], "missing_post", &["MPI_Win_post by rank 1 on window \"halo\"", "cycle: rank 0 -> rank 1"]),
        (
            &[],
            "missing_complete",
            &["MPI_Win_complete by rank 1 on window \"halo\"", "MPI_Win_free on window"],
        ),
        (&[], "missing_fence", &["MPI_Win_fence on window 1 (from MPI_Win_allocate)", "rank 1: finalized"]),
        (&["--check"], "put_and_get", &["a put by rank 0 and a get by rank 0", CONFLICT]),
        (&["--check"], "two_puts", &["a put by rank 0", "a put by rank 2", CONFLICT]),
        (&["--check"], "two_types", &["an accumulate of another datatype", CONFLICT]),
    ];
    let all = || TRANSPORTS.into_iter().flat_map(|transport| cases.iter().map(move |case| (transport, case)));
    let running: Vec<_> =
        all().map(|(transport, (flags, case, _))| job(3, transport, flags, case).start()).collect();
    for (running, (_, (.., words))) in running.into_iter().zip(all()) {
        running.finish(PATIENCE).fails_with(words);
    }
}

#[test]
fn a_trace_shows_the_calls() {
    let file = tempfile::NamedTempFile::new().unwrap();
    job(3, "shm", &["--trace", file.path().to_str().unwrap()], "put_and_get").run().ok();
    let trace = std::fs::read_to_string(&file).unwrap();
    for call in ["MPI_Win_allocate", "MPI_Win_lock", "MPI_Put", "MPI_Get", "MPI_Win_unlock", "MPI_Win_free"] {
        assert!(trace.contains(&format!("\"{call}\"")), "{call} is not in {trace}");
    }
}

#[test]
fn the_hash_table_counts_alike_on_real_and_simulated_ranks() {
    for transport in TRANSPORTS {
        let outcome = mpiexec(3, transport).arg("--check").arg(example("hash_table")).run().ok();
        assert_eq!(outcome.stdout, "3 ranks have had \"shrimp\" 6 times\n");
    }
    let outcome = command(example("hash_table")).arg("32").run().ok();
    assert!(outcome.stdout.starts_with("32 ranks have had \"shrimp\" 64 times"), "{outcome}");
}

mod rust_api {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use shrimpi::op::{Max, Sum};
    use shrimpi::sim::Simulator;
    use shrimpi::window::{Keep, Replace};
    use shrimpi::{Comm, ErrorClass, Result, Strided};

    #[derive(Clone, Copy, Debug, Default, PartialEq, shrimpi::Data)]
    struct Padded(u8, f64);

    fn every_epoch(world: &Comm) -> Result<()> {
        let (rank, size) = (world.rank(), world.size());
        let (left, right) = ((rank + size - 1) % size, (rank + 1) % size);
        let structs = world.window::<Padded>(2 + rank)?;
        assert_eq!(structs.len(right)?, 2 + right);
        let (ours, mut theirs) = ([Padded(rank as u8, 0.5); 2], [Padded::default(); 3]);
        structs.fence(|epoch| epoch.put(&ours, right, 0))?;
        let mut ends = Strided::new(&mut theirs[..], 2, 1, 2)?;
        structs.exchange(&[right], &[left], |epoch| epoch.get(&mut ends, left, 0))?;
        let expected = Padded(((left + size - 1) % size) as u8, 0.5);
        assert_eq!(theirs, [expected, Padded::default(), expected]);

        let (numbers, offer) = (world.window::<i64>(3)?, rank as i64);
        numbers.lock(0, |epoch| {
            let mut count = 0i64;
            epoch.read(&mut count, 0, 0)?;
            epoch.write(&(count + 1), 0, 0)
        })?;
        numbers.lock_shared(0, |epoch| epoch.accumulate(&offer, Max, 0, 1))?;
        world.barrier()?;
        numbers.lock_all(|epoch| {
            assert_eq!(
                [0, 1].map(|index| epoch.fetch_and_op(0, Keep, 0, index)),
                [Ok(size as i64), Ok(size as i64 - 1)]
            );
            assert_eq!(epoch.fetch_and_op(5, Replace, right, 2)?, 0);
            assert_eq!(
                (epoch.compare_and_swap(4, 9, right, 2)?, epoch.compare_and_swap(5, 7, right, 2)?),
                (5, 5)
            );
            assert_eq!(epoch.fetch_and_op(1, Sum, right, 2)?, 7);
            assert_eq!(epoch.write(&[0i64; 2], right, 2).unwrap_err().class(), ErrorClass::RmaRange);
            assert_eq!(numbers.lock(0, |_| Ok(())).unwrap_err().class(), ErrorClass::RmaSync);
            epoch.flush()
        })
    }

    #[test]
    fn every_epoch_works_on_real_and_simulated_ranks() {
        shrimpi::test::run(3, every_epoch);
        for seed in 0..40 {
            let job = Simulator::new(1 + seed as usize % 4).chaos().seed(seed);
            job.run(|world| every_epoch(world).unwrap());
        }
    }

    #[test]
    fn a_panic_ends_its_epoch_and_a_dropped_window_stays_open_to_others() {
        shrimpi::test::run(2, |world| {
            let (window, mut got) = (world.window::<u8>(1 << 20)?, vec![1u8; 1 << 20]);
            if world.rank() == 1 {
                drop(window);
                return world.barrier().and(world.barrier());
            }
            world.barrier()?;
            let fail =
                || window.lock::<()>(1, |epoch| epoch.get(&mut got, 1, 0).map(|()| panic!("on purpose")));
            assert!(catch_unwind(AssertUnwindSafe(fail)).is_err());
            assert!(got.iter().all(|&byte| byte == 0));
            window.lock(1, |epoch| epoch.write(&got, 1, 0))?;
            world.barrier()
        });
    }

    #[test]
    fn a_lost_target_is_an_error_and_no_hang() {
        for seed in 0..20 {
            let outcome = Simulator::new(2).chaos().seed(seed).run(|world| {
                let window = world.window::<u64>(1000).unwrap();
                world.barrier().unwrap();
                let mut attempts = (0..).map(|round| {
                    (world.rank() == 1 && round == 2).then(|| world.disconnect());
                    window.lock(1 - world.rank(), |epoch| epoch.read(&mut [0u64; 1000], 1 - world.rank(), 0))
                });
                attempts.find_map(Result::err).map(|error| error.class())
            });
            assert_eq!(outcome.results, [Some(ErrorClass::ProcAborted); 2]);
        }
    }
}
