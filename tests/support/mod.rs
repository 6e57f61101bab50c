//! What the integration tests share: a staged install, commands with time-outs, other makers' wheels
//! and the C programs.

// Each test binary uses its own part of this.
#![allow(dead_code)]

pub mod c;
mod ranks;
pub mod released;
mod run;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Once, OnceLock};
use std::time::Duration;

#[allow(unused_imports)]
pub use run::{Outcome, Run, Running};

/// The time-out of a build or a download.
pub const BUILD_TIME: Duration = Duration::from_secs(1500);

/// The transports that any machine has, as values of `SHRIMPI_TRANSPORTS`.
pub const TRANSPORTS: [&str; 2] = ["shm", "tcp"];

/// A path in the checkout.
pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The files in `folder` that have this extension, in order. There must be some.
pub fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut files: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|ending| ending == extension));
    files.sort();
    assert!(!files.is_empty(), "{folder:?} has no .{extension} file");
    files
}

/// Cargo's build folder.
pub fn target() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR")).parent().expect("the temporary folder is in the build folder")
}

/// A command that neither the developer's settings nor Cargo's library path reach.
pub fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text == "LD_LIBRARY_PATH" || text.starts_with("SHRIMPI_") && !text.starts_with("SHRIMPI_TEST_") {
            command.env_remove(name);
        }
    }
    command
}

/// `make` in the checkout, with the features of this test binary.
pub fn make() -> Command {
    let mut make = command("make");
    make.current_dir(source("")).env_remove("MAKEFLAGS").env("CARGO_TARGET_DIR", target());
    make.env("VERBS", if cfg!(feature = "verbs") { "yes" } else { "no" });
    make
}

/// Runs `make stage`, once, and returns its prefix.
pub fn stage() -> PathBuf {
    static STAGED: Once = Once::new();
    STAGED.call_once(|| drop(make().arg("stage").run_for(BUILD_TIME).ok()));
    target().join("stage")
}

/// The install under test: `SHRIMPI_TEST_PREFIX` if that is set, else the staged one.
pub fn prefix() -> &'static Path {
    static PREFIX: OnceLock<PathBuf> = OnceLock::new();
    PREFIX.get_or_init(|| match std::env::var_os("SHRIMPI_TEST_PREFIX") {
        Some(prefix) => std::fs::canonicalize(prefix).expect("SHRIMPI_TEST_PREFIX names a folder"),
        None => stage(),
    })
}

/// One of the installed programs, such as `mpicc`.
pub fn tool(name: &str) -> Command {
    command(prefix().join("bin").join(name))
}

/// `mpiexec -n RANKS` with `SHRIMPI_TRANSPORTS` set; the program and its arguments are left to add.
pub fn mpiexec(ranks: usize, transports: &str) -> Command {
    let mut mpiexec = tool("mpiexec");
    mpiexec.env("SHRIMPI_TRANSPORTS", transports).arg("-n").arg(ranks.to_string());
    mpiexec
}

/// The folder of one of the packages that `scripts/wheels` knows, installed if need be.
pub fn wheel(name: &str) -> PathBuf {
    let home = command(source("scripts/wheels")).arg(name).run_for(BUILD_TIME).ok().stdout;
    Path::new(home.trim_end()).join(name)
}

/// One of the programs in `examples/`, which staging builds.
pub fn example(name: &str) -> PathBuf {
    stage();
    target().join("checked/examples").join(name)
}
