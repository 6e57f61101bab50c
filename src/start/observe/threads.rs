//! Whether the threads of this process that are outside MPI might still send.
//!
//! One cannot if it sleeps, with no time limit, on a futex that only another thread of the process
//! can wake: in a join, a lock, a condition variable, an idle pool. Any other may, and so may any that
//! `/proc` does not tell about. Two things reach a futex from outside:
//!
//! - Another process, unless the futex is flagged private or lies in memory that is.
//! - A signal handler, which may post a semaphore, and ends most waits just by running. Only a join
//!   sleeps through it.
//!
//! `/proc/self` is the main thread, which may have exited. It then has no memory, but still lists the others.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::Mutex;

use libc::{FUTEX_CLOCK_REALTIME, FUTEX_PRIVATE_FLAG, FUTEX_WAIT, FUTEX_WAIT_BITSET};
use shrimpi_core::{above_streams, lock};

use super::crash::action_of;

/// The ids of the library's own threads.
static OWN: Mutex<BTreeSet<i32>> = Mutex::new(BTreeSet::new());

/// Declares that the thread for which `gettid` gives `thread` is the library's own: it starts no
/// message, and lives until the rank finalizes. Until then it may count as one that could send.
pub fn declare_own(thread: i32) {
    lock(&OWN).insert(thread);
}

/// Each thread beside those that `is_waiting` in MPI, with how often it has run; `None` if one may
/// still send. If two results are equal, those threads slept from one to the other.
pub fn dormant(is_waiting: impl Fn(i32) -> bool) -> Option<Vec<(i32, u64)>> {
    above_streams(|| {
        let entries = fs::read_dir("/proc/self/task").ok()?;
        let all: Vec<_> = entries.map(|entry| Thread::read(&entry.ok()?.path())).collect::<Option<_>>()?;
        // A listing skips threads while others exit.
        if all.iter().any(|thread| thread.siblings != all.len()) {
            return None;
        }
        #[cfg(feature = "verbs")]
        shrimpi_verbs::monitor_thread().into_iter().for_each(declare_own);
        let own = lock(&OWN).clone();
        let is_outside = |it: &&Thread| !is_waiting(it.id) && !own.contains(&it.id) && it.state != EXITED;
        let outside: Vec<_> = all.iter().filter(is_outside).collect();
        let waits: Vec<_> = outside.iter().map(|thread| thread.wait()).collect::<Option<_>>()?;
        if let Some(thread) = outside.first() {
            let maps = text("/proc/thread-self/maps")?;
            let main_waits = is_waiting(std::process::id() as i32);
            let has_handlers = thread.caught & !inert_signals(&maps, main_waits) != 0;
            let is_sealed = |wait: &Futex| wait.is_private(&maps) && (!has_handlers || wait.is_join(&all));
            waits.iter().all(is_sealed).then_some(())?;
        }
        Some(outside.iter().map(|thread| (thread.id, thread.switches)).collect())
    })
}

/// Names of threads and files need not be UTF-8.
fn text(file: impl AsRef<Path>) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(file).ok()?).into_owned())
}

/// A thread in neither state is running, or stopped by a debugger, perhaps after it was woken.
const ASLEEP: char = 'S';
const EXITED: char = 'Z';

struct Thread {
    folder: Box<Path>,
    /// As `gettid` gives it. The folder has another number if `/proc` is that of an outer PID namespace.
    id: i32,
    state: char,
    switches: u64,
    /// How many threads the process has.
    siblings: usize,
    /// The signals for which the process has handlers.
    caught: u64,
}

impl Thread {
    fn read(folder: &Path) -> Option<Self> {
        let status = text(folder.join("status"))?;
        let field = |name: &str| Some(status.lines().find_map(|line| line.strip_prefix(name))?.trim());
        Some(Self {
            folder: folder.into(),
            id: field("NSpid:").or(field("Pid:"))?.split_whitespace().last()?.parse().ok()?,
            state: field("State:")?.chars().next()?,
            switches: field("voluntary_ctxt_switches:")?.parse().ok()?,
            siblings: field("Threads:")?.parse().ok()?,
            caught: u64::from_str_radix(field("SigCgt:")?, 16).ok()?,
        })
    }

    /// The futex that it sleeps on with no time limit.
    fn wait(&self) -> Option<Futex> {
        // The call's number, and then its arguments in hexadecimal.
        let syscall = text(self.folder.join("syscall"))?;
        let mut words = syscall.split(' ');
        let call = words.next()?.parse();
        let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
        let (address, operation, value, limit) = (argument()?, argument()? as i32, argument()?, argument()?);
        let command = operation & !(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME);
        let waits = call == Ok(libc::SYS_futex) && matches!(command, FUTEX_WAIT | FUTEX_WAIT_BITSET);
        let futex = Futex { address: address as usize, operation, value: value as i32 };
        (self.state == ASLEEP && waits && limit == 0).then_some(futex)
    }
}

struct Futex {
    address: usize,
    operation: i32,
    value: i32,
}

impl Futex {
    fn is_private(&self, maps: &str) -> bool {
        // Such memory is writable, and no other process sees the writes.
        let is_private = |mapping: &str| matches!(mapping.as_bytes(), [_, b'w', _, b'p', ..]);
        self.operation & FUTEX_PRIVATE_FLAG != 0 || mapping_at(maps, self.address).is_some_and(is_private)
    }

    /// A join waits on a word that holds a thread's id. The kernel wakes it, so it has no private
    /// flag. A lock may wait on the same value, but no handler can release that either.
    fn is_join(&self, threads: &[Thread]) -> bool {
        self.operation & FUTEX_PRIVATE_FLAG == 0 && threads.iter().any(|thread| thread.id == self.value)
    }
}

/// What the text of a `maps` file says of `address`: first the permissions, and last the file's path.
fn mapping_at(maps: &str, address: usize) -> Option<&str> {
    maps.lines().find_map(|line| {
        let (range, rest) = line.split_once(' ')?;
        let (start, end) = range.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        range.contains(&address).then_some(rest)
    })
}

/// The signals whose handlers wake no thread of the program.
fn inert_signals(maps: &str, main_waits: bool) -> u64 {
    let bits = |signals: &[i32]| signals.iter().fold(0, |bits, signal| bits | 1 << (signal - 1));
    // The C library's own: for cancelling a thread, and for changing the user.
    let mut inert = bits(&[32, 33]);
    // Language runtimes catch faults, which a sleeping thread does not commit. But a timer can raise any signal.
    if text("/proc/self/timers").is_none_or(|timers| timers.is_empty()) {
        inert |= bits(&[libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP]);
    }
    // Python always catches SIGINT, but only leaves a note for its main thread.
    let file = mapping_at(maps, action_of(libc::SIGINT).sa_sigaction).and_then(|it| it.rsplit_once('/'));
    if main_waits && file.is_some_and(|(_, name)| name.trim_start_matches("lib").starts_with("python")) {
        inert |= bits(&[libc::SIGINT]);
    }
    inert
}
