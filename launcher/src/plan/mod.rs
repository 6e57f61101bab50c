//! From the command line to a plan: which program runs as which rank on which host.
//!
//! The parsers are public so that they can be fuzzed.

mod briefs;
mod command_line;
mod config_file;
mod flags;
mod hosts;
mod mapping;
mod model;
mod output;
mod placement;
mod schedulers;
mod slurm;

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::ops::Range;
use std::time::Duration;

use crate::pinning::{Pinning, Spread};
use crate::spawning::{Offer, PARENT, SPAWNER};
use crate::tree::{Launcher, Shell};
use crate::{EnvironmentCheck, Failure, HOST_TIMEOUT};
pub(crate) use briefs::{Briefs, NOT_FORWARDED};
pub use command_line::{CommandLine, Request, parse_fanout, parse_seconds};
pub use hosts::{Entry, MAX_HOST_FILE, parse_host_file, parse_host_list};
pub(crate) use model::Model;
pub(crate) use output::Pattern;
pub use slurm::parse_allocation;

/// The most ranks in a job.
pub const MAX_RANKS: usize = 1 << 20;

/// The most agents that mpiexec or an agent starts, unless the user says otherwise.
const FANOUT: usize = 32;

/// How long ranks that catch a request to end may take, unless the user says otherwise.
const GRACE: Duration = Duration::from_secs(30);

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

/// The runs of ranks that get the input, of `size`.
fn readers(line: &CommandLine, size: usize) -> Result<Vec<Range<usize>>, String> {
    let ranks = line.readers.clone().unwrap_or(Some(vec![0])).unwrap_or_else(|| (0..size).collect());
    match ranks.last() {
        Some(&last) if last >= size => Err(format!("--stdin names rank {last}, and the job has {size}")),
        _ => Ok(ranks.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len()).collect()),
    }
}

/// A job that is ready to start.
pub struct Plan {
    pub(crate) line: CommandLine,
    /// In a simulation, the name of its socket.
    pub(crate) socket: Option<String>,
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
    pub(crate) pinning: Pinning,
    /// The ranks that get the input.
    pub(crate) readers: Vec<Range<usize>>,
    pub(crate) grace: Duration,
    /// What to say before the start: what was asked for in vain, and the map if that was.
    pub(crate) notes: Vec<String>,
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
        if line.model.is_wanted {
            placement::model_hosts(&mut line).map_err(Failure::usage)?;
        } else if line.model.is_described {
            return Err(Failure::usage("--latency, --overhead, --bandwidth and --compute need --simulate"));
        }
        let allocation = if line.local_only { None } else { slurm::allocation().map_err(Failure::usage)? };
        let nodes: HashSet<String> = allocation.iter().flatten().map(|entry| entry.name.clone()).collect();
        let needs_hosts = !line.local_only && line.hosts.is_none() && line.parts[0].hosts.is_none();
        let named = ["HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE"].into_iter().find_map(std::env::var_os);
        if let Some(file) = named.filter(|file| needs_hosts && !file.is_empty()) {
            line.hosts = Some(command_line::Hosts::File(file.into()));
        }
        let allocation = match allocation {
            None if needs_hosts && line.hosts.is_none() => {
                schedulers::allocation().map_err(Failure::usage)?
            }
            known => known,
        };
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
        let grace = setting("SHRIMPI_GRACE").map_or(Ok(GRACE), |text| parse_seconds(&text));
        let grace = grace.map_err(|cause| Failure::usage(format!("SHRIMPI_GRACE: {cause}")))?;
        let mut notes = Vec::new();
        let pinning = line.mapping.pinning(setting, &mut notes).map_err(Failure::usage)?;
        if !line.foreign.is_empty() {
            notes.push(format!(
                "ignores another MPI's {}; `shrimpi info` lists the settings",
                line.foreign.join(", ")
            ));
        }
        if let Some(Spread { each: Some(each), .. }) = pinning.spread {
            // The other hosts are taken to be like this one.
            line.per_host = Some(each * pinning.groups_here().map_err(Failure::usage)?);
        }
        let placement =
            placement::place(&line, allocation, &own_name, |entry| placement::is_this_host(entry, &own_name));
        let placement::Placement { hosts, host_of, program_ends, universe_size, spare, has_foreign } =
            placement.map_err(Failure::usage)?;
        let is_allocated = |host: &Host| host.is_local || host.user.is_none() && nodes.contains(&host.name);
        let launcher = Launcher::choose(&line, hosts.iter().all(is_allocated) && slurm::can_start_steps());
        if has_foreign {
            notes.push("ignores binding= and ifhn= in the host file; use -bind-to and -iface".into());
        }
        notes.retain(|_| !line.is_quiet);
        notes.extend(line.shows_map.then(|| placement::describe(&hosts, &host_of)).into_iter().flatten());
        let readers = readers(&line, host_of.len()).map_err(Failure::usage)?;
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
        let socket = line.model.is_wanted.then(crate::simulation::socket_name);
        Ok(Self {
            line,
            socket,
            hosts,
            host_of,
            size,
            universe_size,
            spare,
            program_ends,
            shell,
            fanout,
            pinning,
            readers,
            grace,
            notes,
        })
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

    /// Prepares another run of a simulation.
    pub(crate) fn reseed(&mut self, seed: u64) {
        (self.line.model.seed, self.socket) = (Some(seed), Some(crate::simulation::socket_name()));
    }

    /// Whether the ranks get the variable of a switch with a value that turns it on.
    pub(crate) fn has_on(&self, name: &str) -> bool {
        let set =
            self.line.variables.iter().rfind(|(other, _)| other == name).map(|(_, value)| value.clone());
        let value = set.or_else(|| std::env::var_os(name)).unwrap_or_default().to_ascii_lowercase();
        ["1", "on", "yes", "true"].iter().any(|on| value == *on)
    }

    /// "rank 3 on node7".
    pub(crate) fn describe(&self, rank: usize) -> String {
        let host = self.host_of.get(rank).map_or("an unknown host", |&host| &self.hosts[host].name);
        let Model { host_of, names, .. } = &self.line.model;
        format!("rank {rank} on {}", host_of.get(rank).map_or(host, |&host| &names[host]))
    }

    /// The placement in the notation of MPICH, if it fits in one PMI value.
    pub(crate) fn process_mapping(&self) -> Option<String> {
        let runs = self.host_of.chunk_by(|a, b| a == b).map(|run| format!(",({},1,{})", run[0], run.len()));
        Some(format!("(vector{})", runs.take(200).collect::<String>())).filter(|text| text.len() < 1000)
    }
}
