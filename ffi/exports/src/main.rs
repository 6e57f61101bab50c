//! Rewrites the committed files that follow from the source of `shrimpi-ffi`: the prototypes, the
//! constants of each ABI, and the manual's list of functions. A test fails while any is stale.

#[path = "../../src/constants/mod.rs"]
#[allow(unused)]
mod constants;
mod header;
mod manual;

use std::path::PathBuf;
use std::{fs, io};

use shrimpi_exports::{ffi_folder, modules};

/// Each file, with what it should hold.
fn files() -> io::Result<[(PathBuf, String); 5]> {
    let (include, modules) = (ffi_folder().join("include/shrimpi"), modules());
    let page = ffi_folder().join("../docs/functions.md");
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
