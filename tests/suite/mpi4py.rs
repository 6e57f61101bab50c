//! mpi4py's wheel passes the tests from its own source package.

use std::process::Command;
use std::time::Duration;

use crate::support::{BUILD_TIME, Run, TRANSPORTS, command, files, mpiexec, prefix, wheel};

const POINT_TO_POINT: &str =
    "p2p_buf p2p_obj p2p_buf_matched p2p_obj_matched request status threads util_pkl5";
const COLLECTIVES: &str =
    "cco_buf cco_vec cco_obj cco_buf_inter group comm comm_inter comm_topo attributes op info";
const STARTED_COLLECTIVES: &str = "cco_nb_buf cco_nb_vec cco_pr_buf cco_pr_vec";
const WINDOWS: &str = "rma rma_nb win";
const DYNAMIC: &str = "spawn dynproc session p2p_buf_part";
const SLOW: &str = "datatype pack cco_ngh_buf";
/// Leaves out what spends minutes in Python, repeating each test for each of NumPy's types.
const ABRIDGED: [&str; 3] = ["--no-numpy", "-x", "TestDatatypePickle"];

fn pass(files: &str, ranks: usize, transport: &str, options: &[&str]) {
    let files = Vec::from_iter(files.split(' ').map(|file| format!("test_{file}")));
    let arguments = Vec::from_iter(options.iter().copied().chain(files.iter().map(String::as_str)));
    pass_under(mpiexec(ranks, transport), ranks, &arguments);
}

fn pass_under(mut job: Command, ranks: usize, arguments: &[&str]) {
    let (home, names) = (wheel("mpi4py"), tempfile::tempdir().unwrap());
    job.current_dir(home.join("test")).env("OPENBLAS_NUM_THREADS", "1");
    job.env("SHRIMPI_IFACE", "lo").env("SHRIMPI_NAMES", names.path());
    // A rank that fails a test would leave the others waiting; --failfast makes it abort the job.
    job.arg(home.join("bin/python"))
        .args(["main.py", "--no-builddir", "--failfast", "--quiet"])
        .args(arguments);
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
fn collectives_and_their_objects() {
    pass(COLLECTIVES, 2, "tcp", &[]);
    pass(COLLECTIVES, 3, "shm", &ABRIDGED);
}

#[test]
fn nonblocking_and_persistent_collectives() {
    pass(STARTED_COLLECTIVES, 2, "shm", &ABRIDGED);
    pass(STARTED_COLLECTIVES, 3, "shm", &ABRIDGED);
}

#[test]
fn datatypes_and_neighbourhoods() {
    pass(SLOW, 2, "shm", &ABRIDGED);
    pass(SLOW, 3, "shm", &ABRIDGED);
}

#[test]
fn windows() {
    pass(WINDOWS, 2, "shm", &[]);
    pass(WINDOWS, 3, "tcp", &ABRIDGED);
}

#[test]
fn spawning_sessions_and_partitions() {
    pass(DYNAMIC, 2, "shm", &ABRIDGED);
}

#[test]
#[ignore = "takes minutes; `make test-long` runs it"]
fn long_form_of_the_whole_suite_on_both_abis() {
    // The wheel has no build for the standard ABI.
    let (home, standard) = (wheel("mpi4py"), tempfile::tempdir().unwrap());
    let mut pip = command(home.join("bin/pip"));
    pip.env("MPICC", prefix().join("bin/mpicc_abi")).env("CFLAGS", "-O0 -g0");
    pip.args(["install", "--no-cache-dir", "--target"]).arg(standard.path()).args(files(&home, "gz"));
    pip.run_for(BUILD_TIME).ok();
    for (transport, path) in TRANSPORTS.into_iter().zip([None, Some(("PYTHONPATH", standard.path()))]) {
        for ranks in [2, 3] {
            let mut job = mpiexec(ranks, transport);
            job.envs(path).env("TMPDIR", "/dev/shm");
            // That test needs an extent other than the standard's; see "Differences from MPICH" in the manual.
            pass_under(job, ranks, &["-x", "TestUtilDTLib.testHVector"]);
        }
    }
}
