//! The command that starts an agent on another host.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{ChildStderr, Command, Stdio};
use std::time::Duration;

use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use super::brief::{Brief, login};
use crate::{agent, signals};

/// What reaches other hosts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Launcher {
    Ssh,
    Slurm,
    /// Takes a host and a shell command, and no option.
    Other,
}

/// Who starts an agent, and how.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// mpiexec, on its own host.
    Fork,
    /// mpiexec, by a remote shell.
    Hub,
    /// Another agent, by a remote shell. Its failure only leaves the host to the hub.
    Agent,
}

/// How agents are started on other hosts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shell {
    pub launcher: Launcher,
    /// The launcher's executable.
    pub program: OsString,
    /// The agents' executable, which is mpiexec's.
    pub executable: OsString,
    /// How long a host may be silent.
    pub patience: Duration,
}

fn command(brief: &Brief, origin: Origin) -> Command {
    let Shell { launcher, program, executable, patience } = &brief.job.shell;
    let (login, seconds) = (login(brief.user.as_deref(), &brief.name()), patience.as_secs().to_string());
    let words = ["exec".as_bytes(), executable.as_bytes(), agent::FLAG.as_bytes(), seconds.as_bytes()];
    let shell_line = OsString::from_vec(shlex::bytes::try_join(words).expect("a path has no NUL"));
    // A firewall between the hosts should not hold up for long a job that mpiexec can start alone.
    let connect = patience.as_secs().div_ceil(if origin == Origin::Agent { 5 } else { 1 });

    let mut command = Command::new(program);
    match launcher {
        // No terminal, which would mangle frames; and no prompt, since many hosts start at once.
        Launcher::Ssh => command
            .args(["-x", "-T", "-o", "BatchMode=yes", "-o", &format!("ConnectTimeout={connect}")])
            .args([login.into(), shell_line]),
        Launcher::Slurm => command
            .args(["--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--overlap", "--whole"])
            .args(["--mpi=none", "--cpu-bind=none", "--unbuffered", "--quiet"])
            .arg(format!("--nodelist={}", brief.name()))
            .arg(executable)
            .args([agent::FLAG, &seconds]),
        Launcher::Other => command.arg(login).arg(shell_line),
    };
    // It runs as mpiexec's would: with its variables, and in its folder if that is here.
    if origin == Origin::Agent {
        command.envs(brief.surroundings.variables.iter().cloned());
        if let Some(folder) = brief.surroundings.folder.as_ref().filter(|it| Path::new(it).join(".").is_dir())
        {
            command.current_dir(folder);
        }
    }
    command
}

/// Starts the agent of `brief`. Returns the remote shell or else the guard, the socket on its standard input
/// and output, and the shell's standard error.
pub fn spawn(brief: &Brief, origin: Origin) -> io::Result<(Pid, OwnedFd, Option<ChildStderr>)> {
    if origin == Origin::Fork {
        return agent::fork_local().map(|(guard, socket)| (guard, socket, None));
    }
    let (ours, theirs) = UnixStream::pair()?;
    let theirs = OwnedFd::from(theirs);
    let mut command = command(brief, origin);
    // It would make srun put a label on each line of the frames.
    command.env_remove("SLURM_LABELIO");
    // With any of these, srun gives the agent the CPUs of one task, and not the whole host's.
    for name in ["SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_EXACT"] {
        command.env_remove(name);
    }
    // In a group of its own it outlives a Ctrl-C, and so can pass that on.
    let child = signals::spawn(command.stdin(theirs.try_clone()?).stdout(theirs).stderr(Stdio::piped()))?;
    child.stderr.iter().try_for_each(|fd| rustix::io::ioctl_fionbio(fd, true))?;
    Ok((Pid::from_child(&child), ours.into(), child.stderr))
}
