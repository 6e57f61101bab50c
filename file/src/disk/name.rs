//! File names, which programs written for ROMIO may begin with a kind of file system.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const PREFIXES: [&str; 8] = ["ufs:", "nfs:", "xfs:", "lustre:", "gpfs:", "panfs:", "pvfs2:", "quobyte:"];

/// `name` without such a prefix. It is none if a file or a folder really has it in its name.
pub fn path_of(name: &Path) -> &Path {
    let rest = PREFIXES.iter().find_map(|prefix| name.as_os_str().as_bytes().strip_prefix(prefix.as_bytes()));
    let is_literal = || name.iter().next().is_some_and(|first| Path::new(first).symlink_metadata().is_ok());
    rest.filter(|rest| !rest.is_empty() && !is_literal())
        .map_or(name, |rest| OsStr::from_bytes(rest).as_ref())
}
