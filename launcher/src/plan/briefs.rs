//! From the plan to the orders for the agents that mpiexec starts itself.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::ops::Range;
use std::sync::Arc;

use super::{Host, Plan};
use crate::link::Program;
use crate::meeting::{Layout, simulation};
use crate::tree::{self, Brief, Job, Names};

/// Variables that describe a host or a login, of which other hosts keep their own.
pub(crate) const NOT_FORWARDED: &[&str] = &[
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

pub(crate) struct Briefs<'a> {
    hosts: &'a [Host],
    remote: Arc<Job>,
    /// This host's agent inherits the environment and the folder.
    local: Arc<Job>,
}

impl<'a> Briefs<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let with_socket = |mut program: Program| {
            program.variables.extend(plan.socket.iter().map(|name| (simulation::SOCKET.into(), name.into())));
            program
        };
        let local = Job {
            id: RandomState::new().hash_one(std::process::id()),
            layout: Layout::new(&plan.host_of),
            universe_size: plan.universe_size,
            programs: plan.line.programs().map(with_socket).collect(),
            program_ends: plan.program_ends.clone(),
            variables: Vec::new(),
            folder: None,
            folder_in_home: None,
            pinning: plan.pinning.clone(),
            readers: plan.readers.clone(),
            shell: plan.shell.clone(),
            degree: tree::degree(plan.hosts.len(), plan.fanout),
        };
        let is_forwarded = |name: &OsString| {
            !NOT_FORWARDED.iter().any(|own| name == own) || plan.line.exported.contains(name)
        };
        let folder = std::env::current_dir().ok();
        let in_home = || Some(folder.as_ref()?.strip_prefix(std::env::var_os("HOME")?).ok()?.into());
        let remote = Job {
            variables: std::env::vars_os().filter(|(name, _)| is_forwarded(name)).collect(),
            folder_in_home: in_home(),
            folder: folder.map(Into::into),
            ..local.clone()
        };
        Self { hosts: &plan.hosts, remote: remote.into(), local: local.into() }
    }

    /// The hosts that each of mpiexec's branches heads. An agent starts only those that it would reach
    /// as mpiexec does: as the same user, and by a name that means the same everywhere.
    pub fn ranges(&self) -> Vec<Range<usize>> {
        let is_portable = |host: &Host| {
            let is_loopback = host.name.parse().is_ok_and(|address: IpAddr| address.is_loopback());
            !host.is_local && !is_loopback && !host.name.to_ascii_lowercase().starts_with("localhost")
        };
        let are_alike = |a: &Host, b: &Host| is_portable(a) && is_portable(b) && a.user == b.user;
        let even = tree::split(0..self.hosts.len(), self.remote.degree);
        let runs = even.flat_map(|range| self.hosts[range].chunk_by(are_alike));
        runs.scan(0, |end, run| Some(std::mem::replace(end, *end + run.len())..*end)).collect()
    }

    /// For the agent that heads `hosts`.
    pub fn of(&self, hosts: Range<usize>) -> Brief {
        let first = &self.hosts[hosts.start];
        let job = if first.is_local { &self.local } else { &self.remote };
        let names = Names::new(self.hosts[hosts.clone()].iter().map(|host| &host.name));
        Brief { job: job.clone(), hosts, names, user: first.user.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Request;

    #[test]
    fn other_users_and_names_of_this_host_are_left_to_mpiexec() {
        let arguments = ["-fanout", "1", "-hosts", "localhost,a,b,ann@c,ann@d,ann@127.0.0.2,e,f,g", "p"];
        let Ok(Request::Run(line)) = Request::parse(arguments.map(Into::into).into()) else {
            panic!("not a job")
        };
        let plan = Plan::new(*line, |_| Ok(crate::HOST_TIMEOUT)).unwrap();
        assert_eq!(Briefs::new(&plan).ranges(), [0..1, 1..3, 3..5, 5..6, 6..9]);
    }
}
