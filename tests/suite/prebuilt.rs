//! The applications of the README that take too long to fetch or to run for `make test`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::applications::preloading;
use crate::support::{Outcome, Run, mpiexec, source, wheel};

/// Runs one of our scripts with conda-forge's Meep and DOLFINx.
fn script(mut job: Command, name: &str, folder: &Path) -> Outcome {
    job.current_dir(folder).arg(wheel("fields").join("bin/python"));
    job.arg(source("tests/programs").join(name)).run().ok()
}

#[test]
#[ignore = "long: it fetches 2 GiB"]
fn long_meep_gives_the_result_that_it_does_on_mpich() {
    let (folder, mut on_mpich) = (tempfile::tempdir().unwrap(), mpiexec(3, "shm"));
    on_mpich.env("UCX_TLS", "self,sm").env("FI_PROVIDER", "shm").env("OMP_NUM_THREADS", "1");
    let [ours, theirs] = [preloading(3), on_mpich].map(|job| {
        let said = script(job, "guide.py", folder.path()).stdout;
        said.lines()
            .find(|line| line.starts_with("energy 2.95"))
            .unwrap_or_else(|| panic!("{said}"))
            .to_owned()
    });
    assert!(theirs.ends_with("from 3 ranks on MPICH"), "{theirs}");
    assert_eq!(ours, theirs.replace("MPICH", "shrimpi"));
}

#[test]
#[ignore = "long: it fetches 2 GiB"]
fn long_dolfinx_refines_a_mesh_and_reads_it_back() {
    let folder = tempfile::tempdir().unwrap();
    let meshes = [2048, 8192, 8192].map(|cells| format!("{cells} cells on 3 ranks, area 1.000000000\n"));
    assert_eq!(script(preloading(3), "mesh.py", folder.path()).stdout, meshes.concat() + "on shrimpi\n");
    // ADIOS2 has written the 4,225 points at least.
    assert!(fs::metadata(folder.path().join("mesh.bp/data.0")).unwrap().len() > 4225 * 24);
}

/// The libraries of Debian's packages, among which is no MPI.
fn libraries() -> PathBuf {
    wheel("debian").join(format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH))
}

fn debians(ranks: usize, program: &Path, folder: &Path) -> Command {
    let (mut job, all) = (mpiexec(ranks, "shm"), libraries());
    let path = std::env::join_paths([all.join("blas"), all.join("lapack"), all]).unwrap();
    job.env("LD_LIBRARY_PATH", path).current_dir(folder).arg(program);
    job
}

#[test]
#[ignore = "long: it fetches Debian's packages"]
fn long_scalapack_and_its_blacs_pass_their_tests() {
    let folder = libraries().join("scalapack/mpich-tests");
    let run = |name: &str, inputs: &str| debians(4, &folder.join(name), &folder.join(inputs)).run();
    for (name, count) in [("xdlu", 240), ("xdqr", 352), ("xdllt", 432), ("xdinv", 320)] {
        let outcome = run(name, ".").ok();
        let verdicts =
            [format!(" {count} tests completed and passed"), " 0 tests completed and failed".into()];
        assert!(verdicts.iter().all(|words| outcome.stdout.contains(words)), "{outcome}");
    }
    let outcome = run("xdsvd", ".").ok();
    assert_eq!(outcome.stdout.lines().filter(|line| line.starts_with("Passed")).count(), 18, "{outcome}");
    for name in ["xCbtest", "xFbtest"] {
        // Its last test is of an abort.
        let outcome = run(name, "BLACS").fails_with(&["aborted the job with code -1"]);
        let verdicts = Vec::from_iter(outcome.stdout.lines().filter(|line| line.contains("FAILED")));
        assert!(verdicts.len() == 22 && verdicts.iter().all(|it| it.ends_with(" 0 FAILED.")), "{outcome}");
    }
}

#[test]
#[ignore = "long: it fetches Debian's packages"]
fn long_opencoarrays_passes_its_tests() {
    let (folder, mut passed) = (tempfile::tempdir().unwrap(), 0);
    for entry in fs::read_dir(libraries().join("open-coarrays/mpich/bin/OpenCoarrays-2.10.1-tests")).unwrap()
    {
        let program = entry.unwrap().path();
        let (ranks, argument) = match program.file_name().unwrap().to_str().unwrap() {
            // These go on after an image is killed, which neither Debian's build nor shrimpi can.
            name if name.starts_with("image_fail") => continue,
            // It reaches into an image that may not have set its first values yet. Its makers leave it out too.
            "increment_my_neighbor" => continue,
            "coarray_burgers_pde" | "issue-515-mimic-mpi-gatherv" | "issue-552-send_by_ref-singleton" => {
                (2, None)
            }
            "issue-493-coindex-slice" | "sync_team" | "team_number" => (8, None),
            "issue-488-multi-dim-cobounds" => (8, Some("true")),
            _ => (4, None),
        };
        let outcome = debians(ranks, &program, folder.path()).args(argument).run().ok();
        assert!(
            format!("{}{}", outcome.stdout, outcome.stderr).to_lowercase().contains("test passed"),
            "{outcome}"
        );
        passed += 1;
    }
    assert_eq!(passed, 83);
}

#[test]
#[ignore = "long: it fetches Debian's packages"]
fn long_netpipe_finds_every_size_intact() {
    let folder = tempfile::tempdir().unwrap();
    let outcome = debians(2, &wheel("debian").join("usr/bin/NPmpich2"), folder.path()).arg("-i").run().ok();
    assert_eq!(outcome.stderr.matches("Integrity check passed").count(), 43, "{outcome}");
}
