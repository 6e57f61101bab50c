//! Hosts made from namespaces, joined by a switch and with no route out. Each has its own name,
//! /etc/hosts, users, /tmp and a real sshd; `tests/hosts/host` has the details.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use super::{PATIENCE, job, send, wait_until};
use crate::support::{Run, Running, command, prefix, source};

/// Where every host has the install under test.
pub const PREFIX: &str = "/mnt/it's shrimpi";
/// The hosts are 1 to 3 unless a test asks for more, and the switch counts as number 0.
pub const SWITCH: usize = 0;
pub const HOSTS: [usize; 3] = [1, 2, 3];

pub struct Cluster {
    /// The first process of the switch and of each host.
    members: Vec<Running>,
    folder: TempDir,
}

impl Cluster {
    /// Starts the hosts. Commands run in a folder that they share, which holds the program `job`.
    pub fn new() -> Self {
        Self::of(HOSTS.len())
    }

    /// The same with `hosts` of them. Those past the third have no name but their address.
    pub fn of(hosts: usize) -> Self {
        assert!(
            rustix::process::geteuid().is_root(),
            "this test makes hosts from namespaces, which takes root"
        );
        let mut cluster = Self { members: Vec::new(), folder: TempDir::new().unwrap() };
        fs::set_permissions(cluster.path(""), fs::Permissions::from_mode(0o755)).unwrap();
        cluster.install(&job());
        command("ssh-keygen")
            .args(["-q", "-t", "ed25519", "-N", "", "-f"])
            .arg(cluster.path("key"))
            .run()
            .ok();

        let unshare = || {
            let mut unshare = command("setpriv");
            unshare.args(["--pdeathsig", "KILL", "unshare", "--net", "--uts", "--mount"]);
            unshare
        };
        let switch = "ip link add name switch up type bridge && echo listening >&2 && exec sleep infinity";
        cluster.members.push(unshare().args(["sh", "-c", switch]).start());
        cluster.wait_for_members();
        for host in 1..=hosts {
            let numbers = [host.to_string(), cluster.members[SWITCH].child.id().to_string()];
            let mut script = unshare();
            script.arg(source("tests/hosts/host")).args(numbers).arg(cluster.path("")).arg(prefix());
            cluster.members.push(script.start());
        }
        cluster.wait_for_members();
        cluster
    }

    fn wait_for_members(&mut self) {
        for member in &mut self.members {
            wait_until("the hosts are up", PATIENCE, || {
                assert!(
                    member.child.try_wait().unwrap().is_none(),
                    "a host did not start: {}",
                    member.stderr()
                );
                member.stderr().contains("listening")
            });
        }
    }

    /// A file in the shared folder, as this process sees it.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Copies `file` into the shared folder.
    pub fn install(&self, file: &Path) {
        // A copy made by this process could be open in another thread's child when it is run.
        command("install").arg(file).arg(self.path("")).run().ok();
    }

    /// Writes a shell script into the shared folder.
    pub fn script(&self, name: &str, body: &str) {
        let draft = TempDir::new().unwrap();
        fs::write(draft.path().join(name), format!("#!/bin/sh\n{body}\n")).unwrap();
        self.install(&draft.path().join(name));
    }

    /// A command to run on `host`, as a child of this process.
    pub fn on(&self, host: usize, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut enter = command("nsenter");
        enter.args(["--net", "--uts", "--mount", "--target"]).arg(self.members[host].child.id().to_string());
        enter.args((host != SWITCH).then_some("--wdns=/mnt/work")).arg(program);
        enter.env("HOME", "/home/root").env("USER", "root").env_remove("SSH_AUTH_SOCK").env_remove("TMPDIR");
        enter.env("PATH", format!("{PREFIX}/bin:/usr/bin:/bin:/usr/sbin:/sbin"));
        enter.env("SLURM_CONF", "/run/slurm/slurm.conf");
        enter
    }

    /// A shell line to run on node1. The last command of the line takes the shell's place.
    pub fn line(&self, line: &str) -> Command {
        let mut shell = self.on(1, "bash");
        shell.args(["-c", line]);
        shell
    }

    /// Runs a shell line on `host`, which must succeed, and returns its output.
    #[track_caller]
    pub fn sh(&self, host: usize, line: &str) -> String {
        self.on(host, "sh").args(["-ec", line]).run().ok().stdout
    }

    /// Applies nftables `rules` to the packets that arrive at `host` from other hosts.
    pub fn firewall(&self, host: usize, rules: &str) {
        let chain = "type filter hook input priority 0; iif lo accept";
        self.on(host, "nft")
            .arg(format!("table inet wall {{ chain input {{ {chain}; {rules}; }}; }}"))
            .run()
            .ok();
    }

    /// Unplugs `host` from the switch, or plugs it in again. The host is not told.
    pub fn plug(&self, host: usize, plugged: bool) {
        self.sh(
            SWITCH,
            &format!("ip link set node{host} {}", if plugged { "master switch" } else { "nomaster" }),
        );
    }

    /// The id and name of every process on `host` but its sshd and a login's.
    pub fn processes(&self, host: usize) -> Vec<(u32, String)> {
        self.all_processes(host).into_iter().filter(|(_, name)| !name.starts_with("sshd")).collect()
    }

    fn all_processes(&self, host: usize) -> Vec<(u32, String)> {
        let network = |pid: u32| fs::read_link(format!("/proc/{pid}/ns/net")).ok();
        // A host that failed to start may not have left this process's namespace.
        let ours = network(self.members[host].child.id())
            .filter(|it| Some(it) != network(std::process::id()).as_ref());
        let pids =
            fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let name =
            |pid| Some((pid, fs::read_to_string(format!("/proc/{pid}/comm")).ok()?.trim_end().to_owned()));
        pids.filter(|&pid| ours.is_some() && network(pid) == ours).filter_map(name).collect()
    }

    /// Asserts that within `seconds` no process and no file of a job is left on any host.
    #[track_caller]
    pub fn assert_clean(&self, seconds: u64) {
        let deadline = std::time::Instant::now() + std::time::Duration::from_secs(seconds);
        for host in 1..self.members.len() {
            wait_until("the hosts are clean", PATIENCE, || {
                let late = std::time::Instant::now() > deadline;
                let left = self.processes(host);
                assert!(left.is_empty() || !late, "left on node{host}: {left:?}");
                left.is_empty()
            });
            for place in ["tmp", "dev/shm"] {
                let files =
                    fs::read_dir(format!("/proc/{}/root/{place}", self.members[host].child.id())).unwrap();
                let files: Vec<_> = files.collect();
                assert!(files.is_empty(), "left on node{host}: {files:?}");
            }
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for host in 0..self.members.len() {
            for (pid, _) in self.all_processes(host) {
                send(pid, Signal::KILL);
            }
        }
    }
}
