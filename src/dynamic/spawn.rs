//! Starts a job. The root runs mpiexec, whose ranks call its port as they start.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, Once};
use std::{env, io};

use rustix::process::{Pid, Signal, getpid, getppid, kill_process, set_parent_process_death_signal};
use rustix::thread::{gettid, sched_getaffinity, sched_setaffinity};
use shrimpi_core::{Comm, Result, above_streams, error, lock};
use shrimpi_meeting::spawning::{self, Offer};

use super::port::Port;
use super::{family, ties};
use crate::start::{Process, exit, place};

/// One program of a job.
#[derive(Default)]
pub struct Program {
    /// Its name, then its arguments.
    pub command: Vec<OsString>,
    /// How many ranks run it.
    pub ranks: usize,
    /// Those of mpiexec for one program, with their values.
    pub flags: Vec<(&'static str, OsString)>,
}

struct Launchers {
    running: Vec<Child>,
    /// The status of the first that has failed.
    failure: Option<i32>,
    /// How many slots of the offer have been dealt.
    dealt: usize,
}

static LAUNCHERS: Mutex<Launchers> = Mutex::new(Launchers { running: Vec::new(), failure: None, dealt: 0 });

impl Launchers {
    fn reap(&mut self, waits: bool) {
        self.running.retain_mut(|launcher| {
            // It is an error if the program reaps its children itself.
            let outcome = if waits { launcher.wait().map(Some) } else { launcher.try_wait() };
            let failure = outcome.iter().flatten().find(|status| !status.success());
            self.failure = self.failure.or(failure.map(|status| status.code().unwrap_or(1)));
            matches!(outcome, Ok(None))
        });
    }
}

/// Has this process outlast the jobs that it spawns, which its own launcher would otherwise kill, and
/// fail if one does. That comes after every exit handler that is added later.
pub fn outlast_jobs() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| exit::on_exit(await_jobs));
}

fn await_jobs(status: i32) {
    let (mut launchers, is_cut_short) = (lock(&LAUNCHERS), status != 0 || ties::any());
    for launcher in launchers.running.iter().filter(|_| is_cut_short) {
        let _ = kill_process(Pid::from_child(launcher), Signal::TERM);
    }
    launchers.reap(true);
    if let Some(status) = launchers.failure.filter(|_| !is_cut_short) {
        exit::flush_streams();
        exit::at_once(status)
    }
}

/// The launcher that is installed beside this library, or else the one on `PATH`.
fn installed_launcher() -> PathBuf {
    let library = place::file_at(installed_launcher as *const () as usize);
    let beside =
        library.and_then(|it| it.canonicalize().ok()?.with_file_name("../bin/mpiexec").canonicalize().ok());
    beside.unwrap_or("mpiexec".into())
}

/// The command, and whether it keeps to this host.
fn launcher_for(programs: &[Program], universe: usize) -> (Command, bool) {
    let offer = Offer::from_env();
    let mut command =
        Command::new(offer.as_ref().map_or_else(installed_launcher, |it| it.launcher.clone().into()));
    let Offer { flags, hosts, .. } = offer.unwrap_or_default();
    let names_hosts = |program: &Program| program.flags.iter().any(|(flag, _)| flag.starts_with("-host"));
    let is_local = hosts.is_empty() && !programs.iter().any(names_hosts);
    // The new launcher does not know which CPUs this job has taken.
    command.args(flags).args(["-bind-to", "none"]).args(is_local.then_some("-localonly"));
    command.args(["-usize", &universe.to_string()]);
    let slots = hosts.iter().flat_map(|(login, slots)| std::iter::repeat_n(login, *slots)).cycle();
    for (index, program) in programs.iter().enumerate() {
        command.args((index > 0).then_some(":")).args(["-n", &program.ranks.to_string()]);
        if !names_hosts(program) && !is_local {
            let dealt = &mut lock(&LAUNCHERS).dealt;
            let slots =
                slots.clone().skip(std::mem::replace(dealt, *dealt + program.ranks)).take(program.ranks);
            let logins = slots.map(String::as_str).chain(hosts.is_empty().then_some("localhost"));
            command.args(logins.flat_map(|login| ["-host", login]));
        }
        command
            .args(program.flags.iter().map(|(flag, value)| [flag.as_ref(), &**value].join(OsStr::new("="))));
        command.arg(format!("{}{}", spawning::WORDS, program.command.len())).args(&program.command);
    }
    (command, is_local)
}

/// Starts the `programs` that rank `root` names, and gives the intercommunicator to their ranks. Collective.
pub fn spawn(
    process: &Process,
    comm: &Comm,
    root: usize,
    programs: impl FnOnce() -> Result<Vec<Program>>,
) -> Result<Comm> {
    ties::unite(process, comm, root, || {
        let programs = programs()?;
        let ranks = comm.size() + programs.iter().map(|program| program.ranks).sum::<usize>();
        let (mut command, is_local) = launcher_for(&programs, process.universe_size().max(ranks));
        let port = Port::open(process, is_local)?;
        command.env(spawning::SPAWNER, format!("{} {}", family(process), port.name)).stdin(Stdio::null());
        // A rank is pinned to its share of the CPUs that its agent has.
        let cpus = env::var_os("PMI_RANK").and(getppid()).and_then(|it| sched_getaffinity(Some(it)).ok());
        // The signal would also come at the end of any other thread.
        let signal = (gettid() == getpid()).then_some(Signal::TERM);
        let prepare = move || {
            cpus.iter().for_each(|cpus| _ = sched_setaffinity(None, cpus));
            Ok(set_parent_process_death_signal(signal)?)
        };
        outlast_jobs();
        // SAFETY: `prepare` makes system calls only.
        let launched = above_streams(|| unsafe { command.pre_exec(prepare) }.spawn());
        let name = command.get_program().display();
        let mut launcher = launched
            .map_err(|cause| error!(Spawn, "cannot run {name}: {cause}; put shrimpi's mpiexec on PATH"))?;
        let is_running = || {
            let Some(status) = launcher.try_wait()? else { return Ok(()) };
            Err(io::Error::other(match status.success() {
                true => "it has ended without calling MPI_Init".into(),
                false => format!("mpiexec has said why, and ended with {status}"),
            }))
        };
        let line = port.answer(process, is_running).map_err(|cause| {
            let _ = launcher.kill().and_then(|()| launcher.wait());
            error!(Spawn, "cannot start {}: {cause}", programs[0].command[0].display())
        })?;
        let mut launchers = lock(&LAUNCHERS);
        launchers.reap(false);
        launchers.running.push(launcher);
        Ok(line)
    })
}
