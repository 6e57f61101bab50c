//! mpi4py's wheel passes the tests from its own source package.

use std::process::Command;
use std::time::Duration;

use crate::support::{BUILD_TIME, Run, TRANSPORTS, command, files, mpiexec, prefix, wheel};

/// Leaves out what spends minutes in Python, repeating each test for each of NumPy's types.
const ABRIDGED: [&str; 3] = ["--no-numpy", "-x", "TestDatatypePickle"];
/// The only reasons to skip a test, all of which hold on MPICH too: a package, a size, or fault tolerance.
const EXCUSES: &str = "cffi cupy dill numba numpy yaml comm.size==1 mpi-world-size>1 mpi-comm_revoke";

fn pass(mut job: Command, ranks: usize, options: &[&str], least: usize) {
    let (home, names) = (wheel("mpi4py"), tempfile::tempdir().unwrap());
    // The tests of files sync thousands of times.
    job.current_dir(home.join("test")).env("OPENBLAS_NUM_THREADS", "1").env("TMPDIR", "/dev/shm");
    job.env("SHRIMPI_IFACE", "lo").env("SHRIMPI_NAMES", names.path()).arg("-l").arg(home.join("bin/python"));
    // A rank that fails a test would leave the others waiting; --failfast makes it abort the job.
    job.args(["main.py", "--no-builddir", "--failfast", "--verbose"]).args(options);
    let outcome = job.run_for(Duration::from_secs(1200)).ok();
    assert_eq!(outcome.stderr.matches("] OK").count(), ranks, "each rank gives its verdict: {outcome}");
    assert!(outcome.stderr.matches("ok\n").count() > least * ranks, "{outcome}");
    for reason in outcome.stderr.split("skipped '").skip(1).filter_map(|rest| rest.split('\'').next()) {
        assert!(EXCUSES.split(' ').any(|it| it == reason), "a test was skipped for {reason}");
    }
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
fn the_tests_of_messages_windows_and_files_pass_on_two_ranks_over_tcp() {
    let files = ["--no-numpy", "test_p2p_buf", "test_rma", "test_rma_nb", "test_win", "test_io", "test_file"];
    pass(mpiexec(2, "tcp"), 2, &files, 200);
}

#[test]
fn the_suite_passes_on_three_ranks_in_shared_memory() {
    pass(mpiexec(3, "shm"), 3, &ABRIDGED, 1500);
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
            job.envs(path);
            // That test needs an extent other than the standard's; see "Differences from MPICH" in the manual.
            pass(job, ranks, &["-x", "TestUtilDTLib.testHVector"], 1500);
        }
    }
}
