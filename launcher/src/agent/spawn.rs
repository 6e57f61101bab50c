//! Finds a program and its folder on this host, and starts ranks of it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, Read};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::fs::Access;
use rustix::io::{Errno, FdFlags};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_setaffinity};

use super::guard;
use super::ranks::Ranks;
use crate::link::Up;
use crate::meeting::{HOST, NOTE_FD, hardware};
use crate::plan::NOT_FORWARDED;
use crate::tree::Program;
use crate::{Failure, signals};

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

/// A rank that has just started, with the descriptors and the lifeline for [`Ranks::add`].
type Started = (Child, [OwnedFd; 4], OwnedFd);

/// Starts the ranks of one host.
pub struct Spawner {
    /// By index, the programs that run here.
    places: BTreeMap<usize, Place>,
    /// The CPUs of each rank, if the ranks are pinned.
    cpus: Option<Vec<Vec<usize>>>,
}

/// A program's folder, its file and its whole environment.
struct Place {
    folder: PathBuf,
    file: PathBuf,
    variables: BTreeMap<OsString, OsString>,
}

impl Spawner {
    /// Checks everything that can be checked before the first of the `ranks` starts.
    pub fn new(ranks: &mut Ranks) -> Result<Self, Failure> {
        // What the user should know, although the job can run.
        let mut warnings = Vec::new();
        let mut places = BTreeMap::new();
        for index in BTreeSet::from_iter(ranks.numbers.iter().map(|&rank| ranks.job.program_of(rank))) {
            let program = ranks.job.programs.get(index).filter(|it| !it.command.is_empty());
            let program = program.ok_or_else(|| failure!(1, "an agent was sent a rank with no program"))?;
            places.insert(index, Place::new(ranks, program, &mut warnings)?);
        }
        warnings.dedup();
        let cpus = pin(ranks, &mut warnings)?;
        ranks.news.extend(warnings.into_iter().map(|message| Up::Say { message }));
        Ok(Self { places, cpus })
    }

    /// Starts the next of the `ranks`, whose number here is `local`.
    pub fn start(&self, ranks: &mut Ranks, local: usize) -> Result<(), Failure> {
        let rank = ranks.numbers[local];
        let place = &self.places[&ranks.job.program_of(rank)];
        let (mut child, fds, lifeline) = self.spawn(ranks, local, place).map_err(|error| {
            let (status, hint) = match Errno::from_io_error(&error) {
                Some(Errno::MFILE) => (1, ". Raise the hard limit on open files (ulimit -Hn)"),
                Some(Errno::AGAIN) => (1, ". Raise the limit on processes (ulimit -u)"),
                Some(Errno::NOENT) if has_crlf(&place.folder.join(&place.file)) => (127, CRLF),
                Some(Errno::NOENT) => (127, ". The file is there, so its interpreter or loader is missing"),
                _ => (126, ""),
            };
            let (file, host) = (place.file.display(), &ranks.host);
            failure!(status, "cannot start {file} as rank {rank} on {host}: {error}{hint}")
        })?;
        ranks.input.pipes.extend(child.stdin.take().map(|pipe| (pipe.into(), 0)));
        let added = ranks.add(Pid::from_child(&child), fds, lifeline);
        added.map_err(|error| failure!(1, "cannot watch the ranks on {}: {error}", ranks.host))
    }

    fn spawn(&self, ranks: &Ranks, local: usize, place: &Place) -> io::Result<Started> {
        let (job, rank) = (&ranks.job, ranks.numbers[local]);
        let words = &job.programs[job.program_of(rank)].command;
        let pair = |kind| socketpair(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC, None);
        let ((pmi, their_pmi), (notes, their_notes)) =
            (pair(SocketType::STREAM)?, pair(SocketType::SEQPACKET)?);
        let numbers = [
            ("PMI_FD", their_pmi.as_raw_fd() as usize),
            ("PMI_RANK", rank),
            ("PMI_SIZE", job.layout.size()),
            ("MPI_LOCALRANKID", local),
            ("MPI_LOCALNRANKS", ranks.numbers.len()),
            (NOTE_FD, their_notes.as_raw_fd() as usize),
        ];
        let mut command = Command::new(&place.file);
        // A bare name from the working folder would not lead the program back to its own file.
        command.arg0(if place.file.starts_with(".") { place.file.as_os_str() } else { &words[0] });
        command.args(&words[1..]).current_dir(&place.folder);
        command.env_clear().envs(&place.variables);
        command.envs(numbers.map(|(name, number)| (name, number.to_string())));
        if place.variables.contains_key(OsStr::new("SLURM_PROCID")) {
            let own = [("SLURM_PROCID", rank), ("SLURM_LOCALID", local), ("SLURM_NODEID", ranks.office.host)];
            command.envs(own.map(|(name, number)| (name, number.to_string())));
        }
        command.stdin(if job.is_reader(rank) { Stdio::piped() } else { Stdio::null() });
        command.stdout(Stdio::piped()).stderr(Stdio::piped());

        let cpus = self.cpus.as_ref().map(|cpus| {
            let mut set = CpuSet::new();
            cpus[local].iter().for_each(|&cpu| set.set(cpu));
            set
        });
        let (their_lifeline, lifeline) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC)?;

        let prepare = move || {
            rustix::io::fcntl_setfd(&their_pmi, FdFlags::empty())?;
            rustix::io::fcntl_setfd(&their_notes, FdFlags::empty())?;
            // A rank that cannot be pinned still runs.
            let _ = cpus.as_ref().map(|cpus| sched_setaffinity(None, cpus));
            guard::hold_lifeline(&their_lifeline)
        };
        // SAFETY: `prepare` makes system calls only.
        let mut child = signals::spawn(unsafe { command.pre_exec(prepare) })?;
        let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).expect("both are piped");
        let fds = [pmi, notes, stdout.into(), stderr.into()];
        let stdin = child.stdin.as_ref().map(AsFd::as_fd);
        fds.iter().map(AsFd::as_fd).chain(stdin).try_for_each(|fd| rustix::io::ioctl_fionbio(fd, true))?;
        Ok((child, fds, lifeline))
    }
}

fn pin(ranks: &Ranks, warnings: &mut Vec<String>) -> Result<Option<Vec<Vec<usize>>>, Failure> {
    let (host, size, pinning) = (&ranks.host, ranks.numbers.len(), &ranks.job.pinning);
    let shares = pinning.choose(size).map_err(|cause| format!("cannot bind the ranks on {host}: {cause}"));
    let mut shares = match shares {
        Err(message) if !pinning.is_optional => return Err(Failure::usage(message)),
        shares => shares.map_err(|message| warnings.push(message)).unwrap_or(None),
    };
    if let Some(count) = shares.as_ref().and_then(|shares| pinning.shortfall(shares)) {
        warnings
            .push(format!("{host} has too few CPUs to give {count} to each of {size} ranks, so they share"));
    }
    shares.iter_mut().flatten().for_each(|share| share.sort_unstable());
    for (local, rank) in ranks.numbers.iter().enumerate().filter(|_| pinning.reports) {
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
    fn new(ranks: &Ranks, program: &Program, warnings: &mut Vec<String>) -> Result<Self, Failure> {
        let (host, job) = (&ranks.host, &ranks.job);
        let folder = match &program.folder {
            Some(folder) if Path::new(folder).is_absolute() => folder.into(),
            Some(folder) => start_folder(ranks, warnings).join(folder),
            None => start_folder(ranks, warnings),
        };
        if program.folder.is_some() {
            let name = folder.display();
            can_enter(&folder)
                .map_err(|it| failure!(1, "cannot enter the working folder {name} on {host}: {it}"))?;
        }

        let inherited = std::env::vars_os().chain(ranks.surroundings.variables.iter().cloned());
        let mut variables = BTreeMap::from_iter(inherited.filter(|(name, _)| inherits(program, name)));
        variables.extend(program.variables.iter().cloned().chain(job.internal.clone()));
        variables.insert(HOST.into(), host.into());
        if folder != Path::new(".")
            && let Ok(absolute) = std::path::absolute(&folder)
        {
            variables.insert("PWD".into(), absolute.into());
        }
        let preload = job.preloads.then(|| library_to_preload(host)).transpose()?;
        // Each goes after what is there: a profiler must come first.
        for (name, item) in [("LD_LIBRARY_PATH", library_folder()), ("LD_PRELOAD", preload)] {
            let Some(item) = item else { continue };
            let list = variables.entry(name.into()).or_default();
            list.push(if list.is_empty() { "" } else { ":" });
            list.push(item);
        }
        let path = variables.get(OsStr::new("PATH")).map_or(OsStr::new("/usr/bin:/bin"), OsString::as_os_str);
        let path = Vec::from_iter(program.path.as_deref().into_iter().chain([path])).join(OsStr::new(":"));
        let file = find_program(Path::new(&program.command[0]), &folder, &path, ranks)?;
        Ok(Self { folder, file, variables })
    }
}

/// mpiexec's working folder; or, for a user whose home is elsewhere on this host, the same place in
/// that home, or the home itself.
fn start_folder(ranks: &Ranks, warnings: &mut Vec<String>) -> PathBuf {
    let Some(wanted) = ranks.surroundings.folder.as_ref().map(PathBuf::from) else { return ".".into() };
    let Err(error) = can_enter(&wanted) else { return wanted };
    let home = PathBuf::from(std::env::var_os("HOME").unwrap_or("/".into()));
    let moved = ranks.surroundings.folder_in_home.as_ref().map(|inside| home.join(inside));
    let folder =
        moved.into_iter().chain([home]).find(|folder| can_enter(folder).is_ok()).unwrap_or("/".into());
    let (wanted, host, used) = (wanted.display(), &ranks.host, folder.display());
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

/// The loader splits its list at spaces, so a path with one gives way to the name that only this library has.
fn library_to_preload(host: &str) -> Result<PathBuf, Failure> {
    const NAME: &str = "libshrimpi.so";
    let Some(library) = library_folder().map(|folder| folder.join(NAME)).filter(|file| file.exists()) else {
        let advice = "install shrimpi there";
        return Err(failure!(1, "-preload: there is no lib/{NAME} beside mpiexec on {host}; {advice}"));
    };
    Ok(if library.as_os_str().as_encoded_bytes().contains(&b' ') { NAME.into() } else { library })
}

/// Looks for a bare name on `path` and then in `folder`; for any other in `folder`, and then in
/// mpiexec's own. A relative result is relative to `folder`.
fn find_program(name: &Path, folder: &Path, path: &OsStr, ranks: &Ranks) -> Result<PathBuf, Failure> {
    let (host, start) = (&ranks.host, Path::new(ranks.surroundings.folder.as_deref().unwrap_or_default()));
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
            failure!(127, "cannot find the program {:?} on {host}{CRLF}", name.to_string())
        } else if exists {
            failure!(126, "the program {name} on {host} is not executable. Try chmod +x")
        } else {
            failure!(127, "cannot find the program {name} on {host}{searched}")
        }
    })
}
