//! `shrimpi doctor`: surveys each host, then runs a job of two ranks on each transport.
//!
//! Each host sends to the next, and the last to the first, so that every host both dials and is
//! dialled while the work grows only with the number of hosts.

use std::ffi::OsString;
use std::path::PathBuf;

use shrimpi::settings::{self, Settings};
use shrimpi_launcher::plan::{Host, Plan, Request};
use shrimpi_launcher::{Captured, HOST_TIMEOUT};

use crate::probe::{self, LARGE, SMALL, Survey};
use crate::table::{self, Row};

/// How many jobs run at once; sshd turns logins away when more than ten are under way.
const AT_ONCE: usize = 4;

struct Doctor<'a> {
    /// The user's flags for mpiexec.
    flags: &'a [OsString],
    executable: PathBuf,
    /// A probe's time limit, by which the runtime has given up and said why.
    seconds: u64,
}

/// A host that answered.
struct Patient<'a> {
    host: &'a Host,
    survey: Survey,
}

/// Returns the table, and whether it is free of faults.
pub fn examine(flags: &[OsString]) -> Result<(String, bool), String> {
    let settings = Settings::from_env().map_err(|error| error.to_string())?;
    let executable = std::env::current_exe().map_err(|error| format!("cannot find this program: {error}"))?;
    let doctor = Doctor {
        flags,
        executable,
        seconds: 3 * settings.host_timeout.unwrap_or(HOST_TIMEOUT).as_secs() + 5,
    };
    let hosts = doctor.hosts()?;

    let (mut rows, mut patients) = (Vec::new(), Vec::new());
    for (host, survey) in hosts.iter().zip(in_parallel(&hosts, |host| doctor.survey(host))) {
        let mut add = |row| rows.push((host.login(), row));
        match survey {
            Err(fault) => add(fault),
            Ok(mut survey) => {
                add(Row::ok(
                    "ssh",
                    if host.is_local { "not needed for this host" } else { "the agent starts" },
                ));
                survey.rows.drain(..).for_each(add);
                patients.push(Patient { host, survey });
            }
        }
    }

    let mut transfers = Vec::new();
    for (from, to) in patients.iter().zip(patients.iter().cycle().skip(1)) {
        let allowed = settings.transports;
        transfers.extend(allowed.shm.then_some(("shm", from, from)));
        transfers.extend(allowed.tcp.then_some(("tcp", from, to)));
        transfers.extend(
            (allowed.verbs && from.survey.has_rdma && to.survey.has_rdma).then_some(("verbs", from, to)),
        );
    }
    transfers.sort_by_key(|&(transport, ..)| transport);
    rows.extend(in_parallel(&transfers, |&(transport, from, to)| {
        let (here, there) = (&from.host.name, &to.host.name);
        let place = if std::ptr::eq(from, to) { from.host.login() } else { format!("{here} -> {there}") };
        (place, doctor.transfer(transport, from, to))
    }));
    Ok(table::render(&rows))
}

impl Doctor<'_> {
    fn hosts(&self) -> Result<Vec<Host>, String> {
        let arguments = self.flags.iter().cloned().chain([":", "-ppn", "1", "probe"].map(OsString::from));
        match Request::parse(arguments.collect()).map_err(|failure| failure.message)? {
            Request::Run(line) if line.programs().count() == 1 => {
                Ok(Plan::new(*line, settings::check).map_err(|failure| failure.message)?.hosts)
            }
            _ => Err("the doctor takes only flags, as in: shrimpi doctor -hosts node1,node2".into()),
        }
    }

    /// Runs `probe` as one rank on each of `hosts`.
    fn run(&self, hosts: &[&Host], transports: &str, probe: &[&str]) -> Captured {
        let list = hosts.iter().map(|host| host.login()).collect::<Vec<_>>().join(",");
        let (ranks, seconds) = (hosts.len().to_string(), self.seconds.to_string());
        let place = [":", "-host", &list, "-n", &ranks, "-ppn", "1", "-wdir", "/", "-timeout", &seconds];
        let mut arguments = self.flags.to_vec();
        arguments.extend(place.map(OsString::from));
        for (name, value) in [("TRANSPORTS", transports), ("DEBUG", ""), ("STATS", "")] {
            arguments.extend(["-genv".into(), format!("SHRIMPI_{name}={value}").into()]);
        }
        arguments.extend([self.executable.clone().into(), probe::FLAG.into()]);
        arguments.extend(probe.iter().map(OsString::from));
        shrimpi_launcher::capture_checked(arguments, settings::check)
    }

    fn survey(&self, host: &Host) -> Result<Survey, Row> {
        let job = self.run(&[host], "", &["survey"]);
        postcard::from_bytes(&job.stdout).map_err(|_| {
            let complaint = String::from_utf8_lossy(&job.stderr).replace("mpiexec: ", "");
            let causes = [
                ("shrimpi version", "version", "install the same release at the same path on every host"),
                (
                    "cannot be run",
                    "version",
                    "install shrimpi there, or on a file system that the hosts share",
                ),
                ("refused", "ssh", "start sshd on that host, and let its port through the firewall"),
                ("Permission denied", "ssh", "give that user your public key with ssh-copy-id"),
                ("Host key", "ssh", "log in once by hand, and check and accept the host's key"),
                ("resolve", "ssh", "correct the name, or give the host's address"),
            ];
            let other = ("", "ssh", "check that the host is up, and that no firewall drops ssh");
            let (_, check, remedy) =
                causes.into_iter().find(|(sign, ..)| complaint.contains(sign)).unwrap_or(other);
            Row::fault(check, complaint, remedy)
        })
    }

    fn transfer(&self, transport: &str, from: &Patient, to: &Patient) -> Row {
        let job = self.run(&[from.host, to.host], transport, &["transfer"]);
        let (stdout, stderr) = (String::from_utf8_lossy(&job.stdout), String::from_utf8_lossy(&job.stderr));
        let times: Vec<f64> = stdout.lines().filter_map(|line| line.parse().ok()).collect();
        // The first line is the runtime's own account, if it gave one.
        let evidence = stderr.lines().next().unwrap_or_default();
        let is_apart = !std::ptr::eq(from, to);
        let (cause, remedy) = match (transport, &times[..]) {
            (_, [small, large]) if job.status == 0 && evidence.is_empty() => {
                let (microseconds, rate) = (small * 1e6, LARGE as f64 / large / 1e6);
                let detail =
                    format!("{SMALL} bytes in {microseconds:.1} us, {} MiB at {rate:.0} MB/s", LARGE >> 20);
                return Row::ok(transport, detail);
            }
            ("verbs", _) if evidence.contains("locked-memory") => (
                "the locked-memory limit is too low".into(),
                "raise it with `ulimit -l` or in /etc/security/limits.conf",
            ),
            ("verbs", _) if evidence.contains("large") => large_packets_are_dropped(),
            (_, [_]) if is_apart => large_packets_are_dropped(),
            ("tcp", []) if is_apart && stdout.contains("started") => self.why_no_connection(from, to),
            ("verbs", _) => (
                "RDMA does not work".into(),
                "check the ports, GIDs and switch, or set SHRIMPI_TRANSPORTS=shm,tcp",
            ),
            _ => ("the transfer failed".into(), "see the message above; SHRIMPI_DEBUG=1 shows more in a job"),
        };
        Row::fault(transport, format!("{cause}\n{evidence}"), remedy)
    }

    /// Tells a firewall from a missing network: the hosts share a subnet, or ssh's port answers.
    fn why_no_connection(&self, from: &Patient, to: &Patient) -> (String, &'static str) {
        let addresses = from.survey.addresses_of(&to.survey);
        let reached =
            addresses.iter().find(|address| from.survey.is_neighbour(address)).map(ToString::to_string);
        let knock = || {
            let words: Vec<String> = addresses.iter().map(ToString::to_string).collect();
            let port = to.survey.ssh_port.to_string();
            let probe: Vec<&str> =
                ["knock", &port].into_iter().chain(words.iter().map(String::as_str)).collect();
            String::from_utf8(self.run(&[from.host], "", &probe).stdout)
                .ok()
                .filter(|address| !address.is_empty())
        };
        let (here, there) = (&from.host.name, &to.host.name);
        match reached.or_else(knock) {
            Some(address) => (
                format!("data ports are blocked between {here} and {there} ({address})"),
                "open a range of TCP ports in the firewall of every host, and name it in SHRIMPI_PORT_RANGE",
            ),
            None => (
                format!("no shared network: {here} reaches none of the addresses of {there}"),
                "give the hosts addresses in one subnet, or a route to each other",
            ),
        }
    }
}

fn large_packets_are_dropped() -> (String, &'static str) {
    (
        "small packets pass, but large packets are dropped".into(),
        "set the same MTU on both hosts and on every switch between them",
    )
}

fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let batch = |batch: &[T]| {
        std::thread::scope(|scope| {
            let threads: Vec<_> = batch.iter().map(|item| scope.spawn(|| work(item))).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().expect("a check does not panic"))
                .collect::<Vec<_>>()
        })
    };
    items.chunks(AT_ONCE).flat_map(batch).collect()
}
