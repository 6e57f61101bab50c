//! Whether the threads of this process that are outside MPI might still send.
//!
//! One cannot if it sleeps, with no time limit, on something that only another thread of the process
//! can signal: a join, a lock, a condition variable, an idle pool. Any other may; so may any that
//! `/proc` does not tell about.

use std::fs;

use libc::{FUTEX_CLOCK_REALTIME, FUTEX_PRIVATE_FLAG, FUTEX_WAIT, FUTEX_WAIT_BITSET};

/// Each thread beside those that `is_waiting` in MPI, with how often it has run; `None` if one may
/// still send. If two results are equal, those threads slept from one to the other.
pub fn dormant(is_waiting: impl Fn(i32) -> bool) -> Option<Vec<(i32, u64)>> {
    let id = |entry: std::io::Result<fs::DirEntry>| entry.ok()?.file_name().to_str()?.parse().ok();
    let all: Vec<i32> = fs::read_dir("/proc/self/task").ok()?.map(id).collect::<Option<_>>()?;
    let mut found = Vec::new();
    // In a PID namespace that has another's /proc, the numbers there are not those that threads know.
    for &thread in all.iter().filter(|&&thread| all.len() > 1 && !is_waiting(thread)) {
        let read = |file: &str| fs::read_to_string(format!("/proc/self/task/{thread}/{file}")).ok();
        let status = read("status")?;
        let field = |name: &str| Some(status.lines().find_map(|line| line.strip_prefix(name))?.trim());
        if OURS.contains(&field("Name:")?) || field("State:")?.starts_with('Z') {
            continue;
        }
        let handlers = u64::from_str_radix(field("SigCgt:")?, 16).ok()?;
        if !is_parked(&read("syscall")?, &all, handlers & !HARMLESS_SIGNALS != 0)? {
            return None;
        }
        found.push((thread, field("voluntary_ctxt_switches:")?.parse().ok()?));
    }
    Some(found)
}

/// The library's own threads, which send no messages.
const OURS: [&str; 3] = ["shrimpi-helper", "shrimpi-pages", super::tracer::THREAD];

/// Faults, Ctrl-C, and the C library's own two: what language runtimes catch, and no timer raises.
const HARMLESS_SIGNALS: u64 = {
    const fn bit(signal: i32) -> u64 {
        1 << (signal - 1)
    }
    let faults = bit(libc::SIGSEGV) | bit(libc::SIGBUS) | bit(libc::SIGILL) | bit(libc::SIGFPE);
    faults | bit(libc::SIGABRT) | bit(libc::SIGINT) | bit(32) | bit(33)
};

/// Reads a thread's `syscall` file: the call's number, and then its arguments in hexadecimal.
fn is_parked(syscall: &str, threads: &[i32], has_handlers: bool) -> Option<bool> {
    let mut words = syscall.split(' ');
    if words.next()?.parse() != Ok(libc::SYS_futex) {
        return Some(false);
    }
    let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let (_address, operation, value, timeout) = (argument()?, argument()? as i32, argument()?, argument()?);
    let waits =
        matches!(operation & !(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME), FUTEX_WAIT | FUTEX_WAIT_BITSET);
    // A signal handler may post a semaphore. A join waits on a shared word that holds a thread's number.
    let is_private = operation & FUTEX_PRIVATE_FLAG != 0;
    let is_inside = if is_private { !has_handlers } else { threads.contains(&(value as i32)) };
    Some(waits && timeout == 0 && is_inside)
}
