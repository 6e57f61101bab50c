//! Compiles C programs with the installed wrappers, and lists the tests in `tests/c`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use super::{Run, source, tool};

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
    static BUILT: Mutex<BTreeMap<PathBuf, Arc<OnceLock<()>>>> = Mutex::new(BTreeMap::new());
    let path = path.as_ref();
    assert!(path.is_relative(), "{path:?} must be relative to the checkout");
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(abi.name()).join(path.with_extension(""));
    let once = Arc::clone(BUILT.lock().unwrap().entry(program.clone()).or_default());
    once.get_or_init(|| {
        fs::create_dir_all(program.parent().unwrap()).unwrap();
        // Another test process may be running the program.
        let fresh = program.with_extension(std::process::id().to_string());
        let mut mpicc = tool(&format!("mpicc{}", abi.suffix()));
        mpicc.current_dir(source("")).args(["-g", "-Wall", "-Wextra", "-Werror", "-pthread", "-Itests/c"]);
        mpicc.arg(path).arg("-o").arg(&fresh).arg("-lm").run().ok();
        fs::rename(fresh, &program).unwrap();
    });
    program
}

/// A program in `tests/c`, which passes by exiting with 0.
#[derive(Clone)]
pub struct Test {
    /// The file's name, without `.c`.
    pub name: String,
    /// The numbers of ranks to run it on.
    pub ranks: Vec<usize>,
}

impl Test {
    /// Every test, by name.
    pub fn all() -> Vec<Test> {
        let mut files: Vec<_> =
            source("tests/c").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        files.retain(|file| file.extension().is_some_and(|ending| ending == "c"));
        files.sort();
        files.iter().map(|file| Test::read(file)).collect()
    }

    /// Compiles it and returns the program.
    pub fn program(&self, abi: Abi) -> PathBuf {
        compile(format!("tests/c/{}.c", self.name), abi)
    }

    fn read(file: &Path) -> Test {
        let text = fs::read_to_string(file).unwrap();
        let stated =
            text.lines().find_map(|line| line.trim_start_matches(['/', '*', ' ']).strip_prefix("ranks:"));
        let words = stated.unwrap_or("1 2 5").split([' ', ',', '.', '*']).filter(|word| !word.is_empty());
        let ranks: Vec<usize> = words.map_while(|word| word.parse().ok()).collect();
        assert!(!ranks.is_empty(), "{file:?}: numbers must follow \"ranks:\"");
        Test { name: file.file_stem().unwrap().to_string_lossy().into_owned(), ranks }
    }
}
