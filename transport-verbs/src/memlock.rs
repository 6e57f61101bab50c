//! The locked-memory limit, against which every registration counts.

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// How to raise the limit.
pub const REMEDY: &str = "raise it with `ulimit -l unlimited`, with a memlock line in \
    /etc/security/limits.conf, or with LimitMEMLOCK=infinity for the service that starts the ranks";

/// Raises the soft limit to the hard one, and returns in bytes the limit that the kernel applies.
pub fn raise() -> usize {
    let Rlimit { maximum, .. } = getrlimit(Resource::Memlock);
    // If this is refused, the limit in force is still the answer.
    let _ = setrlimit(Resource::Memlock, Rlimit { current: maximum, maximum });
    let limit = getrlimit(Resource::Memlock).current.and_then(|bytes| usize::try_from(bytes).ok());
    limit.filter(|&limit| !may_exceed(limit)).unwrap_or(usize::MAX)
}

/// `CAP_IPC_LOCK` lifts the limit, unless it is held only within a user namespace. The kernel makes the same
/// test for a locked mapping as for a registration, and one without access takes no pages.
fn may_exceed(limit: usize) -> bool {
    let len = limit.saturating_add(rustix::param::page_size());
    let flags = MapFlags::PRIVATE | MapFlags::LOCKED;
    // SAFETY: the mapping is new, and nothing uses it.
    unsafe {
        let made = mmap_anonymous(std::ptr::null_mut(), len, ProtFlags::empty(), flags);
        made.and_then(|start| munmap(start, len)).is_ok()
    }
}

/// A limit as `ulimit -l` counts it.
pub fn describe(limit: usize) -> String {
    if limit == usize::MAX { "unlimited".into() } else { format!("{} KiB", limit / 1024) }
}
