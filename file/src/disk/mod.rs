//! A rank's descriptor of a file. No method moves fewer bytes than it says, or any that it was not given.

mod failure;
mod mapping;
mod name;

use std::os::fd::IntoRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, io};

use failure::failure;
use mapping::Mapping;
pub use mapping::REACH;
use nix::fcntl::{FcntlArg, fcntl, posix_fallocate};
use rustix::fs::{Advice, AtFlags, OFlags, StatxFlags};
use rustix::io::{Errno, retry_on_intr};
use shrimpi_core::{Result, above_streams, lock};

use crate::view::Piece;
use crate::{Mode, Way};

/// When a write shows to other ranks, in rising order of the care that it takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    /// At once, through one kernel's page cache.
    Local,
    /// At once, by way of a server.
    Coherent,
    /// Perhaps only once the writer has flushed its cache, and the reader has dropped its own.
    Cached,
}

/// By their numbers in `statfs`: ext2 to ext4, XFS, Btrfs, F2FS, ZFS, tmpfs and overlayfs.
const LOCAL: [u32; 7] = [0xef53, 0x5846_5342, 0x9123_683e, 0xf2f5_2010, ZFS, 0x0102_1994, 0x794c_7630];
/// It has a cache of its own beside the one that mappings use.
const ZFS: u32 = 0x2fc1_2fc1;
/// Lustre and GPFS.
const COHERENT: [u32; 2] = [0x0bd0_0bd0, 0x4750_4653];
const NFS: u32 = 0x6969;

pub struct Disk {
    file: fs::File,
    pub path: PathBuf,
    pub sharing: Sharing,
    /// The size of request that the file system prefers.
    pub block: usize,
    /// Whether it has changed since the last flush.
    is_dirty: AtomicBool,
    /// Unless the file cannot be written through one.
    mapping: Option<Mutex<Mapping>>,
    /// A range lock belongs to the descriptor, so this rank's threads take turns at it.
    turn: Mutex<()>,
}

fn errno(theirs: nix::Error) -> Errno {
    Errno::from_raw_os_error(theirs as i32)
}

/// Deletes the file that a program calls `name`.
pub fn delete(name: &Path) -> Result<()> {
    let path = name::path_of(name);
    fs::remove_file(path).map_err(|cause| failure("delete", path, cause))
}

impl Disk {
    /// Opens the file that a program calls `name`, in a job that may have `several_hosts`.
    pub fn open(name: &Path, mode: Mode, permissions: Option<u32>, several_hosts: bool) -> Result<Self> {
        let path = name::path_of(name);
        Self::try_open(path, mode, permissions, several_hosts).map_err(|cause| failure("open", path, cause))
    }

    fn try_open(path: &Path, mode: Mode, permissions: Option<u32>, several_hosts: bool) -> io::Result<Self> {
        let mut options = fs::File::options();
        options.write(mode.writes).create(mode.create).create_new(mode.create && mode.exclusive);
        options.mode(permissions.unwrap_or(0o666));
        // A mapping needs the right to read.
        let file = above_streams(|| match options.read(true).open(path) {
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied && !mode.reads => {
                options.read(false).open(path)
            }
            outcome => outcome,
        })?;
        let (status, system) =
            (file.metadata()?, rustix::fs::fstatfs(&file).map_or(0, |it| it.f_type as u32));
        if status.is_dir() {
            return Err(Errno::ISDIR.into());
        }
        let sharing = match system {
            _ if LOCAL.contains(&system) => Sharing::Local,
            _ if COHERENT.contains(&system) || !several_hosts => Sharing::Coherent,
            // Its cache writes whole pages back, over what other hosts have written to them. Direct
            // I/O bypasses the cache, and on NFS needs no alignment (open(2)).
            NFS if mode.writes => {
                rustix::fs::fcntl_setfl(&file, OFlags::DIRECT).map(|()| Sharing::Coherent)?
            }
            _ => Sharing::Cached,
        };
        let maps = sharing == Sharing::Local && system != ZFS && status.is_file();
        Ok(Self {
            file,
            // The program may change its folder before it closes the file.
            path: if mode.delete_on_close { std::path::absolute(path)? } else { path.to_owned() },
            sharing,
            block: status.blksize() as usize,
            is_dirty: false.into(),
            mapping: maps.then(Mutex::default),
            turn: Mutex::default(),
        })
    }

    fn check<T>(&self, verb: &str, outcome: Result<T, impl Into<io::Error>>) -> Result<T> {
        outcome.map_err(|cause| failure(verb, &self.path, cause.into()))
    }

    /// Fills `bytes` from `offset` on, up to the file's end. Returns how many there were.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<usize> {
        let mut done = 0;
        while done < bytes.len() {
            let read = || rustix::io::pread(&self.file, &mut bytes[done..], (offset + done) as u64);
            match self.check("read", retry_on_intr(read))? {
                0 => break,
                more => done += more,
            }
        }
        Ok(done)
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        let outcome = self.file.write_all_at(bytes, offset as u64);
        self.is_dirty.store(true, Relaxed);
        self.check("write", outcome)
    }

    /// Writes `bytes` to rising `pieces` within [`REACH`] with few system calls, and returns true;
    /// or leaves them to be written again one by one, which also tells what went wrong.
    pub fn write_mapped(&self, pieces: &[Piece], bytes: &[u8]) -> Result<bool> {
        let (Some(mapping), Some((last, others))) = (&self.mapping, pieces.split_last()) else {
            return Ok(false);
        };
        let (before, of_last) = bytes.split_at(bytes.len() - last.len());
        // A mapping neither makes the file longer nor always marks it as changed; this does both.
        self.write(last.start, of_last)?;
        Ok(lock(mapping).write(&self.file, others, before))
    }

    /// The size by the server's word, not by a cache's.
    pub fn size(&self) -> Result<usize> {
        let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_FORCE_SYNC;
        let size = rustix::fs::statx(&self.file, c"", flags, StatxFlags::SIZE).map(|status| status.stx_size);
        self.check("measure", size.or_else(|_| self.file.metadata().map(|it| it.len()))).map(|it| it as usize)
    }

    pub fn set_size(&self, size: usize) -> Result<()> {
        self.is_dirty.store(true, Relaxed);
        self.check("resize", self.file.set_len(size as u64))
    }

    /// Reserves room for the first `size` bytes. Nobody may write meanwhile: where the file system
    /// cannot do it, the C library writes zeroes over zeroes.
    pub fn allocate(&self, size: usize) -> Result<()> {
        self.is_dirty.store(true, Relaxed);
        let allocate = || posix_fallocate(&self.file, 0, size as i64).map_err(errno);
        if size == 0 { Ok(()) } else { self.check("make room for", retry_on_intr(allocate)) }
    }

    /// Sends what this rank has written to the storage device.
    pub fn flush(&self) -> Result<()> {
        let store = || retry_on_intr(|| rustix::fs::fdatasync(&self.file));
        match self.is_dirty.swap(false, Relaxed).then(store) {
            // The second is a special file, which stores nothing.
            None | Some(Err(Errno::INVAL)) => Ok(()),
            Some(outcome) => self.check("store", outcome),
        }
    }

    /// Drops what this host may have cached of other hosts' older writes.
    pub fn forget(&self) -> Result<()> {
        if self.sharing == Sharing::Cached {
            self.check("reread", rustix::fs::fadvise(&self.file, 0, None, Advice::DontNeed))?;
            self.size()?;
        }
        Ok(())
    }

    /// Does `work`, which talks to no rank, while no other rank's conflicts with it in `span`.
    pub fn atomically<T>(&self, way: Way, span: Piece, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let set = |kind: i32| {
            let (l_start, l_len) = (span.start as i64, span.len() as i64);
            let range = libc::flock { l_type: kind as i16, l_whence: 0, l_start, l_len, l_pid: 0 };
            let set = || fcntl(&self.file, FcntlArg::F_OFD_SETLKW(&range)).map(drop).map_err(errno);
            self.check("lock, for atomic mode,", retry_on_intr(set))
        };
        let _turn = lock(&self.turn);
        set(if way == Way::Read { libc::F_RDLCK } else { libc::F_WRLCK })?;
        let outcome = self.forget().and_then(|()| work());
        let flushed = if self.sharing == Sharing::Cached { self.flush() } else { Ok(()) };
        set(libc::F_UNLCK).and(flushed).and(outcome)
    }

    /// Only now may a network file system report that it has lost data.
    pub fn close(self) -> Result<()> {
        drop(self.mapping);
        // SAFETY: the descriptor is ours, and is not used again whatever the outcome.
        let outcome = unsafe { rustix::io::try_close(self.file.into_raw_fd()) };
        outcome.map_err(|cause| failure("close", &self.path, cause.into()))
    }
}
