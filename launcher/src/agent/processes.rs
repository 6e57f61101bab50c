//! The processes of this host, as `/proc` shows them.

use procfs_core::FromRead;
use procfs_core::process::Stat;
use rustix::process::{Pid, getpid};

pub fn all() -> impl Iterator<Item = Stat> {
    let me = getpid().as_raw_pid().to_string();
    // A /proc from another PID namespace would give numbers that mean other processes here.
    let is_ours = std::fs::read_link("/proc/self").is_ok_and(|link| link.as_os_str() == me.as_str());
    let pids = if is_ours { numbered_entries("/proc") } else { Vec::new() };
    pids.into_iter().flat_map(|pid| Stat::from_file(format!("/proc/{pid}/stat")))
}

/// The file of the MPI library that a process has loaded.
pub fn mpi_library(pid: Pid) -> Option<String> {
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", pid.as_raw_pid())).ok()?;
    let is_mpi =
        |path: &&str| ["/libmpi.so", "/libmpich.so", "/libmpi_abi.so"].iter().any(|it| path.contains(it));
    maps.lines().filter_map(|line| Some(&line[line.find('/')?..])).find(is_mpi).map(Into::into)
}

pub fn numbered_entries(folder: &str) -> Vec<i32> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}
