//! Learns from userfaultfd when addresses lose their pages, whoever asks for it and however.
//!
//! A thread that unmaps watched memory sleeps until its event is read. So the monitor thread never
//! allocates or frees, nothing does so under its lock, and it runs as long as the process: a forked
//! child keeps the descriptor open, so closing it would not release the sleepers.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use std::{mem, ptr, thread};

use linux_raw_sys::general::*;
use linux_raw_sys::ioctl::{UFFDIO_API, UFFDIO_REGISTER, UFFDIO_ZEROPAGE};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::mm::{UserfaultfdFlags, userfaultfd};
use shrimpi_core::{above_streams, lock, without_signals};

/// How many changes are remembered. A reader that falls further behind must assume the worst.
const LOG: usize = 512;

/// The process's one monitor.
pub struct Watcher {
    fd: OwnedFd,
    /// Held from before an event is read until it is written down, so no look-up passes between.
    log: Mutex<[Range<usize>; LOG]>,
    /// How many changes there have been. Written under the lock.
    changes: AtomicUsize,
    /// The monitor thread's id, once it has started.
    thread: AtomicI32,
}

static WATCHER: OnceLock<io::Result<&'static Watcher>> = OnceLock::new();

/// The id of the thread that watches memory for the registration cache, if there is one.
pub fn monitor_thread() -> Option<i32> {
    Some(WATCHER.get()?.as_ref().ok()?.thread.load(Ordering::Relaxed))
}

impl Watcher {
    pub fn get() -> Result<&'static Self, &'static io::Error> {
        WATCHER.get_or_init(Self::start).as_ref().copied()
    }

    fn start() -> io::Result<&'static Self> {
        let flags = UserfaultfdFlags::CLOEXEC | UserfaultfdFlags::NONBLOCK;
        // SAFETY: the descriptor is used only to watch mappings.
        let open = |more| unsafe { userfaultfd(flags | UserfaultfdFlags::from_bits_retain(more)) };
        // Ordinary users need the flag, which Linux before 5.11 does not know.
        let fd = above_streams(|| open(UFFD_USER_MODE_ONLY).or_else(|_| open(0)))?;
        let log = Mutex::new([const { 0..0 }; LOG]);
        let watcher: &Self = Box::leak(Box::new(Self { fd, log, changes: 0.into(), thread: 0.into() }));
        let features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP;
        let mut api = uffdio_api { api: UFFD_API.into(), features: features.into(), ioctls: 0 };
        // SAFETY: the request takes this struct.
        unsafe { watcher.request(UFFDIO_API, &mut api) }?;
        // Only a trial shows whether the architecture has write-protect faults. Its page stays mapped.
        let page = Box::leak(Box::new(memmap2::MmapMut::map_anon(rustix::param::page_size())?));
        watcher.watch(&(page.as_ptr().addr()..page.as_ptr().addr() + page.len())).map_err(|error| {
            io::Error::new(
                ErrorKind::Unsupported,
                format!("this kernel has no write-protect faults: {error}"),
            )
        })?;
        let monitor = thread::Builder::new().name("shrimpi-pages".into());
        // A handler that unmaps would stop the monitor for good.
        without_signals(|| monitor.spawn(|| watcher.monitor()))?;
        // A thread allocates as it starts, so nothing may be watched before then.
        while watcher.thread.load(Ordering::Acquire) == 0 {
            thread::yield_now();
        }
        Ok(watcher)
    }

    /// Watches whole mappings, for good. Watching a part would split the mapping, and `mremap`
    /// fails across a split. Nothing is ever write-protected, so no access faults.
    pub fn watch(&self, mapping: &Range<usize>) -> io::Result<()> {
        let mut wish =
            uffdio_register { range: span(mapping), mode: UFFDIO_REGISTER_MODE_WP.into(), ioctls: 0 };
        // SAFETY: the request takes this struct.
        unsafe { self.request(UFFDIO_REGISTER, &mut wish) }
    }

    /// Whether `pages`, which were pinned, still lie in one watched mapping. If so, every change
    /// that began before the call is in the log.
    ///
    /// This closes two gaps. An unmapping frees its addresses before it posts its event, so another
    /// thread may already be using them; and `shmat` replaces pages with no event at all. Asked to
    /// fill a page, the kernel answers `EAGAIN` in the first case, `ENOENT` in the second, and
    /// otherwise `EEXIST`, having done nothing.
    pub fn is_intact(&self, pages: &Range<usize>) -> bool {
        for _ in 0..1000 {
            let mode = UFFDIO_ZEROPAGE_MODE_DONTWAKE.into();
            let mut fill = uffdio_zeropage { range: span(pages), mode, zeropage: 0 };
            // SAFETY: the request takes this struct, and fills only pages that would read as zeros.
            match unsafe { self.request(UFFDIO_ZEROPAGE, &mut fill) }.map_err(|error| error.raw_os_error()) {
                Err(Some(libc::EAGAIN)) if fill.zeropage <= 0 => thread::yield_now(),
                result => return result == Err(Some(libc::EEXIST)),
            }
        }
        false
    }

    /// A hint of how many changes there have been.
    pub fn changes(&self) -> usize {
        self.changes.load(Ordering::Relaxed)
    }

    /// The addresses of the change after the first `seen`, which it advances.
    pub fn next_change(&self, seen: &mut usize) -> Option<Range<usize>> {
        let log = lock(&self.log);
        let (change, step) = match self.changes() - *seen {
            0 => return None,
            1..=LOG => (log[*seen % LOG].clone(), 1),
            behind => (0..usize::MAX, behind),
        };
        *seen += step;
        Some(change)
    }

    fn monitor(&self) {
        self.thread.store(rustix::thread::gettid().as_raw_pid(), Ordering::Release);
        loop {
            let _ = poll(&mut [PollFd::new(&self.fd, PollFlags::IN)], None);
            let mut log = lock(&self.log);
            let mut bytes = [0; size_of::<uffd_msg>()];
            match rustix::io::read(&self.fd, &mut bytes) {
                Ok(_) => {
                    // SAFETY: the message is plain integers.
                    log[self.changes() % LOG] =
                        affected(unsafe { mem::transmute::<[u8; 32], uffd_msg>(bytes) });
                    self.changes.fetch_add(1, Ordering::Relaxed);
                }
                Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => {}
                // The program has closed the descriptor; from now on nothing is found intact.
                Err(_) => return,
            }
        }
    }

    /// # Safety
    /// `argument` is what the request `code` takes.
    unsafe fn request<T>(&self, code: u32, argument: &mut T) -> io::Result<()> {
        // SAFETY: the caller's promise.
        match unsafe { libc::ioctl(self.fd.as_raw_fd(), code as _, ptr::from_mut(argument)) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

fn span(addresses: &Range<usize>) -> uffdio_range {
    uffdio_range { start: addresses.start as u64, len: addresses.len() as u64 }
}

/// The addresses that an event takes pages from.
fn affected(message: uffd_msg) -> Range<usize> {
    // SAFETY: every member of the union is plain integers.
    let (removed, moved) = unsafe { (message.arg.remove, message.arg.remap) };
    match message.event.into() {
        UFFD_EVENT_UNMAP | UFFD_EVENT_REMOVE => removed.start as usize..removed.end as usize,
        UFFD_EVENT_REMAP => moved.from as usize..(moved.from + moved.len) as usize,
        _ => 0..usize::MAX,
    }
}
