//! Compiles C programs with the installed wrappers, and lists the tests in `tests/c`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use super::{Run, files, ranks, released, source, tool};

/// One of the two binary interfaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    /// `libmpi.so.12`.
    Mpich,
    /// `libmpi_abi.so.1`.
    Standard,
}

impl Abi {
    /// Both of them.
    pub const ALL: [Abi; 2] = [Abi::Mpich, Abi::Standard];

    /// Its name in the names of tests and folders.
    pub fn name(self) -> &'static str {
        match self {
            Abi::Mpich => "mpich",
            Abi::Standard => "standard",
        }
    }

    /// What follows `mpicc` or `mpicxx` in the names of its wrappers.
    pub fn suffix(self) -> &'static str {
        match self {
            Abi::Mpich => "",
            Abi::Standard => "_abi",
        }
    }
}

/// Compiles the C file at `path` in the checkout, once per run, and returns the program.
/// The file may include `check.h`.
pub fn compile(path: impl AsRef<Path>, abi: Abi) -> PathBuf {
    let path = path.as_ref();
    assert!(path.is_relative(), "{path:?} must be relative to the checkout");
    build(path, &path.with_extension(""), abi, &[])
}

/// Compiles `file` with these extra flags into the program `name`, once per run.
pub fn build(file: &Path, name: &Path, abi: Abi, flags: &[&str]) -> PathBuf {
    static BUILT: Mutex<BTreeMap<PathBuf, Arc<OnceLock<()>>>> = Mutex::new(BTreeMap::new());
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(abi.name()).join(name);
    let once = Arc::clone(BUILT.lock().unwrap().entry(program.clone()).or_default());
    once.get_or_init(|| {
        fs::create_dir_all(program.parent().unwrap()).unwrap();
        // Another test process may be running the program.
        let fresh = program.with_extension(std::process::id().to_string());
        let mut mpicc = tool(&format!("mpicc{}", abi.suffix()));
        mpicc.current_dir(source("")).args(["-g", "-Wall", "-Wextra", "-Werror", "-pthread", "-Itests/c"]);
        mpicc.args(flags).arg(file).arg("-o").arg(&fresh).arg("-lm").run().ok();
        fs::rename(fresh, &program).unwrap();
    });
    program
}

/// A program in `tests/c`, which passes by exiting with 0.
#[derive(Clone)]
pub struct Test {
    /// The file's name, without `.c`. That of a release's test begins with `released_COMMIT_`.
    pub name: String,
    /// The numbers of ranks to run it on.
    pub ranks: Vec<usize>,
    /// Its source.
    pub file: PathBuf,
}

impl Test {
    /// Every test, by name.
    pub fn all() -> Vec<Test> {
        files(&source("tests/c"), "c").iter().map(|file| Test::read(file, "")).collect()
    }

    /// The tests of a released commit that are no longer among today's, byte for byte.
    pub fn changed_since(commit: &str) -> Result<Vec<Test>, String> {
        let folder = released::tree(commit)?.join("tests/c");
        let unchanged = |old: &PathBuf| {
            let today = fs::read(source("tests/c").join(old.file_name().unwrap()));
            today.is_ok_and(|today| today == fs::read(old).unwrap())
        };
        let same_headers = files(&folder, "h").iter().all(unchanged);
        let changed = files(&folder, "c").into_iter().filter(|file| !(same_headers && unchanged(file)));
        Ok(changed.map(|file| Test::read(&file, &format!("released_{commit}_"))).collect())
    }

    /// Compiles it and returns the program.
    pub fn program(&self, abi: Abi) -> PathBuf {
        build(&self.file, &Path::new("tests/c").join(&self.name), abi, &[])
    }

    fn read(file: &Path, prefix: &str) -> Test {
        let ranks = ranks::stated(&fs::read_to_string(file).unwrap());
        let ranks = ranks.unwrap_or_else(|why| panic!("{}: {why}", file.display()));
        Test { name: format!("{prefix}{}", file.file_stem().unwrap().display()), ranks, file: file.into() }
    }
}
