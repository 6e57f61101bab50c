//! Which memory may stay registered.
//!
//! The cache keeps only that whose pages cannot change without an event. The pages of a file or of
//! shared memory can be replaced by `ftruncate`, by `fallocate` or by another process, and
//! userfaultfd says nothing.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;

use procfs_core::FromBufRead;
use procfs_core::process::{MMPermissions as May, MMapPath, MemoryMap, MemoryMaps};
use shrimpi_core::above_streams;

/// The file behind `MPI_Alloc_mem`. Its pages go only together with their mapping.
const OWN_FILE: &str = "/memfd:shrimpi (deleted)";
/// How the names of shared mappings start if no disk is behind them.
const IN_MEMORY: [&str; 4] = ["/memfd:", "/dev/zero", "/dev/shm/", "/anon_hugepage"];

/// The mappings to watch so that every change to the pages of `bytes` is seen, if there are such.
pub fn watchable(bytes: &Range<usize>) -> Option<Vec<Range<usize>>> {
    let (page, mut found) = (rustix::param::page_size(), Vec::new());
    each_mapping(bytes, |addresses, MemoryMap { inode, perms, pathname, .. }| {
        if inode == 0 && perms.contains(May::PRIVATE) || pathname == MMapPath::Path(OWN_FILE.into()) {
            found.push(addresses);
            return true;
        }
        // The exception is a static array that starts in the last page of the program's data.
        // It shares that page with other variables, so the page cannot be replaced.
        addresses.end - bytes.start.max(addresses.start) < page
            && std::fs::read_link("/proc/thread-self/exe").is_ok_and(|it| pathname == MMapPath::Path(it))
    })?;
    Some(found)
}

/// Whether a device may write `bytes` at any time. A file system does not learn of such a write, and
/// would not save it; the kernel itself refuses to pin a file's pages for that only from Linux 6.5 on.
pub fn is_pinnable(bytes: &Range<usize>) -> bool {
    let is_in_memory = |name| match name {
        MMapPath::Path(path) => IN_MEMORY.iter().any(|start| path.to_string_lossy().starts_with(start)),
        MMapPath::Other(name) => name.starts_with("anon_shmem:"),
        name => matches!(name, MMapPath::Vsys(_)),
    };
    each_mapping(bytes, |_, it| it.perms.contains(May::PRIVATE) || is_in_memory(it.pathname)).is_some()
}

/// Succeeds if all of `bytes` lie in writable mappings that it `accepts`.
fn each_mapping(
    bytes: &Range<usize>,
    mut accepts: impl FnMut(Range<usize>, MemoryMap) -> bool,
) -> Option<()> {
    let mut next = bytes.start;
    for line in BufReader::new(above_streams(|| File::open("/proc/thread-self/maps")).ok()?).split(b'\n') {
        let mapping =
            MemoryMaps::from_buf_read(String::from_utf8_lossy(&line.ok()?).as_bytes()).ok()?.0.pop()?;
        let (start, end) = (mapping.address.0 as usize, mapping.address.1 as usize);
        if end <= next {
            continue;
        }
        if start > next || !mapping.perms.contains(May::READ | May::WRITE) || !accepts(start..end, mapping) {
            return None;
        }
        next = end;
        if next >= bytes.end {
            return Some(());
        }
    }
    None
}
