//! Finds a program and its folder on this host, and starts ranks of it.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::fs::Access;
use rustix::io::{Errno, FdFlags};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};
use rustix::process::{Pid, Signal, getpid};
use rustix::thread::{CpuSet, sched_setaffinity};

use super::guard;
use crate::link::{Program, Setup};
use crate::plan::NOT_FORWARDED;
use crate::{Failure, hardware, signals};

/// Variables by which another launcher would mislead a rank about its place.
const FOREIGN: [&str; 4] = ["PMI_", "PMIX_", "OMPI_COMM_WORLD_", "SHRIMPI_INTERNAL_"];

const CRLF: &str = ". The script was saved with CRLF line ends; convert it with dos2unix";

/// Whether `file` is a script whose first line ends as on Windows.
fn has_crlf(file: &Path) -> bool {
    let mut line = Vec::new();
    let read = std::fs::File::open(file)
        .and_then(|it| io::BufReader::new(it.take(256)).read_until(b'\n', &mut line));
    read.is_ok() && line.starts_with(b"#!") && line.ends_with(b"\r\n")
}

/// A rank that has just started, and the agent's ends of its descriptors.
pub struct Started {
    pub pid: Pid,
    /// PMI, notes, standard output and standard error.
    pub fds: [OwnedFd; 4],
    /// If it reads mpiexec's input.
    pub stdin: Option<OwnedFd>,
    /// Closing it kills the rank's process group.
    pub lifeline: OwnedFd,
}

/// Starts the ranks of one host.
pub struct Spawner {
    pub setup: Setup,
    /// For each program that runs here: its folder, its file and its whole environment.
    places: Vec<Option<Place>>,
    cpus: Option<Vec<Vec<usize>>>,
    /// What the user should know, although the job can run.
    pub warnings: Vec<String>,
}

struct Place {
    folder: PathBuf,
    file: PathBuf,
    variables: Vec<(OsString, OsString)>,
}

impl Spawner {
    /// Checks everything that can be checked before the first rank starts.
    pub fn new(setup: Setup) -> Result<Self, Failure> {
        let mut warnings = Vec::new();
        let mut places: Vec<Option<Place>> = setup.programs.iter().map(|_| None).collect();
        for &(_, index) in &setup.ranks {
            let garbled = || Failure::new(1, "an agent was sent a rank with no program");
            let program = setup.programs.get(index).filter(|p| !p.command.is_empty()).ok_or_else(garbled)?;
            if places[index].is_none() {
                places[index] = Some(Place::new(&setup, program, &mut warnings)?);
            }
        }
        warnings.dedup();
        let cpus = pin(&setup, &mut warnings)?;
        Ok(Self { cpus, setup, places, warnings })
    }

    /// Starts the host's rank number `local`.
    pub fn spawn(&self, local: usize) -> Result<Started, Failure> {
        let (rank, index) = self.setup.ranks[local];
        let place = self.places[index].as_ref().expect("`new` finds a place for every rank");
        self.try_spawn(local, place).map_err(|error| {
            let (status, hint) = match Errno::from_io_error(&error) {
                Some(Errno::MFILE) => (1, ". Raise the hard limit on open files (ulimit -Hn)"),
                Some(Errno::AGAIN) => (1, ". Raise the limit on processes (ulimit -u)"),
                Some(Errno::NOENT) if has_crlf(&place.folder.join(&place.file)) => (127, CRLF),
                Some(Errno::NOENT) => (127, ". The file is there, so its interpreter or loader is missing"),
                _ => (126, ""),
            };
            let (file, host) = (place.file.display(), &self.setup.host);
            Failure::new(status, format!("cannot start {file} as rank {rank} on {host}: {error}{hint}"))
        })
    }

    fn try_spawn(&self, local: usize, place: &Place) -> io::Result<Started> {
        let (rank, index) = self.setup.ranks[local];
        let words = &self.setup.programs[index].command;
        let pair = |kind| socketpair(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC, None);
        let ((pmi, their_pmi), (notes, their_notes)) =
            (pair(SocketType::STREAM)?, pair(SocketType::SEQPACKET)?);
        let numbers = [
            ("PMI_FD", their_pmi.as_raw_fd() as usize),
            ("PMI_RANK", rank),
            ("PMI_SIZE", self.setup.size),
            ("MPI_LOCALRANKID", local),
            ("MPI_LOCALNRANKS", self.setup.ranks.len()),
            (crate::NOTE_FD, their_notes.as_raw_fd() as usize),
        ];
        let mut command = Command::new(&place.file);
        // A bare name from the working folder would not lead the program back to its own file.
        command.arg0(if place.file.starts_with(".") { place.file.as_os_str() } else { &words[0] });
        command.args(&words[1..]).current_dir(&place.folder).process_group(0);
        command.env_clear().envs(place.variables.iter().map(|(name, value)| (name, value)));
        command.envs(numbers.map(|(name, number)| (name, number.to_string())));
        if place.variables.iter().any(|(name, _)| name == "SLURM_PROCID") {
            let own =
                [("SLURM_PROCID", rank), ("SLURM_LOCALID", local), ("SLURM_NODEID", self.setup.host_index)];
            command.envs(own.map(|(name, number)| (name, number.to_string())));
        }
        let reads = self.setup.readers.iter().any(|readers| readers.contains(&rank));
        command.stdin(if reads { Stdio::piped() } else { Stdio::null() });
        command.stdout(Stdio::piped()).stderr(Stdio::piped());

        let cpus = self.cpus.as_ref().map(|cpus| {
            let mut set = CpuSet::new();
            cpus[local].iter().for_each(|&cpu| set.set(cpu));
            set
        });
        let (their_lifeline, lifeline) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC)?;
        let agent = getpid();
        let prepare = move || {
            rustix::io::fcntl_setfd(&their_pmi, FdFlags::empty())?;
            rustix::io::fcntl_setfd(&their_notes, FdFlags::empty())?;
            // A rank that cannot be pinned still runs.
            let _ = cpus.as_ref().map(|cpus| sched_setaffinity(None, cpus));
            guard::hold_lifeline(&their_lifeline)?;
            signals::follow_parent(agent, Signal::KILL)
        };
        // SAFETY: `prepare` makes system calls only.
        let mut child = unsafe { command.pre_exec(prepare) }.spawn()?;
        let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).expect("both are piped");
        let fds = [pmi, notes, stdout.into(), stderr.into()];
        let stdin = child.stdin.take().map(OwnedFd::from);
        fds.iter().chain(&stdin).try_for_each(|fd| rustix::io::ioctl_fionbio(fd, true))?;
        Ok(Started { pid: Pid::from_child(&child), fds, stdin, lifeline })
    }
}

/// The CPUs of each rank, if the ranks are pinned.
fn pin(setup: &Setup, warnings: &mut Vec<String>) -> Result<Option<Vec<Vec<usize>>>, Failure> {
    let Setup { host, ranks, pinning, .. } = setup;
    let mut shares = pinning.choose(ranks.len()).or_else(|cause| {
        let message = format!("cannot bind the ranks on {host}: {cause}");
        if pinning.is_optional {
            warnings.push(message)
        } else {
            Err(Failure::new(2, message))?
        }
        Ok(None)
    })?;
    if let Some(count) = shares.as_ref().and_then(|shares| pinning.shortfall(shares)) {
        let ranks = ranks.len();
        warnings
            .push(format!("{host} has too few CPUs to give {count} to each of {ranks} ranks, so they share"));
    }
    shares.iter_mut().flatten().for_each(|share| share.sort_unstable());
    for (local, (rank, _)) in ranks.iter().enumerate().filter(|_| pinning.reports) {
        let cpus = shares.as_ref().map_or_else(hardware::cpus, |shares| shares[local].clone());
        warnings.push(format!("rank {rank} on {host} may use CPUs {}", hardware::list(&cpus)));
    }
    Ok(shares)
}

/// Whether `program` gets the variable `name` of mpiexec or of the login.
fn inherits(program: &Program, name: &OsStr) -> bool {
    let starts_with = |start: &&str| name.as_encoded_bytes().starts_with(start.as_bytes());
    let is_basic =
        || name == "PATH" || starts_with(&"SHRIMPI_") || NOT_FORWARDED.iter().any(|own| name == *own);
    let is_among = |names: &Vec<OsString>| names.iter().any(|other| other == name);
    !FOREIGN.iter().any(starts_with)
        && !is_among(&program.except)
        && program.only.as_ref().is_none_or(|only| is_among(only) || is_basic())
}

impl Place {
    fn new(setup: &Setup, program: &Program, warnings: &mut Vec<String>) -> Result<Self, Failure> {
        let host = &setup.host;
        let folder = match &program.folder {
            Some(folder) if Path::new(folder).is_absolute() => folder.into(),
            Some(folder) => start_folder(setup, warnings).join(folder),
            None => start_folder(setup, warnings),
        };
        if let Err(error) = can_enter(&folder)
            && program.folder.is_some()
        {
            let message = format!("cannot enter the working folder {} on {host}: {error}", folder.display());
            return Err(Failure::new(1, message));
        }

        let inherited = std::env::vars_os().chain(setup.variables.iter().cloned());
        let mut variables: std::collections::BTreeMap<_, _> =
            inherited.filter(|(name, _)| inherits(program, name)).collect();
        variables.extend(program.variables.iter().cloned());
        variables.insert(crate::HOST.into(), host.into());
        if folder != Path::new(".")
            && let Ok(absolute) = std::path::absolute(&folder)
        {
            variables.insert("PWD".into(), absolute.into());
        }
        if let Some(library) = library_folder() {
            let path = variables.entry("LD_LIBRARY_PATH".into()).or_default();
            path.push(if path.is_empty() { "" } else { ":" });
            path.push(library);
        }
        if variables.contains_key(OsStr::new(crate::PRELOAD)) {
            preload(variables.entry("LD_PRELOAD".into()).or_default(), host)?;
        }
        let path = variables.get(OsStr::new("PATH")).map_or(OsStr::new("/usr/bin:/bin"), OsString::as_os_str);
        let path = Vec::from_iter(program.path.as_deref().into_iter().chain([path])).join(OsStr::new(":"));
        let file = find_program(Path::new(&program.command[0]), &folder, &path, setup)?;
        Ok(Self { folder, file, variables: variables.into_iter().collect() })
    }
}

/// mpiexec's working folder; or, for a user whose home is elsewhere on this host, the same place in
/// that home, or the home itself.
fn start_folder(setup: &Setup, warnings: &mut Vec<String>) -> PathBuf {
    let Some(wanted) = setup.folder.as_ref().map(PathBuf::from) else { return ".".into() };
    let Err(error) = can_enter(&wanted) else { return wanted };
    let home = PathBuf::from(std::env::var_os("HOME").unwrap_or("/".into()));
    let moved = setup.folder_in_home.as_ref().map(|inside| home.join(inside));
    let folder =
        moved.into_iter().chain([home]).find(|folder| can_enter(folder).is_ok()).unwrap_or("/".into());
    let (wanted, host, used) = (wanted.display(), &setup.host, folder.display());
    warnings.push(format!("cannot enter the working folder {wanted} on {host}: {error}. Using {used} there"));
    folder
}

fn can_enter(folder: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(folder.join("."), Access::EXEC_OK)?)
}

/// PREFIX/lib, for an executable in PREFIX/bin.
fn library_folder() -> Option<PathBuf> {
    Some(std::env::current_exe().ok()?.parent()?.parent()?.join("lib")).filter(|folder| folder.is_dir())
}

/// Adds the library to `list`, after what is there: a profiler must come first. The loader splits the list
/// at spaces, so a path with one gives way to the name that only this library has.
fn preload(list: &mut OsString, host: &str) -> Result<(), Failure> {
    const NAME: &str = "libshrimpi.so";
    let Some(library) = library_folder().map(|folder| folder.join(NAME)).filter(|file| file.exists()) else {
        return Err(Failure::new(
            1,
            format!("-preload: there is no lib/{NAME} beside mpiexec on {host}; install shrimpi there"),
        ));
    };
    list.push(if list.is_empty() { "" } else { ":" });
    list.push(if library.as_os_str().as_encoded_bytes().contains(&b' ') { NAME.into() } else { library });
    Ok(())
}

/// Looks for a bare name on `path` and then in `folder`; for any other in `folder`, and then in
/// mpiexec's own. A relative result is relative to `folder`.
fn find_program(name: &Path, folder: &Path, path: &OsStr, setup: &Setup) -> Result<PathBuf, Failure> {
    let (host, start) = (&setup.host, Path::new(setup.folder.as_deref().unwrap_or_default()));
    let is_bare = !name.as_os_str().as_encoded_bytes().contains(&b'/');
    let candidates: Vec<PathBuf> = if is_bare {
        let folders = std::env::split_paths(path).chain([PathBuf::new()]);
        folders.map(|folder| Path::new(".").join(folder).join(name)).collect()
    } else {
        std::iter::once(name.into()).chain(std::path::absolute(start.join(name))).collect()
    };
    let mut files = candidates.into_iter().filter(|file| folder.join(file).is_file()).peekable();
    let exists = files.peek().is_some();
    files.find(|file| rustix::fs::access(folder.join(file), Access::EXEC_OK).is_ok()).ok_or_else(|| {
        let folder = std::path::absolute(folder).unwrap_or(folder.into());
        let searched = match (is_bare, name.is_absolute()) {
            (_, true) => String::new(),
            (true, _) => format!(": it is neither on PATH nor in {}", folder.display()),
            (false, _) => format!(" from the working folder {}", folder.display()),
        };
        let ends_in_return = name.as_os_str().as_encoded_bytes().ends_with(b"\r");
        let name = name.display();
        if ends_in_return {
            Failure::new(127, format!("cannot find the program {:?} on {host}{CRLF}", name.to_string()))
        } else if exists {
            Failure::new(126, format!("the program {name} on {host} is not executable. Try chmod +x"))
        } else {
            Failure::new(127, format!("cannot find the program {name} on {host}{searched}"))
        }
    })
}
