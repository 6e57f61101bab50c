//! The releases whose programs must keep working, and their sources from the history.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Run, command, source};

/// The released commits. Add each new one here, and nowhere else.
pub const RELEASES: [&str; 1] = ["79b4e13"];

/// Lines of a release's tests that state what it lacked, which no program can have relied on.
const OUTDATED: [(&str, &str); 1] =
    [("tests/c/errors.c", r"/^static void unsupported/,/^}/d; /unsupported();/d")];

/// The folder that holds the source of `commit`, unpacked if need be.
pub fn tree(commit: &str) -> Result<PathBuf, String> {
    let trees = Path::new(env!("CARGO_TARGET_TMPDIR")).join("released");
    let tree = trees.join(commit);
    if tree.exists() {
        return Ok(tree);
    }
    fs::create_dir_all(&trees).unwrap();
    let (archive, fresh) = (tempfile::NamedTempFile::new().unwrap(), tempfile::tempdir_in(&trees).unwrap());
    let git =
        command("git").current_dir(source("")).args(["archive", commit, "-o"]).arg(archive.path()).run();
    if !git.status.success() {
        return Err(format!(
            "the released commit {commit} is not in this checkout's history, so its programs cannot be tried. \
             Run `git fetch --unshallow`, or test in a full clone. {git}"
        ));
    }
    command("tar").arg("-xf").arg(archive.path()).arg("-C").arg(fresh.path()).run().ok();
    for (file, edit) in OUTDATED {
        command("sed").args(["-i", edit]).arg(fresh.path().join(file)).run().ok();
    }
    // Another test may have got there first.
    assert!(fs::rename(fresh.path(), &tree).is_ok() || tree.exists(), "cannot make {tree:?}");
    Ok(tree)
}
