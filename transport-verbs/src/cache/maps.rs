//! Which memory may stay registered.
//!
//! The cache keeps only that whose pages cannot change without an event. The pages of a file or of
//! shared memory can be replaced by `ftruncate`, by `fallocate` or by another process, and
//! userfaultfd says nothing.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use shrimpi_core::above_streams;

/// The file behind `MPI_Alloc_mem`. Its pages go only together with their mapping.
const OWN_FILE: &[u8] = b"/memfd:shrimpi (deleted)";
/// How the names of shared mappings start if no disk is behind them.
const IN_MEMORY: [&str; 6] = ["/memfd:", "/dev/zero", "/dev/shm/", "/SYSV", "/anon_hugepage", "[anon_shmem:"];

/// A line of /proc/self/maps.
struct Mapping<'a> {
    addresses: Range<usize>,
    permissions: &'a [u8],
    inode: &'a [u8],
    path: &'a [u8],
}

impl<'a> Mapping<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
        let addresses = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        let (permissions, inode) = (fields.next()?, fields.nth(2)?);
        Some(Self { addresses, permissions, inode, path: fields.next().unwrap_or_default().trim_ascii() })
    }

    fn is_program(&self) -> bool {
        std::fs::read_link("/proc/thread-self/exe")
            .is_ok_and(|program| program.as_os_str().as_bytes() == self.path)
    }
}

/// The mappings to watch so that every change to the pages of `bytes` is seen, if there are such.
pub fn watchable(bytes: &Range<usize>) -> Option<Vec<Range<usize>>> {
    let (page, mut found) = (rustix::param::page_size(), Vec::new());
    each_mapping(bytes, |mapping| {
        if mapping.inode == b"0" && mapping.permissions.ends_with(b"p") || mapping.path == OWN_FILE {
            found.push(mapping.addresses.clone());
            return true;
        }
        // The exception is a static array that starts in the last page of the program's data.
        // It shares that page with other variables, so the page cannot be replaced.
        mapping.addresses.end - bytes.start.max(mapping.addresses.start) < page && mapping.is_program()
    })?;
    Some(found)
}

/// Whether a device may write `bytes` at any time. A file system does not learn of such a write, and
/// would not save it; the kernel itself refuses to pin a file's pages for that only from Linux 6.5 on.
pub fn is_pinnable(bytes: &Range<usize>) -> bool {
    let is_in_memory = |path: &[u8]| IN_MEMORY.iter().any(|start| path.starts_with(start.as_bytes()));
    each_mapping(bytes, |mapping| mapping.permissions.ends_with(b"p") || is_in_memory(mapping.path)).is_some()
}

/// Succeeds if all of `bytes` lie in writable mappings that it `accepts`.
fn each_mapping(bytes: &Range<usize>, mut accepts: impl FnMut(&Mapping<'_>) -> bool) -> Option<()> {
    let mut next = bytes.start;
    for line in BufReader::new(above_streams(|| File::open("/proc/thread-self/maps")).ok()?).split(b'\n') {
        let line = line.ok()?;
        let mapping = Mapping::parse(&line)?;
        if mapping.addresses.end <= next {
            continue;
        }
        if mapping.addresses.start > next || !mapping.permissions.starts_with(b"rw") || !accepts(&mapping) {
            return None;
        }
        next = mapping.addresses.end;
        if next >= bytes.end {
            return Some(());
        }
    }
    None
}
