//! The cache with the real kernel, and a device that only counts pinned bytes.

use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicUsize, Ordering};

use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_FIXED_NOREPLACE, MAP_PRIVATE, MAP_SHARED, PROT_READ, PROT_WRITE};

use super::*;

const LEN: usize = 1 << 18;

/// Stands for a registration, and gives its bytes back when dropped.
struct Pin(usize, Arc<AtomicUsize>);

impl Drop for Pin {
    fn drop(&mut self) {
        self.1.fetch_sub(self.0, Ordering::Relaxed);
    }
}

struct Rig {
    cache: Cache<Pin>,
    pinned: Arc<AtomicUsize>,
}

impl Rig {
    fn new(limit: usize) -> Self {
        Watcher::get().expect("these tests need userfaultfd");
        Self { cache: Cache::new(Caching::Watched, limit), pinned: Arc::default() }
    }

    fn acquire(&mut self, bytes: Range<usize>, access: Access) -> Option<Arc<Pin>> {
        let limit = self.cache.limit;
        self.cache.acquire(Wish { adapter: 0, bytes, access }, |wish| {
            let pin = Pin(wish.bytes.len(), self.pinned.clone());
            let fits = self.pinned.fetch_add(pin.0, Ordering::Relaxed) + pin.0 <= limit;
            if fits { Ok(pin) } else { Err(io::ErrorKind::OutOfMemory.into()) }
        })
    }

    fn hits(&mut self, bytes: Range<usize>) -> bool {
        let before = self.cache.hits;
        self.acquire(bytes, Access::REMOTE_READ).unwrap();
        self.cache.hits > before
    }
}

/// Maps and touches `len` bytes, if it can.
fn map(at: usize, len: usize, flags: i32, fd: i32) -> Option<Range<usize>> {
    // SAFETY: a test names only addresses that it has mapped, or has the kernel refuse taken ones.
    unsafe {
        let start = libc::mmap(at as _, len, PROT_READ | PROT_WRITE, flags, fd, 0);
        (start != libc::MAP_FAILED).then(|| start.write_bytes(1, len))?;
        Some(start as usize..start as usize + len)
    }
}

fn anonymous(at: usize, len: usize, flags: i32) -> Option<Range<usize>> {
    map(at, len, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1)
}

/// A buffer far from where the kernel puts other threads' mappings, so its address stays free.
fn buffer() -> Range<usize> {
    static NEXT: AtomicUsize = AtomicUsize::new(0x10_0000_0000);
    anonymous(NEXT.fetch_add(1 << 24, Ordering::Relaxed), LEN, MAP_FIXED_NOREPLACE).unwrap()
}

fn unmap(bytes: &Range<usize>) {
    // SAFETY: the test mapped them, and has no reference to them.
    assert_eq!(unsafe { libc::munmap(bytes.start as _, bytes.len()) }, 0);
}

#[test]
fn a_hit_needs_the_bytes_and_the_rights() {
    let (mut rig, Range { start, end }) = (Rig::new(usize::MAX), buffer());
    rig.acquire(start + 8..end, Access::LOCAL_WRITE);
    assert!(!rig.hits(start + 8..end), "a receive buffer is not open to peers");
    assert!(rig.hits(start + 8..end) && rig.hits(start + 5000..start + 9000));
    assert!(!rig.hits(start + 7..end), "no byte beyond a transfer is open");
}

#[test]
fn the_idle_entry_used_longest_ago_makes_room() {
    let (mut rig, [busy, old, recent, new]) = (Rig::new(3 * LEN), [(); 4].map(|()| buffer()));
    let _lease = rig.acquire(busy.clone(), Access::REMOTE_READ);
    for bytes in [&recent, &old, &recent, &new] {
        rig.hits(bytes.clone());
    }
    assert_eq!(rig.cache.evictions, 1);
    assert!(rig.hits(busy.clone()) && rig.hits(recent) && rig.hits(new) && !rig.hits(old));

    let huge = anonymous(0, 4 * LEN, 0).unwrap();
    assert!(rig.acquire(huge, Access::REMOTE_READ).is_none());
    assert_eq!(rig.cache.entries.len(), 3, "nothing is evicted for what can never fit");
}

#[test]
fn freed_memory_is_unpinned_when_its_transfer_ends() {
    let (mut rig, bytes, neighbour) = (Rig::new(usize::MAX), buffer(), buffer());
    let lease = rig.acquire(bytes.clone(), Access::REMOTE_READ);
    rig.hits(neighbour.clone());
    unmap(&(bytes.end - LEN / 4..bytes.end));
    assert!(rig.hits(neighbour));
    assert_eq!((rig.cache.invalidations, rig.pinned.load(Ordering::Relaxed)), (1, 2 * LEN));
    drop(lease);
    assert_eq!(rig.pinned.load(Ordering::Relaxed), LEN);
}

#[test]
fn files_and_shared_memory_are_never_cached() {
    let mut rig = Rig::new(usize::MAX);
    let file = tempfile::tempfile().unwrap();
    file.set_len(LEN as u64).unwrap();
    let fd = file.as_raw_fd();
    for (flags, fd) in [(MAP_SHARED, fd), (MAP_PRIVATE, fd), (MAP_SHARED | MAP_ANONYMOUS, -1)] {
        let bytes = map(0, LEN, flags, fd).unwrap();
        assert!(!rig.hits(bytes.clone()) && !rig.hits(bytes));
    }
    assert_eq!(rig.pinned.load(Ordering::Relaxed), 0);
}

#[test]
fn a_replacement_with_no_event_is_found_even_once_the_address_is_watched_again() {
    let (mut rig, bytes) = (Rig::new(usize::MAX), buffer());
    let (front, back) = (bytes.start..bytes.start + LEN / 2, bytes.start + LEN / 2..bytes.end);
    rig.hits(front.clone());
    // SAFETY: the segment replaces only the test's own mapping.
    unsafe {
        let segment = libc::shmget(libc::IPC_PRIVATE, LEN, 0o600);
        assert_eq!(libc::shmat(segment, bytes.start as _, libc::SHM_REMAP) as usize, bytes.start);
        libc::shmctl(segment, libc::IPC_RMID, std::ptr::null_mut());
    }
    anonymous(bytes.start, LEN, MAP_FIXED).unwrap();
    assert!(!rig.hits(back) && !rig.hits(front));
}

#[test]
fn an_address_taken_before_the_unmapping_is_reported_is_a_miss() {
    let (mut rig, bytes) = (Rig::new(usize::MAX), buffer());
    for _ in 0..200 {
        rig.hits(bytes.clone());
        assert!(rig.hits(bytes.clone()));
        std::thread::scope(|scope| {
            scope.spawn(|| unmap(&bytes));
            while anonymous(bytes.start, LEN, MAP_FIXED_NOREPLACE).is_none() {
                std::thread::yield_now();
            }
            assert!(!rig.hits(bytes.clone()));
        });
    }
}

#[test]
fn watching_a_part_of_a_mapping_leaves_it_movable() {
    let (mut rig, bytes) = (Rig::new(usize::MAX), buffer());
    rig.hits(bytes.start + LEN / 4..bytes.start + LEN / 2);
    // SAFETY: the test mapped it, and has no reference to it.
    let moved = unsafe { libc::mremap(bytes.start as _, LEN, 4 * LEN, libc::MREMAP_MAYMOVE) };
    assert_ne!(moved, libc::MAP_FAILED);
}
