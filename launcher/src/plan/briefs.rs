//! From the plan to the orders for the agents that mpiexec starts itself.

use std::ffi::OsString;
use std::net::IpAddr;
use std::ops::Range;
use std::sync::Arc;

use super::{Host, Plan};
use crate::tree::{self, Brief, Names, Surroundings};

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

impl Surroundings {
    /// This process's. The `exported` variables are forwarded in any case.
    pub(super) fn of_mpiexec(exported: &[OsString]) -> Self {
        let is_forwarded =
            |name: &OsString| !NOT_FORWARDED.iter().any(|own| name == own) || exported.contains(name);
        let variables = std::env::vars_os().filter(|(name, _)| is_forwarded(name)).collect();
        let folder = std::env::current_dir().ok();
        let in_home = || Some(folder.as_ref()?.strip_prefix(std::env::var_os("HOME")?).ok()?.into());
        Self { variables, folder_in_home: in_home(), folder: folder.map(Into::into) }
    }
}

impl Plan {
    /// The hosts that each of mpiexec's branches heads. An agent starts only those that it would reach
    /// as mpiexec does: as the same user, and by a name that means the same everywhere.
    pub(crate) fn branches(&self) -> Vec<Range<usize>> {
        let is_portable = |host: &Host| {
            let is_loopback = host.name.parse().is_ok_and(|address: IpAddr| address.is_loopback());
            !host.is_local && !is_loopback && !host.name.to_ascii_lowercase().starts_with("localhost")
        };
        let are_alike = |a: &Host, b: &Host| is_portable(a) && is_portable(b) && a.user == b.user;
        let even = tree::split(0..self.hosts.len(), self.job.degree);
        let runs = even.flat_map(|range| self.hosts[range].chunk_by(are_alike));
        runs.scan(0, |end, run| Some(std::mem::replace(end, *end + run.len())..*end)).collect()
    }

    /// For the agent that heads `hosts`.
    pub(crate) fn brief(&self, hosts: Range<usize>) -> Brief {
        let first = &self.hosts[hosts.start];
        let surroundings = if first.is_local { Arc::default() } else { self.surroundings.clone() };
        let names = Names::new(self.hosts[hosts.clone()].iter().map(|host| host.name.clone()));
        Brief { job: self.job.clone(), surroundings, hosts, names, user: first.user.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::CommandLine;

    #[test]
    fn other_users_and_names_of_this_host_are_left_to_mpiexec() {
        let line =
            CommandLine::of("-fanout 1 -hosts localhost,a,b,ann@c,ann@d,ann@127.0.0.2,e,f,g p").unwrap();
        let plan = Plan::new(line, |_| Ok(crate::HOST_TIMEOUT)).unwrap();
        assert_eq!(plan.branches(), [0..1, 1..3, 3..5, 5..6, 6..9]);
    }
}
