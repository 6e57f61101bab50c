//! Signals as a descriptor to wait on, and what a new process needs set straight.

use std::ffi::CStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use nix::sys::signal::{SigSet, Signal as Known};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::process::{Pid, Signal, WaitStatus};

/// Has `signals` come to a descriptor, in place of their usual effect. The process must have no other thread.
pub fn catch(signals: &[i32]) -> io::Result<SignalFd> {
    let set = SigSet::from_iter(signals.iter().flat_map(|&signal| Known::try_from(signal)));
    set.thread_block()?;
    Ok(SignalFd::with_flags(&set, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?)
}

/// The next signal that has arrived, if any.
pub fn take(signals: &SignalFd) -> Option<i32> {
    Some(signals.read_signal().ok()??.ssi_signo as i32)
}

/// Gives `signal` its default effect, or none if `ignore`.
pub fn reset(signal: i32, ignore: bool) {
    // SAFETY: no handler of ours is installed.
    unsafe { libc::signal(signal, if ignore { libc::SIG_IGN } else { libc::SIG_DFL }) };
}

/// Starts `command` in a process group of its own. It blocks no signal, and is killed when this process dies.
pub fn spawn(command: &mut Command) -> io::Result<Child> {
    let parent = rustix::process::getpid();
    let follow = move || tie_to_parent(parent, Signal::KILL).and(Ok(SigSet::empty().thread_set_mask()?));
    // SAFETY: the closure makes system calls only.
    unsafe { command.process_group(0).pre_exec(follow) }.spawn()
}

/// Has a process that was just forked from `parent` get `signal` when that dies. Makes system calls only.
pub fn tie_to_parent(parent: Pid, signal: Signal) -> io::Result<()> {
    rustix::process::set_parent_process_death_signal(Some(signal))?;
    if rustix::process::getppid() != Some(parent) {
        return Err(io::ErrorKind::NotConnected.into());
    }
    Ok(())
}

/// Sends `signal` to the process group that `leader` leads, if it still has members.
pub fn send_to_group(leader: Pid, signal: i32) {
    if let Some(signal) = Signal::from_named_raw(signal) {
        let _ = rustix::process::kill_process_group(leader, signal);
    }
}

/// The exit status, or 128 and the signal, as a shell gives it.
pub fn shell_status(status: WaitStatus) -> i32 {
    status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(1)
}

/// "signal 11 (SIGSEGV, segmentation fault)".
pub fn describe(signal: i32) -> String {
    let Ok(name) = Known::try_from(signal) else { return format!("signal {signal}") };
    let meaning = match name {
        Known::SIGKILL => "sent by a user, or by the kernel when memory runs out".into(),
        // SAFETY: a signal that has a name has a constant text.
        _ => unsafe { CStr::from_ptr(libc::strsignal(signal)) }.to_string_lossy().to_lowercase(),
    };
    format!("signal {signal} ({name}, {meaning})")
}
