//! Which memory may be cached: only that whose pages cannot change without an event.
//!
//! The pages of a file or of shared memory can be replaced by `ftruncate`, by `fallocate` or by
//! another process, and userfaultfd says nothing.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use shrimpi_core::above_streams;

/// The file behind `MPI_Alloc_mem`. Its pages go only together with their mapping.
const OWN_FILE: &[u8] = b"/memfd:shrimpi (deleted)";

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
    let page = rustix::param::page_size();
    let (mut next, mut found) = (bytes.start, Vec::new());
    for line in BufReader::new(above_streams(|| File::open("/proc/thread-self/maps")).ok()?).split(b'\n') {
        let line = line.ok()?;
        let mapping = Mapping::parse(&line)?;
        if mapping.addresses.end <= next {
            continue;
        }
        if mapping.addresses.start > next || !mapping.permissions.starts_with(b"rw") {
            return None;
        }
        if mapping.inode == b"0" && mapping.permissions.ends_with(b"p") || mapping.path == OWN_FILE {
            found.push(mapping.addresses.clone());
        } else if mapping.addresses.end - next >= page || !mapping.is_program() {
            // The exception is a static array that starts in the last page of the program's data.
            // It shares that page with other variables, so the page cannot be replaced.
            return None;
        }
        next = mapping.addresses.end;
        if next >= bytes.end {
            return Some(found);
        }
    }
    None
}
