//! The processes of this host, as `/proc` shows them.

use rustix::process::{Pid, getpid};

pub struct Process {
    pub pid: Pid,
    pub name: String,
    pub parent: Option<Pid>,
    pub group: Option<Pid>,
    /// A bit for each signal that it has a handler for.
    caught: u64,
}

impl Process {
    fn read(pid: i32) -> Option<Self> {
        let stat = String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/stat")).ok()?).into_owned();
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        // Numbered as in proc_pid_stat(5).
        let field = |number: usize| rest.split_whitespace().nth(number - 3)?.parse::<u64>().ok();
        let id = |number| Pid::from_raw(field(number)?.try_into().ok()?);
        let (pid, parent, group) = (Pid::from_raw(pid)?, id(4), id(5));
        Some(Self { pid, name: name.into(), parent, group, caught: field(34)? })
    }

    pub fn catches(&self, signal: i32) -> bool {
        (1..32).contains(&signal) && self.caught >> (signal - 1) & 1 == 1
    }
}

pub fn all() -> impl Iterator<Item = Process> {
    let me = getpid().as_raw_pid().to_string();
    // A /proc from another PID namespace would give numbers that mean other processes here.
    let is_ours = std::fs::read_link("/proc/self").is_ok_and(|link| link.as_os_str() == me.as_str());
    if is_ours { numbered_entries("/proc") } else { Vec::new() }.into_iter().filter_map(Process::read)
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
