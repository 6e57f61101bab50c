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
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::meeting::spawning::{Offer, PARENT, SPAWNER};
use crate::meeting::{Layout, TRACE, parse_seconds, simulation};
use crate::pinning::Spread;
use crate::tree::{self, Job, Launcher, Shell, Surroundings};
use crate::{EnvironmentCheck, Failure, HOST_TIMEOUT};
pub(crate) use briefs::NOT_FORWARDED;
use command_line::parse_fanout;
pub use command_line::{CommandLine, Request};
pub use config_file::read_programs;
pub use hosts::{Entry, parse_host_file, parse_host_list};
pub(crate) use model::Model;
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
        tree::login(self.user.as_deref(), &self.name)
    }
}

impl Shell {
    fn choose(line: &CommandLine, prefer_slurm: bool, patience: Duration) -> Self {
        let default = OsStr::new(if prefer_slurm { "slurm" } else { "ssh" });
        let name = line.launcher.as_deref().or(line.launcher_program.as_deref()).unwrap_or(default);
        let (launcher, program) = match std::path::Path::new(name).file_name().and_then(OsStr::to_str) {
            Some("ssh") => (Launcher::Ssh, name),
            Some("srun") => (Launcher::Slurm, name),
            Some("slurm") => (Launcher::Slurm, "srun".as_ref()),
            _ => (Launcher::Other, name),
        };
        let program = line.launcher_program.as_deref().unwrap_or(program).into();
        Self { launcher, program, executable: std::env::current_exe().unwrap_or_default().into(), patience }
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
    /// The hosts, in the order of their first ranks.
    pub hosts: Vec<Host>,
    pub(crate) job: Arc<Job>,
    surroundings: Arc<Surroundings>,
    /// Where spawned ranks go.
    spare: Vec<(String, usize)>,
    pub(crate) grace: Duration,
    /// What to say before the start: what was asked for in vain, and the map if that was.
    pub(crate) notes: Vec<String>,
}

impl Plan {
    /// Reads the host files and the environment, and places the ranks.
    pub fn new(line: CommandLine, check: EnvironmentCheck) -> Result<Self, Failure> {
        let mut plan = Self::make(line, check).map_err(Failure::usage)?;
        if plan.hosts.iter().any(|host| !host.is_local) {
            std::env::current_exe()
                .map_err(|it| failure!(1, "cannot find this program, to run it on other hosts: {it}"))?;
            plan.surroundings = Surroundings::of_mpiexec(&plan.line.exported).into();
        }
        if plan.line.model.is_wanted {
            plan.simulate(plan.line.model.seed);
        }
        Ok(plan)
    }

    fn make(mut line: CommandLine, check: EnvironmentCheck) -> Result<Self, String> {
        line.local_only |= line.launcher.as_ref().is_some_and(|name| name == "fork");
        // As in MPICH and Open MPI, where a value that is no positive number means no limit.
        line.time_limit =
            line.time_limit.or_else(|| parse_seconds(&std::env::var("MPIEXEC_TIMEOUT").ok()?).ok());
        line.output.add_time();
        if line.model.is_wanted {
            placement::model_hosts(&mut line)?;
        } else {
            ensure!(
                !line.model.is_described(),
                "--latency, --overhead, --bandwidth and --compute need --simulate"
            );
        }
        let mut allocation = if line.local_only { None } else { slurm::allocation()? };
        let nodes: HashSet<String> = allocation.iter().flatten().map(|entry| entry.name.clone()).collect();
        if !line.local_only && line.hosts.is_none() && line.parts[0].hosts.is_none() {
            let named = ["HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE"].into_iter().find_map(std::env::var_os);
            line.hosts = named.filter(|file| !file.is_empty()).map(|it| command_line::Hosts::File(it.into()));
            if allocation.is_none() && line.hosts.is_none() {
                allocation = schedulers::allocation()?;
            }
        }
        let (mut patience, mut variables) = (HOST_TIMEOUT, BTreeMap::new());
        for program in line.programs() {
            variables = std::env::vars_os().chain(program.variables).collect();
            patience = check(&variables)?;
        }
        let setting = |name: &str| {
            let text = variables.get(OsStr::new(name))?.to_string_lossy().trim().to_ascii_lowercase();
            Some(text).filter(|text| !text.is_empty())
        };
        let chosen = line.fanout.map(Ok).or_else(|| setting("SHRIMPI_FANOUT").as_deref().map(parse_fanout));
        let fanout = chosen.unwrap_or(Ok(FANOUT)).map_err(|cause| format!("SHRIMPI_FANOUT: {cause}"))?;
        let grace = setting("SHRIMPI_GRACE").map_or(Ok(GRACE), |text| parse_seconds(&text));
        let grace = grace.map_err(|cause| format!("SHRIMPI_GRACE: {cause}"))?;
        let mut notes = Vec::new();
        let pinning = line.mapping.pinning(setting, &mut notes)?;
        if !line.foreign.is_empty() {
            let names = line.foreign.join(", ");
            notes.push(format!("ignores another MPI's {names}; `shrimpi info` lists the settings"));
        }
        if let Some(Spread { each: Some(each), .. }) = pinning.spread {
            // The other hosts are taken to be like this one.
            line.per_host = Some(each * pinning.groups_here()?);
        }
        let own_name = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let placement::Placement { hosts, host_of, program_ends, universe_size, spare, has_foreign } =
            placement::place(&line, allocation, &own_name, placement::is_this_host)?;
        if has_foreign {
            notes.push("ignores binding= and ifhn= in the host file; use -bind-to and -iface".into());
        }
        notes.retain(|_| !line.is_quiet);
        notes.extend(line.shows_map.then(|| placement::describe(&hosts, &host_of)).into_iter().flatten());
        let is_allocated = |host: &Host| host.is_local || host.user.is_none() && nodes.contains(&host.name);
        let job = Arc::new(Job {
            id: shrimpi_core::random(),
            layout: Layout::new(&host_of),
            universe_size,
            programs: line.programs().collect(),
            program_ends,
            internal: line.trace.iter().map(|_| (TRACE.into(), "1".into())).collect(),
            preloads: line.preloads,
            pinning,
            readers: readers(&line, host_of.len())?,
            shell: Shell::choose(&line, hosts.iter().all(is_allocated) && slurm::can_start_steps(), patience),
            degree: tree::degree(hosts.len(), fanout),
        });
        Ok(Self { line, hosts, job, surroundings: Arc::default(), spare, grace, notes })
    }

    /// The same, with ranks that can run this program again to spawn, and that know if they were spawned.
    pub(crate) fn with_offer(mut self) -> Self {
        let flags = [("-launcher", &self.line.launcher), ("-launcher-exec", &self.line.launcher_program)];
        let flags = flags.into_iter().filter_map(|(flag, value)| Some([flag.into(), value.clone()?]));
        let (job, hosts) = (Arc::make_mut(&mut self.job), std::mem::take(&mut self.spare));
        let offer = Offer { launcher: job.shell.executable.clone(), flags: flags.flatten().collect(), hosts };
        job.internal.extend((!offer.launcher.is_empty()).then(|| offer.variable()));
        job.internal.extend(std::env::var_os(SPAWNER).map(|port| (PARENT.into(), port)));
        self
    }

    /// Prepares a run of a simulation, with a new name for the model's socket.
    pub(crate) fn simulate(&mut self, seed: Option<u64>) {
        self.line.model.seed = seed;
        let name = format!("shrimpi-model-{:x}", shrimpi_core::random::<u64>());
        Arc::make_mut(&mut self.job).internal.insert(simulation::SOCKET.into(), name.into());
    }

    /// The number of ranks.
    pub(crate) fn size(&self) -> usize {
        self.job.layout.size()
    }

    /// What starts a line that `rank` writes now.
    pub(crate) fn prefix(&self, rank: usize) -> Vec<u8> {
        self.line.output.label.expand(self, rank, SystemTime::now())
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
        let host = self.job.layout.host_of(rank).map_or("an unknown host", |host| &self.hosts[host].name);
        let Model { host_of, names, .. } = &self.line.model;
        format!("rank {rank} on {}", host_of.get(rank).map_or(host, |&host| &names[host]))
    }

    /// The placement in the notation of MPICH, if it fits in one PMI value.
    pub(crate) fn process_mapping(&self) -> Option<String> {
        let host_of = Vec::from_iter((0..self.size()).filter_map(|rank| self.job.layout.host_of(rank)));
        let runs = host_of.chunk_by(|a, b| a == b).map(|run| format!(",({},1,{})", run[0], run.len()));
        Some(format!("(vector{})", runs.take(200).collect::<String>())).filter(|text| text.len() < 1000)
    }
}
