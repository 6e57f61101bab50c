//! The command that starts an agent on another host.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, getpid};
use serde::{Deserialize, Serialize};

use crate::{agent, signals};

/// ssh, or what stands in for it, and its executable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Launcher {
    Ssh(OsString),
    Slurm(OsString),
    /// Takes a host and a shell command, and no option.
    Other(OsString),
}

/// Who runs the remote shell.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Hub,
    /// An agent, whose failure only leaves the host to the hub.
    Agent,
}

/// How agents are started on other hosts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shell {
    pub launcher: Launcher,
    /// The agents' executable, which is mpiexec's.
    pub executable: OsString,
    /// How long a host may be silent.
    pub patience: Duration,
}

impl Shell {
    pub fn program(&self) -> &OsStr {
        let (Launcher::Ssh(program) | Launcher::Slurm(program) | Launcher::Other(program)) = &self.launcher;
        program
    }

    /// The command that starts the agent of `host`, which ssh knows as `login`.
    pub fn command(&self, host: &str, login: &str, origin: Origin) -> Command {
        let seconds = self.patience.as_secs().to_string();
        let mut shell_line = OsString::from("exec ");
        shell_line.extend([quote(&self.executable), format!(" {} {seconds}", agent::FLAG).into()]);
        // A firewall between the hosts should not hold up for long a job that mpiexec can start alone.
        let connect = self.patience.as_secs().div_ceil(if origin == Origin::Agent { 5 } else { 1 });

        let mut command = Command::new(self.program());
        match self.launcher {
            // No terminal, which would mangle frames; and no prompt, since many hosts start at once.
            Launcher::Ssh(_) => command
                .args(["-x", "-T", "-o", "BatchMode=yes", "-o", &format!("ConnectTimeout={connect}")])
                .arg(login)
                .arg(shell_line),
            Launcher::Slurm(_) => command
                .args(["--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--overlap", "--whole"])
                .args(["--mpi=none", "--cpu-bind=none", "--unbuffered", "--quiet"])
                .arg(format!("--nodelist={host}"))
                .arg(&self.executable)
                .args([agent::FLAG, &seconds]),
            Launcher::Other(_) => command.arg(login).arg(shell_line),
        };
        command
    }
}

/// Has an agent's `command` run as mpiexec's would: with its variables, and in its folder if that is here.
pub fn imitate_hub(command: &mut Command, variables: &[(OsString, OsString)], folder: Option<&OsStr>) {
    command.envs(variables.iter().map(|(name, value)| (name, value)));
    if let Some(folder) = folder.filter(|folder| Path::new(folder).join(".").is_dir()) {
        command.current_dir(folder);
    }
}

/// Runs a remote shell. Returns it, the socket on its standard input and output, and its standard error.
pub fn spawn(mut command: Command) -> io::Result<(Pid, OwnedFd, Option<OwnedFd>)> {
    let (ours, theirs) = UnixStream::pair()?;
    let theirs = OwnedFd::from(theirs);
    // It would make srun put a label on each line of the frames.
    command.env_remove("SLURM_LABELIO");
    // With any of these, srun gives the agent the CPUs of one task, and not the whole host's.
    for name in ["SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_EXACT"] {
        command.env_remove(name);
    }
    // In a group of its own it outlives a Ctrl-C, and so can pass that on.
    command.stdin(theirs.try_clone()?).stdout(theirs).stderr(Stdio::piped()).process_group(0);
    let parent = getpid();
    // SAFETY: the closure makes system calls only.
    let mut child =
        unsafe { command.pre_exec(move || signals::follow_parent(parent, Signal::KILL)) }.spawn()?;
    let stderr = child.stderr.take().map(OwnedFd::from);
    stderr.iter().try_for_each(|fd| rustix::io::ioctl_fionbio(fd, true))?;
    Ok((Pid::from_child(&child), ours.into(), stderr))
}

/// `word` as one word for any shell.
fn quote(word: &OsStr) -> OsString {
    let pieces: Vec<&[u8]> = word.as_bytes().split(|&byte| byte == b'\'').collect();
    OsString::from_vec([&b"'"[..], &pieces.join(&b"'\\''"[..]), b"'"].concat())
}
