//! Rewrites the committed files that follow from the source of `shrimpi-c`: the prototypes, the
//! constants of each ABI, and the manual's list of functions. A test fails while any is stale.

mod header;
mod manual;

use std::path::{Path, PathBuf};
use std::{fs, io};

/// A row of the tables in `ffi/src/constants`.
struct Constant {
    name: &'static str,
    c_type: &'static str,
    mpich: i64,
    standard: i64,
}

macro_rules! constants {
    ($_make:path; $($c_type:literal as $_type:ty { $($name:ident = $mpich:literal, $standard:literal $(, $_meaning:literal)?;)* })*) => {
        pub const ALL: &[crate::Constant] =
            &[$($(crate::Constant { name: stringify!($name), c_type: $c_type, mpich: $mpich, standard: $standard },)*)*];
    };
}

#[path = "../../src/constants"]
mod tables {
    pub mod classes;
    pub mod handles;
    pub mod tools;
    pub mod values;
}

fn all_constants() -> impl Iterator<Item = &'static Constant> {
    [tables::handles::ALL, tables::values::ALL, tables::classes::ALL, tables::tools::ALL]
        .into_iter()
        .flatten()
}

/// Each file, with what it should hold.
fn files() -> io::Result<[(PathBuf, String); 5]> {
    let ffi = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let (include, mut modules) = (ffi.join("include/shrimpi"), shrimpi_exports::modules(&ffi.join("src")));
    // Nothing declares or lists the functions that only MPICH's own libraries call.
    modules.iter_mut().for_each(|module| module.functions.retain(|it| it.name.starts_with("MPI_")));
    modules.retain(|module| !module.functions.is_empty());
    let page = ffi.join("../docs/functions.md");
    let manual = manual::page(&fs::read_to_string(&page)?, &modules);
    Ok([
        (include.join("functions.h"), header::functions(&modules)),
        (include.join("mpich_constants.h"), header::constants("MPICH", |constant| constant.mpich)),
        (include.join("standard_constants.h"), header::constants("standard", |constant| constant.standard)),
        (include.join("type_tags.h"), header::type_tags(&modules)),
        (page, manual),
    ])
}

fn main() -> io::Result<()> {
    files()?.into_iter().try_for_each(|(file, text)| fs::write(file, text))
}

#[test]
fn the_committed_files_are_current() {
    for (file, text) in files().unwrap() {
        let current = fs::read_to_string(&file).unwrap() == text;
        assert!(current, "{} is stale; run `cargo run -p shrimpi-exports`", file.display());
    }
}
