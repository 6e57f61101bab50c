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
use procfs_core::FromRead;
use procfs_core::process::{MMPermissions, MMapPath, MemoryMap, MemoryMaps, Status};
use shrimpi_core::{above_streams, action_of, lock};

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
        if all.iter().any(|thread| thread.status.threads != all.len() as u64) {
            return None;
        }
        #[cfg(feature = "verbs")]
        shrimpi_verbs::monitor_thread().into_iter().for_each(declare_own);
        let own = lock(&OWN).clone();
        let is_outside = |it: &&Thread| {
            !is_waiting(it.id) && !own.contains(&it.id) && !it.status.state.starts_with(EXITED)
        };
        let outside: Vec<_> = all.iter().filter(is_outside).collect();
        let waits: Vec<_> = outside.iter().map(|thread| thread.wait()).collect::<Option<_>>()?;
        if let Some(thread) = outside.first() {
            let maps = MemoryMaps::from_read(text("/proc/thread-self/maps")?.as_bytes()).ok()?;
            let main_waits = is_waiting(std::process::id() as i32);
            let has_handlers = thread.status.sigcgt & !inert_signals(&maps, main_waits) != 0;
            let is_sealed = |wait: &Futex| wait.is_private(&maps) && (!has_handlers || wait.is_join(&all));
            waits.iter().all(is_sealed).then_some(())?;
        }
        outside.iter().map(|thread| Some((thread.id, thread.status.voluntary_ctxt_switches?))).collect()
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
    status: Status,
}

impl Thread {
    fn read(folder: &Path) -> Option<Self> {
        let status = Status::from_read(text(folder.join("status"))?.as_bytes()).ok()?;
        let id = *status.nspid.iter().flatten().last().unwrap_or(&status.pid);
        Some(Self { folder: folder.into(), id, status })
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
        let futex = Futex { address, operation, value: value as i32 };
        (self.status.state.starts_with(ASLEEP) && waits && limit == 0).then_some(futex)
    }
}

struct Futex {
    address: u64,
    operation: i32,
    value: i32,
}

impl Futex {
    fn is_private(&self, maps: &MemoryMaps) -> bool {
        // Such memory is writable, and no other process sees the writes.
        let is_private = |it: &MemoryMap| it.perms.contains(MMPermissions::WRITE | MMPermissions::PRIVATE);
        self.operation & FUTEX_PRIVATE_FLAG != 0 || mapping_at(maps, self.address).is_some_and(is_private)
    }

    /// A join waits on a word that holds a thread's id. The kernel wakes it, so it has no private
    /// flag. A lock may wait on the same value, but no handler can release that either.
    fn is_join(&self, threads: &[Thread]) -> bool {
        self.operation & FUTEX_PRIVATE_FLAG == 0 && threads.iter().any(|thread| thread.id == self.value)
    }
}

fn mapping_at(maps: &MemoryMaps, address: u64) -> Option<&MemoryMap> {
    maps.iter().find(|it| (it.address.0..it.address.1).contains(&address))
}

/// The signals whose handlers wake no thread of the program.
fn inert_signals(maps: &MemoryMaps, main_waits: bool) -> u64 {
    let bits = |signals: &[i32]| signals.iter().fold(0, |bits, signal| bits | 1 << (signal - 1));
    // The C library's own: for cancelling a thread, and for changing the user.
    let mut inert = bits(&[32, 33]);
    // Language runtimes catch faults, which a sleeping thread does not commit. But a timer can raise any signal.
    if text("/proc/self/timers").is_none_or(|timers| timers.is_empty()) {
        inert |= bits(&[libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP]);
    }
    // Python always catches SIGINT, but only leaves a note for its main thread.
    let handler = mapping_at(maps, action_of(libc::SIGINT).sa_sigaction as u64);
    if let Some(MemoryMap { pathname: MMapPath::Path(file), .. }) = handler.filter(|_| main_waits)
        && file
            .file_name()
            .is_some_and(|it| it.to_string_lossy().trim_start_matches("lib").starts_with("python"))
    {
        inert |= bits(&[libc::SIGINT]);
    }
    inert
}
