//! Files: under strain, by their system calls, and beneath mpi4py, HDF5 and netCDF.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::applications::preloading;
use crate::support::c::{Abi, compile};
use crate::support::{Outcome, Run, command, mpiexec, prefix, source, wheel};

const PATIENCE: Duration = Duration::from_secs(300);
const IN_MEMORY: &str = "/dev/shm";

fn program() -> PathBuf {
    compile("tests/programs/files.c", Abi::Mpich)
}

fn case(ranks: usize, name: &str) -> Outcome {
    mpiexec(ranks, "shm").arg(program()).arg(name).run_for(PATIENCE).ok()
}

fn needs_little_memory(name: &str) {
    let growth: Vec<usize> = case(2, name).stdout.lines().map(|line| line.parse().unwrap()).collect();
    assert!(growth.len() == 2 && growth.iter().all(|&bytes| bytes < 64 << 20), "{growth:?}");
}

#[test]
fn a_view_of_a_hundred_million_pieces_needs_little_memory() {
    needs_little_memory("pieces");
}

#[test]
#[ignore = "takes a minute; `make test-long` runs it"]
fn long_form_with_uneven_pieces() {
    needs_little_memory("uneven");
}

#[test]
fn one_call_reads_more_than_4_gib() {
    // The holes of a file in memory take no room, even when they are read.
    mpiexec(1, "shm").env("TMPDIR", IN_MEMORY).arg(program()).arg("huge_read").run_for(PATIENCE).ok();
}

#[test]
#[ignore = "needs 4 GiB of disk; `make test-long` runs it"]
fn long_write_of_more_than_4_gib() {
    case(1, "huge_write");
}

#[test]
#[ignore = "takes a minute; `make test-long` runs it"]
fn long_form_of_the_model() {
    for ranks in [2, 3, 4] {
        let model = compile("tests/c/file_model.c", Abi::Mpich);
        mpiexec(ranks, "shm").arg(model).args(["100", "500"]).run_for(PATIENCE).ok();
    }
}

#[test]
fn requests_and_the_shared_pointer_go_on_while_ranks_are_away() {
    case(3, "away");
    mpiexec(2, "tcp").arg(program()).arg("away").run().ok();
}

#[test]
fn a_full_disk_fails_every_way_of_writing() {
    let folder = tempfile::tempdir().unwrap();
    let mut job = command("unshare");
    job.args(["--mount", "sh", "-c", "mount -t tmpfs -o size=300k none \"$0\" && TMPDIR=$0 exec \"$@\""]);
    job.arg(folder.path()).arg(prefix().join("bin/mpiexec")).args(["-n", "3"]).arg(program()).arg("full");
    job.run().ok();
}

#[test]
fn a_limit_on_size_does_likewise() {
    case(3, "limited");
}

#[test]
fn a_file_that_some_ranks_may_not_read_is_denied_to_all_and_can_still_be_written() {
    case(2, "denied");
}

#[test]
fn a_killed_job_leaves_only_its_file() {
    let folder = tempfile::tempdir().unwrap();
    let mut job = mpiexec(3, "shm");
    job.env("TMPDIR", folder.path()).arg(program()).arg("killed").run().fails_with(&["SIGKILL"]);
    let list =
        |folder: &Path| Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    let [own] = &list(folder.path())[..] else { panic!("{:?}", list(folder.path())) };
    assert_eq!(list(own), [own.join("killed")]);
    assert_eq!(fs::metadata(own.join("killed")).unwrap().len(), 12);
}

/// How four ranks write 1 MiB each: for each rank that writes at all, the length and offset of each call.
fn writes(arguments: &str) -> Vec<Vec<[usize; 2]>> {
    let traces = tempfile::tempdir().unwrap();
    let mut job = mpiexec(4, "shm");
    job.args(["strace", "-ff", "-qq", "-y", "-s0", "-e", "trace=pwrite64,fcntl,flock", "-o"]);
    job.arg(traces.path().join("rank")).arg(program()).arg("traced").args(arguments.split(' ')).run().ok();
    let call = |line: &str| {
        assert!(line.starts_with("pwrite64("), "only writes are needed, and no locks: {line}");
        let words: Vec<_> = line.split([',', ')']).collect();
        [2, 3].map(|index| words[index].trim().parse().unwrap())
    };
    let texts =
        fs::read_dir(traces.path()).unwrap().map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap());
    // A build with assertions checks each descriptor that it closes.
    let is_on_file = |line: &&str| line.contains("/traced>") && !line.contains("F_GETFD");
    let ranks = texts.map(|text| Vec::from_iter(text.lines().filter(is_on_file).map(call)));
    let mut ranks: Vec<_> = ranks.filter(|calls| !calls.is_empty()).collect();
    ranks.sort();
    ranks
}

#[test]
fn small_pieces_are_gathered_as_the_hints_say_and_large_ones_are_not() {
    const MIB: usize = 1 << 20;
    assert_eq!(writes("1"), [0, 1, 2, 3].map(|rank| [[MIB, rank * MIB]]));
    let stripes = writes("2 cb_nodes 1 cb_buffer_size 3000000 striping_unit 1048576");
    assert_eq!(stripes, [[[2 * MIB, 0], [2 * MIB, 2 * MIB]]]);
    let own = |run: usize| {
        [0, 1, 2, 3].map(|rank| Vec::from_iter((0..MIB / run).map(|i| [run, (4 * i + rank) * run])))
    };
    assert_eq!(writes("65536"), own(MIB / 4));
    assert_eq!(writes("4096 romio_cb_write disable"), own(MIB / 64));
}

#[test]
fn hdf5_and_netcdf_files_pass_between_shrimpi_mpich_and_the_serial_tools() {
    let (bin, ours, theirs) =
        (wheel("hdf5").join("bin"), tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let arrays = |mut job: Command, what: &str, folder: &Path| {
        job.env("OPENBLAS_NUM_THREADS", "1").arg(bin.join("python")).arg(source("tests/programs/arrays.py"));
        job.arg(what).arg(folder).run_for(PATIENCE).ok().stdout
    };
    assert!(arrays(preloading(4), "write", ours.path()).contains("shrimpi"));
    let mut serial = command("env");
    serial.arg("MPI4PY_RC_INITIALIZE=0");
    arrays(serial, "check", ours.path());

    let mut mpich = command(bin.join("mpiexec"));
    mpich.env("UCX_TLS", "self,sm").args(["-hosts", "localhost", "-iface", "lo", "-n", "2"]);
    assert!(!arrays(mpich, "write", theirs.path()).contains("shrimpi"));
    assert!(arrays(preloading(4), "read", theirs.path()).contains("shrimpi"));
    command(bin.join("h5diff")).args([&ours, &theirs].map(|it| it.path().join("arrays.h5"))).run().ok();
    for name in ["NETCDF4.nc", "NETCDF3_64BIT_DATA.nc"] {
        let [a, b] = [&ours, &theirs]
            .map(|it| command(bin.join("ncdump")).arg(it.path().join(name)).run().ok().stdout);
        assert!(a == b && a.contains("86399"), "{name} differs");
    }
}
