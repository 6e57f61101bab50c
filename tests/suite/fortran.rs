//! The three Fortran interfaces.

use std::path::{Path, PathBuf};

use crate::support::c::{Abi, compile};
use crate::support::{Run, command, mpiexec, prefix, source, tool};

fn build(wrapper: &str, file: &str, flags: &[&str], output: &Path) -> PathBuf {
    let mut compiler = tool(wrapper);
    compiler.args(flags).arg(source("tests/fortran").join(file)).arg("-o").arg(output).run().ok();
    output.into()
}

#[test]
fn each_interface_passes_its_program() {
    let folder = tempfile::tempdir().unwrap();
    let strict = ["-O2", "-Wall", "-Werror", "-fno-allow-argument-mismatch", "-std=f2018"];
    for (wrapper, file, flags) in
        [("mpif77", "header.f", &[][..]), ("mpif90", "module.f90", &strict), ("mpifort", "f08.f90", &strict)]
    {
        let program = build(wrapper, file, flags, &folder.path().join(wrapper));
        mpiexec(3, "shm").arg(&program).run().ok();
        command(program).run().ok();
    }
}

#[test]
fn libraries_that_are_loaded_apart_share_the_sentinels() {
    let folder = tempfile::tempdir().unwrap();
    let plugins = ["a.so", "b.so"]
        .map(|name| build("mpifort", "plugin.f90", &["-shared", "-fPIC"], &folder.path().join(name)));
    mpiexec(3, "shm").arg(compile("tests/fortran/plugins.c", Abi::Mpich)).args(plugins).run().ok();
}

#[test]
fn without_a_compiler_it_is_left_out_with_a_word() {
    let folder = tempfile::tempdir().unwrap();
    let bin = folder.path().join("bin");
    std::fs::create_dir(&bin).unwrap();
    for name in ["bash", "dirname", "realpath", "mkdir", "flock", "rm"] {
        std::os::unix::fs::symlink(Path::new("/usr/bin").join(name), bin.join(name)).unwrap();
    }
    let mut script = command(source("scripts/fortran"));
    script.env("PATH", bin).env("CARGO_TARGET_DIR", folder.path()).arg(prefix().join("lib/libmpi.so"));
    assert!(script.env_remove("FC").run().ok().stderr.contains("WITHOUT Fortran"));
    script.env("FC", "no-such-compiler").run().fails_with(&["no-such-compiler"]);
}
