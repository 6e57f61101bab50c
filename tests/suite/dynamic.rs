//! Jobs that spawn and meet others.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;

use crate::launch::cluster::Cluster;
use crate::launch::{PATIENCE, send, wait_until};
use crate::support::c::{Abi, compile};
use crate::support::{Run, Running, TRANSPORTS, command, example, mpiexec};

fn program() -> PathBuf {
    compile("tests/programs/dynamic.c", Abi::Mpich)
}

/// `launcher` with the program as its next argument.
fn under(mut launcher: Command) -> Command {
    launcher.env("SHRIMPI_IFACE", "lo").arg(program());
    launcher
}

fn port_of(server: &Running) -> String {
    wait_until("the port is open", PATIENCE, || server.stdout().ends_with('\n'));
    server.stdout()
}

#[test]
fn parents_and_children_work_as_one() {
    for (abi, transport) in Abi::ALL.into_iter().zip(TRANSPORTS) {
        let program = compile("tests/programs/dynamic.c", abi);
        let job = mpiexec(2, transport).arg(&program).arg("family").run().ok();
        assert_eq!(job.stdout.lines().count(), 2, "{job}");
        mpiexec(2, transport).arg(&program).arg("multiple").run().ok();
    }
}

#[test]
fn a_program_started_alone_finds_the_launcher_and_shares_memory_with_its_children() {
    let mut alone = command(program());
    let job = alone.env("PATH", "/nowhere").env("SHRIMPI_TRANSPORTS", "shm").arg("family").run().ok();
    assert_eq!(job.stdout.lines().count(), 2, "{job}");
}

#[test]
fn children_go_to_the_named_host_or_the_free_slots() {
    let cluster = Cluster::new();
    cluster.install(&program());
    for (line, hosts) in [
        ("mpiexec -n 2 ./dynamic family node3", ["node3", "node3"]),
        ("mpiexec -hosts node1,node2,node3 -n 1 ./dynamic family", ["node2", "node3"]),
    ] {
        let expected = [0, 1].map(|rank| format!("child {rank} on {}", hosts[rank]));
        assert_eq!(cluster.line(line).run().ok().sorted_lines(), expected);
    }
    let server = cluster.line("mpiexec -hosts node1,node2 ./dynamic server").start();
    cluster.on(3, "mpiexec").args(["-n", "2", "./dynamic", "client", &port_of(&server)]).run().ok();
    server.finish(PATIENCE).ok();
    cluster.assert_clean(5);
}

fn rounds(ranks: usize, transport: &str, count: &str) {
    let mut job = under(mpiexec(ranks, transport));
    // The blocks in that cache would count as in use.
    job.env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0");
    job.args(["rounds", count]).run_for(Duration::from_secs(900)).ok();
}

#[test]
fn rounds_leave_descriptors_and_memory_flat() {
    rounds(1, "shm", "40");
}

#[test]
#[ignore = "takes a minute; `make test-long` runs it"]
fn long_form_with_a_thousand_rounds() {
    for transport in TRANSPORTS {
        rounds(2, transport, "1000");
    }
}

#[test]
fn what_cannot_be_started_or_reached_gives_its_class_on_every_rank() {
    let names = tempfile::tempdir().unwrap();
    let job = under(mpiexec(2, "shm")).env("SHRIMPI_NAMES", names.path()).arg("refused").run().ok();
    assert!(job.stderr.contains("./no such program"), "{job}");
}

#[test]
fn a_killed_child_ends_the_wait_for_it() {
    for transport in TRANSPORTS {
        under(mpiexec(1, transport)).arg("killed").run().fails_with(&["SIGKILL", "MPI_ERR_PROC_ABORTED"]);
    }
}

#[test]
fn separate_jobs_meet_by_a_name_and_only_with_the_secret() {
    let names = tempfile::tempdir().unwrap();
    let job = |ranks| {
        let mut job = under(mpiexec(ranks, "shm"));
        job.env("SHRIMPI_NAMES", names.path());
        job
    };
    let server = job(2).arg("server").start();
    let mut port = port_of(&server);
    // Longer than a deadlock takes to be reported.
    std::thread::sleep(Duration::from_secs(4));
    send(server.child.id(), Signal::USR1);
    wait_until("the server says where it is", PATIENCE, || server.stderr().contains("MPI_Comm_accept"));

    port.replace_range("shrimpi:".len().."shrimpi:".len() + 16, "0123456789abcdef");
    job(1).args(["client", &port]).run().fails_with(&["MPI_ERR_PORT"]);
    job(3).arg("client").run().ok();
    server.finish(PATIENCE).ok();
    assert_eq!(names.path().read_dir().unwrap().count(), 0);
}

#[test]
fn two_processes_join_through_a_socket() {
    let ends: [UnixStream; 2] = UnixStream::pair().unwrap().into();
    let jobs = ends.map(|end| under(command("env")).arg("join").start_with(OwnedFd::from(end).into()));
    jobs.into_iter().for_each(|job| drop(job.finish(PATIENCE).ok()));
}

#[test]
fn the_example_spawns_from_rust() {
    let job = mpiexec(2, "shm").arg(example("spawn")).run().ok();
    assert_eq!(job.stdout, "4 processes add 1 to 1000 up to 500500\n");
}
