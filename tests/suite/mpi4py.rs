//! mpi4py's wheel passes the tests from its own source package.

use std::time::Duration;

use crate::support::{Run, command, mpiexec, prefix, wheel};

const POINT_TO_POINT: &str = "p2p_buf p2p_obj p2p_buf_matched p2p_obj_matched request status threads";
const OBJECTS: &str = "group comm comm_inter comm_topo attributes datatype op pack info";
const COLLECTIVES: &str = "cco_buf cco_vec cco_obj cco_ngh_buf cco_buf_inter";
const SLOW_COLLECTIVES: &str = "cco_nb_buf cco_nb_vec cco_pr_buf cco_pr_vec";

fn pass(files: &str, ranks: usize, transport: &str, options: &[&str]) {
    let home = wheel("mpi4py");
    let mut job = mpiexec(ranks, transport);
    job.current_dir(home.join("test")).env("OPENBLAS_NUM_THREADS", "1");
    // A rank that fails a test would leave the others waiting; --failfast makes it abort the job.
    job.arg(home.join("bin/python"))
        .args(["main.py", "--no-builddir", "--failfast", "--quiet"])
        .args(options);
    job.args(files.split(' ').map(|file| format!("test_{file}")));
    let outcome = job.run_for(Duration::from_secs(900)).ok();
    assert_eq!(outcome.stderr.matches("OK").count(), ranks, "each rank gives its verdict: {outcome}");
    assert!(!outcome.stderr.contains("Ran 0 tests"), "{outcome}");
}

#[test]
fn imports_with_no_launcher() {
    let script =
        "from mpi4py import MPI; print(MPI.COMM_WORLD.size, MPI.Query_thread() == MPI.THREAD_MULTIPLE)";
    let mut python = command(wheel("mpi4py").join("bin/python"));
    let outcome = python.env("LD_LIBRARY_PATH", prefix().join("lib")).args(["-c", script]).run().ok();
    assert_eq!(outcome.stdout, "1 True\n");
}

#[test]
fn point_to_point() {
    pass(POINT_TO_POINT, 2, "shm", &[]);
    pass(POINT_TO_POINT, 3, "tcp", &[]);
}

#[test]
fn objects() {
    pass(OBJECTS, 2, "tcp", &[]);
    pass(OBJECTS, 3, "shm", &[]);
}

#[test]
fn collectives() {
    pass(COLLECTIVES, 2, "shm", &[]);
    pass(COLLECTIVES, 3, "shm", &[]);
}

#[test]
fn nonblocking_and_persistent_collectives() {
    pass(SLOW_COLLECTIVES, 2, "shm", &[]);
    pass(SLOW_COLLECTIVES, 3, "shm", &[]);
}
