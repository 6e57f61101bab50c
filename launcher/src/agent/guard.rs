//! Leaves no process behind, whichever one is killed.
//!
//! An agent has a parent, the guard, that only waits for it. Both adopt their orphaned descendants,
//! so whichever of the two outlives the other can find and kill every process of the job, even one
//! that has left its process group. They form a session of their own, so that a signal to mpiexec's
//! process group cannot take both at once. If both are killed all the same, the kernel ends each
//! rank's process group through its [lifeline](hold_lifeline).

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait, waitpid};
use rustix::stdio::{stderr, stdin, stdout};

use super::processes::{self, numbered_entries};
use crate::link::Channel;
use crate::signals::{self, shell_status};

/// Starts the agent of this host. Returns its guard, and the socket that leads to it.
pub fn fork_local() -> io::Result<(Pid, OwnedFd)> {
    let (ours, theirs) = UnixStream::pair()?;
    if let Some(guard) = fork()? {
        return Ok((guard, ours.into()));
    }
    drop(ours);
    close_private_descriptors(theirs.as_raw_fd());
    finish(|| guard(theirs.try_clone()?.into(), theirs.into(), None))
}

/// Serves a hub at the other end of the standard input and output, which may be silent for `seconds`.
pub fn serve_remotely(seconds: Option<u32>) -> ! {
    let patience = seconds.map(|seconds| Duration::from_secs(seconds.into()));
    finish(|| guard(stdin().try_clone_to_owned()?, stdout().try_clone_to_owned()?, patience))
}

fn guard(input: OwnedFd, output: OwnedFd, patience: Option<Duration>) -> io::Result<i32> {
    fill_closed_streams()?;
    // This fails under sshd, which has made the session already.
    let _ = rustix::process::setsid();
    signals::reset(libc::SIGCHLD, false);
    signals::reset(libc::SIGPIPE, true);
    let guard = getpid();
    // Emulators refuse this. What a rank leaves outside its process group then outlives the job.
    let _ = set_child_subreaper(Some(guard));
    rustix::thread::set_name(c"shrimpi-guard")?;
    let Some(agent) = fork()? else {
        // Under `nohup` the signal would be lost until it is caught, so that comes first.
        let signals = super::catch_signals()?;
        signals::tie_to_parent(guard, Signal::HUP)?;
        let _ = set_child_subreaper(Some(getpid()));
        rustix::thread::set_name(c"shrimpi-agent")?;
        return super::serve(Channel::to_hub(input, output, patience)?, signals).map(|()| 0);
    };
    super::SCHEDULERS.into_iter().for_each(|signal| signals::reset(signal, true));
    let status = rustix::io::retry_on_intr(|| waitpid(Some(agent), WaitOptions::empty()))?;
    // The channel stays open until this is done, so mpiexec returns only to a clean host.
    kill_descendants();
    Ok(status.map_or(1, |(_, status)| shell_status(status)))
}

/// A rank's socket with the number of a standard stream would be replaced by that stream as it starts.
fn fill_closed_streams() -> io::Result<()> {
    for stream in [stdin(), stdout(), stderr()] {
        if rustix::io::fcntl_getfd(stream).is_err() {
            // It gets the lowest free number, which is this one.
            std::mem::forget(rustix::fs::open("/dev/null", OFlags::RDWR, Mode::empty())?);
        }
    }
    Ok(())
}

/// Runs `body` as the rest of the process's life.
fn finish(body: impl FnOnce() -> io::Result<i32>) -> ! {
    let status =
        std::panic::catch_unwind(AssertUnwindSafe(body)).unwrap_or(Ok(101)).unwrap_or_else(|error| {
            let _ = rustix::io::write(stderr(), format!("shrimpi's agent: {error}\n").as_bytes());
            1
        });
    // SAFETY: ends the process without running what belongs to the one that it was forked from.
    unsafe { libc::_exit(status) }
}

fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: mpiexec has one thread. Where a program with more captures a job, the child needs only
    // the allocator, which the C library keeps usable across a fork, and reads the environment,
    // which no program with threads may be changing. It ends in `finish`.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        pid => Ok(Pid::from_raw(pid)),
    }
}

/// Closes what `exec` would have closed, except `keep`: the channels of other jobs must not stay
/// open here, while descriptors that the user passed to mpiexec reach the ranks.
fn close_private_descriptors(keep: RawFd) {
    for fd in numbered_entries("/proc/self/fd") {
        // SAFETY: the owners of these descriptors are never used or dropped in this process.
        unsafe {
            if fd != keep && libc::fcntl(fd, libc::F_GETFD) == libc::FD_CLOEXEC {
                libc::close(fd);
            }
        }
    }
}

/// Has the kernel kill the caller's process group once the pipe that `reader` reads has no writer.
/// The caller leads the group, and is about to `exec`. Makes system calls only.
pub fn hold_lifeline(reader: &OwnedFd) -> io::Result<()> {
    const F_SETSIG: libc::c_int = 10;
    let group = -getpid().as_raw_pid();
    for (command, value) in
        [(libc::F_SETOWN, group), (F_SETSIG, libc::SIGKILL), (libc::F_SETFL, libc::O_ASYNC)]
    {
        // SAFETY: the descriptor is open, and each of these commands takes an integer. A sandbox
        // that refuses one only does without this last resort.
        if unsafe { libc::fcntl(reader.as_raw_fd(), command, value) } != 0 {
            return Ok(());
        }
    }
    Ok(rustix::io::fcntl_setfd(reader, rustix::io::FdFlags::empty())?)
}

/// Kills and reaps every descendant, a generation at a time. Returns their names.
pub fn kill_descendants() -> Vec<String> {
    let mut names = Vec::new();
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => continue,
            Ok(None) => {}
            Err(_) => return names,
        }
        let children = processes::all().filter(|it| it.ppid == getpid().as_raw_pid());
        let children = children.filter_map(|it| Some((Pid::from_raw(it.pid)?, it.comm)));
        let killed = Vec::from_iter(children.filter(|&(pid, _)| kill_process(pid, Signal::KILL).is_ok()));
        if killed.is_empty() {
            return names;
        }
        for (pid, name) in killed {
            let ending = waitpid(Some(pid), WaitOptions::empty()).ok().flatten();
            names.extend(ending.filter(|(_, status)| status.signaled()).map(|_| name));
        }
    }
}
