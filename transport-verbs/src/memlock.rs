//! The locked-memory limit, against which every registration counts.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// How to raise the limit.
pub const REMEDY: &str = "raise it with `ulimit -l unlimited`, with a memlock line in \
    /etc/security/limits.conf, or with LimitMEMLOCK=infinity for the service that starts the ranks";

/// Raises the soft limit to the hard one, and returns it in bytes.
pub fn raise() -> usize {
    let Rlimit { maximum, .. } = getrlimit(Resource::Memlock);
    // If this is refused, the limit in force is still the answer.
    let _ = setrlimit(Resource::Memlock, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Memlock).current.map_or(usize::MAX, |bytes| bytes.try_into().unwrap_or(usize::MAX))
}

/// A limit as `ulimit -l` counts it.
pub fn describe(limit: usize) -> String {
    if limit == usize::MAX { "unlimited".into() } else { format!("{} KiB", limit / 1024) }
}
