//! Programs and bindings that were built for MPICH or Intel MPI.

use std::process::Command;

use crate::support::{Run, command, mpiexec, source, wheel};

/// A job whose program names another MPI in its `RPATH`, which only preloading overrides.
pub fn preloading(ranks: usize) -> Command {
    let mut job = mpiexec(ranks, "shm");
    job.arg("--preload").env("OPENBLAS_NUM_THREADS", "1").env("OMP_NUM_THREADS", "1");
    job
}

fn python(mut job: Command, script: &str) -> Command {
    job.arg(wheel("petsc").join("bin/python")).arg(source(script));
    job
}

#[test]
fn petsc_solves_by_cg_hypre_and_superlu_dist() {
    let job = python(preloading(2), "tests/programs/solve.py").run().ok();
    assert_eq!(
        job.stdout,
        "cg with jacobi: right\ncg with hypre: right\npreonly with lu: right\non shrimpi\n"
    );
    assert_eq!(job.stderr, "");
}

#[test]
fn a_pool_maps_over_spawned_workers() {
    let job = python(preloading(1), "tests/programs/pool.py").run().ok();
    assert_eq!(job.stdout, "285 from 3 workers on shrimpi, for shrimpi\n");
}

#[test]
fn mpiexec_says_once_when_the_ranks_run_on_another_library() {
    let mut job = mpiexec(2, "shm");
    job.env("UCX_TLS", "self,sm").env("FI_PROVIDER", "shm").arg(wheel("petsc").join("bin/python"));
    let job = job.args(["-c", "from mpi4py import MPI; print(MPI.get_vendor()[0])"]).run().ok();
    assert_eq!(job.stdout, "MPICH\nMPICH\n");
    assert!(
        job.stderr.matches("--preload").count() == 1 && job.stderr.contains("petsc/lib/libmpi.so"),
        "{job}"
    );
}

#[test]
fn the_fortran_libraries_of_intel_and_mpich_work() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["impi", "petsc"] {
        let (home, program) = (wheel(name), folder.path().join(name));
        let mut compiler = command("gfortran");
        compiler.arg(source("tests/fortran/header.f")).args(["-w", "-fallow-argument-mismatch", "-I"]);
        compiler.arg(home.join("include")).arg("-L").arg(home.join("lib"));
        compiler.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(home.join("lib"));
        compiler
            .args(["-Wl,-z,now", "-l:libmpifort.so.12", "-l:libmpi.so.12", "-o"])
            .arg(&program)
            .run()
            .ok();
        assert_eq!(preloading(2).env("LD_BIND_NOW", "1").arg(&program).run().ok().stdout, "shrimpi\n");
    }
}

#[test]
fn the_bindings_of_mpich_work_and_say_once_what_is_lacking() {
    let (home, folder) = (wheel("hdf5"), tempfile::tempdir().unwrap());
    let (program, lib) = (folder.path().join("bindings"), home.join("lib"));
    let mut compiler = command("g++");
    compiler
        .arg(source("tests/programs/bindings.cpp"))
        .arg("-I")
        .arg(source("tests/c"))
        .arg("-I")
        .arg(home.join("include"));
    compiler.arg("-L").arg(&lib).args(["-Xlinker", "-rpath", "-Xlinker"]).arg(&lib);
    compiler.args(["-lmpicxx", "-lmpifort", "-lmpi", "-o"]).arg(&program).run().ok();
    let outcome = preloading(2).arg(&program).run().ok();
    assert_eq!(outcome.stderr.matches("MPIX_Comm_revoke: shrimpi lacks").count(), 2, "{outcome}");
}
