//! However a job ends, mpiexec says why, and nothing is left on any host.

use std::time::Duration;

use rustix::process::Signal;

use super::cluster::{Cluster, HOSTS};
use super::{PATIENCE, send, wait_until};
use crate::support::{Run, Running};

const EVERYWHERE: &str = "mpiexec -hosts node1,node2,node3";

fn start_and_wait(cluster: &Cluster, line: &str) -> Running {
    let running = cluster.line(line).start();
    wait_until("the job runs", PATIENCE, || running.stdout().matches("ready").count() == 3);
    running
}

#[test]
fn the_first_failure_decides_the_status_and_is_named() {
    let cluster = Cluster::new();
    let cases = [
        ("exit", 7, "status 7"),
        ("abort", 19, "code 19"),
        ("signal", 139, "SIGSEGV"),
        ("return", 1, "MPI_Finalize"),
        ("exit-and-echo", 7, "status 7"),
    ];
    for (mpiexec, who) in [("mpiexec -n 3", "rank 1 on node1"), (EVERYWHERE, "rank 1 on node2")] {
        for (how, status, words) in cases {
            let outcome = cluster.line(&format!("{mpiexec} ./job {how}")).run().fails_with(&[who, words]);
            assert_eq!(
                (outcome.status.code(), &*outcome.stdout),
                (Some(status), "last words of 1\n"),
                "{outcome}"
            );
            assert_eq!(outcome.stderr.matches("mpiexec:").count(), 1, "{outcome}");
            cluster.assert_clean(5);
        }
    }
}

#[test]
fn a_signal_to_mpiexec_ends_even_stubborn_ranks() {
    let cluster = Cluster::new();
    cluster.script(
        "stubborn",
        "trap '' INT TERM HUP; setsid sleep 1000 & (sleep 1000 &); ./job until never; sleep 1000",
    );
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let running = start_and_wait(&cluster, &format!("{EVERYWHERE} ./stubborn"));
        send(running.child.id(), signal);
        cluster.assert_clean(5);
        let outcome = running.finish(PATIENCE);
        assert_eq!(
            outcome.status.code(),
            (signal != Signal::KILL).then_some(128 + signal.as_raw()),
            "{outcome}"
        );
    }
}

/// As `pkill -9 -f mpiexec` would, which leaves nobody to clean up.
#[test]
fn wrapped_ranks_die_even_with_every_process_of_the_launcher() {
    let cluster = Cluster::new();
    let _running = start_and_wait(&cluster, "mpiexec -n 3 sh -c 'sleep 1000 & echo ready; wait'");
    let mut launcher = cluster.processes(1);
    launcher.retain(|(_, name)| name == "mpiexec" || name.starts_with("shrimpi-"));
    assert_eq!(launcher.len(), 3, "{launcher:?}");
    for signal in [Signal::STOP, Signal::KILL] {
        assert!(launcher.iter().all(|&(pid, _)| send(pid, signal)));
    }
    cluster.assert_clean(5);
}

#[test]
fn a_short_outage_and_a_long_computation_are_survived() {
    let cluster = Cluster::new();
    let computation = cluster.line("SHRIMPI_HOST_TIMEOUT=2 mpiexec -host node3 sleep 4").start();
    let running = start_and_wait(&cluster, &format!("{EVERYWHERE} ./job until stop"));
    cluster.plug(2, false);
    std::thread::sleep(Duration::from_secs(2));
    cluster.plug(2, true);
    cluster.sh(1, "touch stop");
    running.finish(PATIENCE).ok();
    computation.finish(PATIENCE).ok();
}

#[test]
fn a_lasting_outage_ends_both_sides() {
    let cluster = Cluster::new();
    let running = start_and_wait(
        &cluster,
        &format!("SHRIMPI_HOST_TIMEOUT=3 {EVERYWHERE} sh -c 'echo ready; sleep 1000'"),
    );
    cluster.plug(2, false);
    running.finish(PATIENCE).fails_with(&["lost host node2", "silent for 3 s"]);
    cluster.assert_clean(5);
}

/// `SHRIMPI_TEST_KILLS` sets the number of runs.
#[test]
fn a_kill_at_any_moment_leaves_nothing() {
    let cluster = Cluster::new();
    cluster.script("wrapper", "./job until never; exit $?");
    let runs = std::env::var("SHRIMPI_TEST_KILLS").map_or(16, |runs| runs.parse().unwrap());
    for run in 0..runs {
        let mut random = fastrand::Rng::with_seed(run);
        let victim = ["job", "shrimpi-agent", "shrimpi-guard", "mpiexec"][run as usize % 4];
        let mpiexec = random.choice(["mpiexec -n 3", EVERYWHERE]).unwrap();
        let program = random.choice(["./job until never", "./wrapper"]).unwrap();
        let running = cluster.line(&format!("{mpiexec} {program}")).start();
        // From a tenth of a millisecond to half a second, so that every stage of start-up is hit.
        std::thread::sleep(Duration::from_secs_f64(1e-4 * 5000_f64.powf(random.f64())));
        let (began, mut target) = (std::time::Instant::now(), None);
        while target.is_none_or(|pid| !send(pid, Signal::KILL)) {
            assert!(began.elapsed() < PATIENCE, "run {run}: no {victim} appeared: {}", running.stderr());
            let processes = cluster.processes(random.choice(HOSTS).unwrap());
            let named: Vec<_> =
                processes.into_iter().filter(|(_, name)| name == victim).map(|(pid, _)| pid).collect();
            target = random.choice(named);
        }
        let outcome = running.finish(PATIENCE);
        assert!(!outcome.status.success(), "run {run}, killing {victim}: {outcome}");
        cluster.assert_clean(5);
    }
}
