//! From the command line to a plan: which program runs as which rank on which host.
//!
//! The parsers are public so that they can be fuzzed.

mod briefs;
mod command_line;
mod flags;
mod hosts;
mod placement;
mod slurm;

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;

use crate::spawning::{Offer, PARENT, SPAWNER};
use crate::tree::{Launcher, Shell};
use crate::{EnvironmentCheck, Failure, HOST_TIMEOUT};
pub(crate) use briefs::Briefs;
pub use command_line::{CommandLine, Request, parse_fanout};
pub use hosts::{Entry, MAX_HOST_FILE, parse_host_file, parse_host_list};
pub use slurm::parse_allocation;

/// The most ranks in a job.
pub const MAX_RANKS: usize = 1 << 20;

/// The most agents that mpiexec or an agent starts, unless the user says otherwise.
const FANOUT: usize = 32;

/// A host that runs ranks.
pub struct Host {
    /// As the user wrote it.
    pub name: String,
    user: Option<String>,
    /// Whether it is this one, which needs no login.
    pub is_local: bool,
}

impl Host {
    /// `user@host`, or `host`.
    pub fn login(&self) -> String {
        self.user.as_ref().map_or_else(|| self.name.clone(), |user| format!("{user}@{}", self.name))
    }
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
    /// Where spawned ranks go.
    spare: Vec<(String, usize)>,
    /// For each program, the rank after its last.
    program_ends: Vec<usize>,
    shell: Shell,
    fanout: usize,
    /// Whether `SHRIMPI_DEBUG` is on.
    pub(crate) is_verbose: bool,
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
        let placement::Placement { hosts, host_of, program_ends, universe_size, spare } =
            placement.map_err(Failure::usage)?;
        let is_allocated = |host: &Host| host.is_local || host.user.is_none() && nodes.contains(&host.name);
        let launcher = Launcher::choose(&line, hosts.iter().all(is_allocated) && slurm::can_start_steps());
        let (mut patience, mut variables) = (HOST_TIMEOUT, BTreeMap::new());
        for program in line.programs() {
            variables = std::env::vars_os().chain(program.variables).collect();
            patience = check(&variables).map_err(Failure::usage)?;
        }
        let setting = |name: &str| {
            let text = variables.get(OsStr::new(name))?.to_string_lossy().trim().to_ascii_lowercase();
            Some(text).filter(|text| !text.is_empty())
        };
        let chosen = line.fanout.map(Ok).or_else(|| setting("SHRIMPI_FANOUT").as_deref().map(parse_fanout));
        let fanout = chosen
            .unwrap_or(Ok(FANOUT))
            .map_err(|cause| Failure::usage(format!("SHRIMPI_FANOUT: {cause}")))?;
        let is_verbose =
            setting("SHRIMPI_DEBUG").is_some_and(|text| matches!(&*text, "1" | "on" | "yes" | "true"));
        let executable = match std::env::current_exe() {
            Err(error) if hosts.iter().any(|host| !host.is_local) => {
                return Err(Failure::new(
                    1,
                    format!("cannot find this program, to run it on other hosts: {error}"),
                ));
            }
            path => path.unwrap_or_default().into(),
        };
        let (size, shell) = (host_of.len(), Shell { launcher, executable, patience });
        Ok(Self { line, hosts, host_of, size, universe_size, spare, program_ends, shell, fanout, is_verbose })
    }

    /// The same, with ranks that can run this program again to spawn, and that know if they were spawned.
    pub(crate) fn with_offer(mut self) -> Self {
        let line = &mut self.line;
        let flags = [("-launcher", &line.launcher), ("-launcher-exec", &line.launcher_program)];
        let flags = flags
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.into(), value.clone()?]))
            .flatten()
            .collect();
        let offer =
            Offer { launcher: self.shell.executable.clone(), flags, hosts: std::mem::take(&mut self.spare) };
        line.variables.extend((!offer.launcher.is_empty()).then(|| offer.variable()));
        line.variables.extend(std::env::var_os(SPAWNER).map(|port| (PARENT.into(), port)));
        self
    }

    /// "rank 3 on node7".
    pub(crate) fn describe(&self, rank: usize) -> String {
        let host = self.host_of.get(rank).map_or("an unknown host", |&host| &self.hosts[host].name);
        format!("rank {rank} on {host}")
    }

    /// The placement in the notation of MPICH, if it fits in one PMI value.
    pub(crate) fn process_mapping(&self) -> Option<String> {
        let runs = self.host_of.chunk_by(|a, b| a == b).map(|run| format!(",({},1,{})", run[0], run.len()));
        Some(format!("(vector{})", runs.take(200).collect::<String>())).filter(|text| text.len() < 1000)
    }
}
