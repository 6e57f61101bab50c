//! mpiexec and the doctor, on this host and on hosts made from namespaces.

pub mod cluster;
mod doctor;
mod endings;
mod hosts;
mod idle;
mod local;
mod schedulers;
mod scripts;
mod tree;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::c::{Abi, compile};

/// Long enough for anything here on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

fn job() -> PathBuf {
    compile("tests/programs/job.c", Abi::Mpich)
}

#[track_caller]
pub fn wait_until(what: &str, limit: Duration, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < limit, "waited {limit:?} in vain until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Returns whether the process was there.
pub fn send(pid: u32, signal: Signal) -> bool {
    Pid::from_raw(pid as i32).is_some_and(|pid| kill_process(pid, signal).is_ok())
}
