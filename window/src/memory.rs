//! The memory that a window brings itself.

use std::fs;
use std::num::NonZeroUsize;
use std::ops::{Deref, Range};
use std::path::Path;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use shrimpi_core::transport::remote::Plot;

/// The start of a window's plot.
#[repr(C, align(128))]
pub struct Head {
    /// What tells the plot from any other of its number.
    mark: AtomicU64,
    users: AtomicU32,
}

/// Atomics, with what keeps their memory mapped.
pub struct Shared<T>(NonNull<T>, #[allow(dead_code, reason = "it is only held")] Arc<dyn Send + Sync>);

impl<T: Default + Send + Sync + 'static> Default for Shared<T> {
    /// New ones, of this process alone.
    fn default() -> Self {
        let own = Arc::<T>::default();
        Self(NonNull::from_ref(&*own), own)
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: it lies in memory that this value holds.
        unsafe { self.0.as_ref() }
    }
}

/// A plot whose pages go back to the system when its last user drops it.
pub struct Common(Box<dyn Plot>);

impl Common {
    /// For its first user, before any other knows of it.
    pub fn found(plot: Box<dyn Plot>, mark: u64) -> Option<Self> {
        plot.commit(0..size_of::<Head>()).then(|| head(&*plot).mark.store(mark, SeqCst))?;
        Self::join(plot, mark)
    }

    /// All its users must have joined before any drops it.
    pub fn join(plot: Box<dyn Plot>, mark: u64) -> Option<Self> {
        (head(&*plot).mark.load(SeqCst) == mark).then(|| head(&*plot).users.fetch_add(1, SeqCst))?;
        Some(Self(plot))
    }

    /// The byte at `offset`.
    pub fn at(&self, offset: usize) -> *mut u8 {
        self.0.start().as_ptr().wrapping_add(offset)
    }

    /// # Safety
    /// An aligned `T` at `offset` lies in the plot, is all atomics, and is used as nothing else.
    pub unsafe fn share<T>(self: &Arc<Self>, offset: usize) -> Shared<T> {
        Shared(NonNull::new(self.at(offset).cast()).expect("a plot is not at 0"), self.clone())
    }

    pub fn commit(&self, range: Range<usize>) -> bool {
        range.is_empty() || self.0.commit(range)
    }
}

fn head(plot: &dyn Plot) -> &Head {
    // SAFETY: a plot begins with a whole page, and any bits make a head.
    unsafe { plot.start().cast().as_ref() }
}

impl Drop for Common {
    fn drop(&mut self) {
        if head(&*self.0).users.fetch_sub(1, SeqCst) == 1 {
            self.0.discard();
        }
    }
}

/// A System V segment, for ranks that must share memory although no transport of theirs does. The kernel
/// frees it with its last user.
pub struct Segment(NonZeroUsize);

impl Segment {
    /// A new one, with its number. Linux lets others attach a segment that is marked for removal.
    pub fn create(len: usize) -> Option<(u64, Box<dyn Plot>)> {
        // SAFETY: neither call takes memory of ours.
        unsafe {
            let id = Some(libc::shmget(libc::IPC_PRIVATE, len, 0o600)).filter(|&id| id >= 0)?;
            let segment = Self::attach(id as u64);
            libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut());
            Some((id as u64, segment?))
        }
    }

    pub fn attach(number: u64) -> Option<Box<dyn Plot>> {
        // SAFETY: the kernel chooses the address, so nothing that exists is replaced.
        let start = unsafe { libc::shmat(number as _, std::ptr::null(), 0) };
        let address = NonZeroUsize::new(start.expose_provenance()).filter(|_| start as isize != -1)?;
        Some(Box::new(Self(address)))
    }
}

impl Plot for Segment {
    fn start(&self) -> NonNull<u8> {
        NonNull::with_exposed_provenance(self.0)
    }

    // The kernel has accounted for all of it already.
    fn commit(&self, _: Range<usize>) -> bool {
        true
    }

    fn discard(&self) {}
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: this is what was attached, and whoever points into it holds this value.
        unsafe { libc::shmdt(self.start().as_ptr().cast()) };
    }
}

/// Gives `len` zeroes at a multiple of `align` in an empty `room`, which is of this process alone.
pub fn private(room: &mut Vec<u8>, len: usize, align: usize) -> Option<*mut u8> {
    room.try_reserve_exact(len.checked_add(align)?).ok()?;
    let gap = room.as_ptr().addr().wrapping_neg() % align;
    room.resize(gap + len, 0);
    Some(room.as_mut_ptr().wrapping_add(gap))
}

/// The most bytes that this process can touch without being killed for it, as far as it can tell: what the
/// host has to spare, within the limit of each of its control groups.
pub fn available() -> usize {
    let text = |path: &Path| fs::read_to_string(path).unwrap_or_default();
    let (info, groups) = (text("/proc/meminfo".as_ref()), text("/proc/self/cgroup".as_ref()));
    let field = |name| info.split_whitespace().skip_while(|&word| word != name).nth(1)?.parse::<usize>().ok();
    let spare = field("MemAvailable:").zip(field("SwapFree:")).map(|(memory, swap)| (memory + swap) << 10);
    let group =
        Path::new("/sys/fs/cgroup").join(groups.lines().find_map(|it| it.strip_prefix("0::/")).unwrap_or(""));
    let limits = group.ancestors().filter_map(|group| text(&group.join("memory.max")).trim().parse().ok());
    limits.chain(spare).min().unwrap_or(usize::MAX)
}
