//! The system's errors, in the standard's classes (MPI 4.1 §14.8).

use std::io;
use std::path::Path;

use shrimpi_core::{Error, ErrorClass};

/// Says that the `verb` failed on `path`, why, and what to try.
#[cold]
pub fn failure(verb: &str, path: &Path, cause: io::Error) -> Error {
    let (class, advice) = match cause.raw_os_error().unwrap_or(0) {
        libc::ENOSPC => (ErrorClass::NoSpace, "free some space, or use another file system"),
        libc::EDQUOT => (ErrorClass::Quota, "delete some files, or ask for a larger quota"),
        libc::EFBIG => (ErrorClass::Io, "check `ulimit -f`, and the file system's largest size"),
        libc::ENOENT => (ErrorClass::NoSuchFile, "check the name, and that every host has its folder"),
        libc::EACCES | libc::EPERM => (ErrorClass::Access, "check its permissions, and its folder's"),
        libc::EROFS => (ErrorClass::ReadOnly, "use a file system that can be written"),
        libc::EEXIST => (ErrorClass::FileExists, "delete it, or leave out MPI_MODE_EXCL"),
        libc::EBUSY | libc::ETXTBSY => (ErrorClass::FileInUse, "end the program that uses it"),
        libc::ENAMETOOLONG | libc::ENOTDIR | libc::EISDIR | libc::ELOOP => {
            (ErrorClass::BadFile, "check each part of the name")
        }
        libc::EMFILE => (ErrorClass::Io, "close some files, or raise `ulimit -n`"),
        libc::ENOLCK | libc::ENOSYS => (ErrorClass::Io, "check the options that it is mounted with"),
        libc::ESPIPE => (ErrorClass::Io, "use a file, not a pipe or a terminal"),
        libc::ENOMEM => (ErrorClass::NoMem, "free some memory"),
        _ => (ErrorClass::Io, "check the file system and the system's log"),
    };
    Error::new(class, format_args!("cannot {verb} {}: {cause}; {advice}", path.display()))
}
