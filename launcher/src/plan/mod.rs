//! From the command line to a plan: which program runs as which rank on which host.
//!
//! The parsers are public so that they can be fuzzed.

mod command_line;
mod flags;
mod hosts;
mod placement;
mod slurm;

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::time::Duration;

use crate::link::Setup;
use crate::{EnvironmentCheck, Failure, HOST_TIMEOUT};
pub use command_line::{CommandLine, Request};
pub use hosts::{Entry, MAX_HOST_FILE, parse_host_file, parse_host_list};
pub use slurm::parse_allocation;

/// The most ranks in a job.
pub const MAX_RANKS: usize = 1 << 20;

/// Variables that describe a host or a login, of which other hosts keep their own.
const NOT_FORWARDED: &[&str] = &[
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "HOME",
    "HOST",
    "HOSTNAME",
    "KRB5CCNAME",
    "LOGNAME",
    "MAIL",
    "OLDPWD",
    "PWD",
    "SHELL",
    "SLURMD_NODENAME",
    "SLURM_NODEID",
    "SSH_AGENT_PID",
    "SSH_AUTH_SOCK",
    "SSH_CLIENT",
    "SSH_CONNECTION",
    "SSH_TTY",
    "USER",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "XDG_SESSION_ID",
];

/// A host that runs ranks.
pub struct Host {
    /// As the user wrote it.
    pub name: String,
    user: Option<String>,
    /// Whether it is this one, which needs no login.
    pub is_local: bool,
    /// Its ranks, each with the index of its program.
    ranks: Vec<(usize, usize)>,
}

impl Host {
    /// `user@host`, or `host`.
    pub fn login(&self) -> String {
        self.user.as_ref().map_or_else(|| self.name.clone(), |user| format!("{user}@{}", self.name))
    }
}

/// How agents are started on other hosts, and with which executable.
pub(crate) enum Launcher {
    Ssh(OsString),
    Slurm(OsString),
    /// Takes a host and a shell command, and no option.
    Other(OsString),
}

impl Launcher {
    fn choose(line: &CommandLine, prefer_slurm: bool) -> Self {
        let program = |default: &OsStr| line.launcher_program.clone().unwrap_or(default.into());
        let default = match line.launcher_program {
            Some(ref program) => program.as_os_str(),
            None if prefer_slurm => "slurm".as_ref(),
            None => "ssh".as_ref(),
        };
        let name = line.launcher.as_deref().unwrap_or(default);
        match std::path::Path::new(name).file_name().and_then(OsStr::to_str) {
            Some("ssh") => Self::Ssh(program(name)),
            Some("srun") => Self::Slurm(program(name)),
            Some("slurm") => Self::Slurm(program("srun".as_ref())),
            _ => Self::Other(program(name)),
        }
    }

    pub fn program(&self) -> &OsStr {
        let (Self::Ssh(program) | Self::Slurm(program) | Self::Other(program)) = self;
        program
    }
}

/// A job that is ready to start.
pub struct Plan {
    pub(crate) line: CommandLine,
    /// The hosts, in the order of their first ranks.
    pub hosts: Vec<Host>,
    /// For each rank, its index in `hosts`.
    pub(crate) host_of: Vec<usize>,
    pub(crate) size: usize,
    universe_size: usize,
    pub(crate) launcher: Launcher,
    /// How long a host may be silent.
    pub(crate) patience: Duration,
}

impl Plan {
    /// Reads the host files and the environment, and places the ranks.
    pub fn new(mut line: CommandLine, check: EnvironmentCheck) -> Result<Self, Failure> {
        if line.launcher.as_ref().is_some_and(|name| name == "fork") {
            line.local_only = true;
        }
        // As in MPICH and Open MPI, where a value that is no positive number means no limit.
        let from_variable = || command_line::parse_seconds(&std::env::var("MPIEXEC_TIMEOUT").ok()?).ok();
        line.time_limit = line.time_limit.or_else(from_variable);
        let own_name = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let allocation = if line.local_only { None } else { slurm::allocation().map_err(Failure::usage)? };
        let nodes: HashSet<String> = allocation.iter().flatten().map(|entry| entry.name.clone()).collect();
        let placement =
            placement::place(&line, allocation, &own_name, |entry| placement::is_this_host(entry, &own_name));
        let placement::Placement { hosts, host_of, universe_size } = placement.map_err(Failure::usage)?;
        let is_allocated = |host: &Host| host.is_local || host.user.is_none() && nodes.contains(&host.name);
        let launcher = Launcher::choose(&line, hosts.iter().all(is_allocated) && slurm::can_start_steps());
        let mut patience = HOST_TIMEOUT;
        for program in line.programs() {
            patience =
                check(&std::env::vars_os().chain(program.variables).collect()).map_err(Failure::usage)?;
        }
        Ok(Self { line, hosts, size: host_of.len(), host_of, universe_size, launcher, patience })
    }

    /// "rank 3 on node7".
    pub(crate) fn describe(&self, rank: usize) -> String {
        let host = self.host_of.get(rank).map_or("an unknown host", |&host| &self.hosts[host].name);
        format!("rank {rank} on {host}")
    }

    /// The orders for the agent of host number `index`.
    pub(crate) fn setup(&self, index: usize) -> Setup {
        let host = &self.hosts[index];
        let is_forwarded = |name: &OsString| {
            !NOT_FORWARDED.iter().any(|own| name == own) || self.line.exported.contains(name)
        };
        // This host's agent has inherited the environment and the folder.
        let variables =
            std::env::vars_os().filter(|(name, _)| !host.is_local && is_forwarded(name)).collect();
        let folder = std::env::current_dir().ok().filter(|_| !host.is_local);
        let in_home = || Some(folder.as_ref()?.strip_prefix(std::env::var_os("HOME")?).ok()?.into());
        Setup {
            host: host.name.clone(),
            size: self.size,
            universe_size: self.universe_size,
            ranks: host.ranks.clone(),
            programs: self.line.programs().collect(),
            variables,
            folder_in_home: in_home(),
            folder: folder.map(Into::into),
            binding: self.line.binding,
        }
    }

    /// The placement in the notation of MPICH, if it fits in one PMI value.
    pub(crate) fn process_mapping(&self) -> Option<String> {
        let runs = self.host_of.chunk_by(|a, b| a == b).map(|run| format!(",({},1,{})", run[0], run.len()));
        Some(format!("(vector{})", runs.take(200).collect::<String>())).filter(|text| text.len() < 1000)
    }
}
