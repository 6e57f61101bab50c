//! `shrimpi doctor`: surveys each host, then runs a job of two ranks on each transport.
//!
//! Each host sends to the next, and the last to the first, so that every host both dials and is
//! dialled while the work grows only with the number of hosts.

use std::ffi::OsString;
use std::net::IpAddr;
use std::path::PathBuf;

use ipnet::IpNet;
use shrimpi::settings::{self, Settings};
use shrimpi_core::{Result, error};
use shrimpi_launcher::plan::{Host, Plan, Request};
use shrimpi_launcher::{Captured, HOST_TIMEOUT};
use shrimpi_meeting::Transports;

use crate::probe::{self, Probe};
use crate::survey::Survey;
use crate::table::{self, Row};
use crate::{diagnosis, pairs};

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
pub fn examine(flags: &[OsString]) -> Result<(String, bool)> {
    let settings = Settings::from_env()?;
    let executable =
        std::env::current_exe().map_err(|error| error!(Other, "cannot find this program: {error}"))?;
    let (pairs, flags): (Vec<_>, Vec<_>) =
        flags.iter().cloned().partition(|flag| flag == "-pairs" || flag == "--pairs");
    let seconds = 3 * settings.host_timeout.unwrap_or(HOST_TIMEOUT).as_secs() + 5;
    let doctor = Doctor { flags: &flags, executable, seconds };
    let hosts = doctor.hosts().map_err(|message| error!(Arg, "{message}"))?;

    let (mut rows, mut patients) = (Vec::new(), Vec::new());
    for (host, survey) in hosts.iter().zip(in_parallel(&hosts, |host| doctor.survey(host))) {
        let mut add = |row| rows.push((host.login(), row));
        match survey {
            Err(fault) => add(fault),
            Ok(mut survey) => {
                let login = if host.is_local { "not needed for this host" } else { "the agent starts" };
                add(Row::ok("ssh", login));
                survey.rows.drain(..).for_each(add);
                patients.push(Patient { host, survey });
            }
        }
    }

    let (allowed, mut transfers) = (|it| !settings.barred.contains(it), Vec::new());
    let ring = patients.iter().zip(patients.iter().cycle().skip(1));
    transfers
        .extend(patients.iter().filter(|_| allowed(Transports::SHM)).map(|it| (shrimpi_shm::NAME, it, it)));
    transfers.extend(
        ring.clone().filter(|_| allowed(Transports::TCP)).map(|(from, to)| (shrimpi_tcp::NAME, from, to)),
    );
    let with_rdma =
        ring.filter(|(from, to)| allowed(Transports::VERBS) && from.survey.has_rdma && to.survey.has_rdma);
    transfers.extend(with_rdma.map(|(from, to)| (shrimpi_verbs::NAME, from, to)));
    rows.extend(in_parallel(&transfers, |&(transport, from, to)| {
        let (here, there) = (&from.host.name, &to.host.name);
        let place = if std::ptr::eq(from, to) { from.host.login() } else { format!("{here} -> {there}") };
        (place, doctor.transfer(transport, from, to))
    }));
    if !pairs.is_empty() {
        rows.extend(doctor.pairs(&Vec::from_iter(patients.iter().map(|patient| patient.host))));
    }
    Ok(table::render(&rows))
}

impl Doctor<'_> {
    fn hosts(&self) -> Result<Vec<Host>, String> {
        let arguments = self.flags.iter().cloned().chain([":", "-ppn", "1", "probe"].map(OsString::from));
        match Request::parse(arguments.collect(), |_| Err("it cannot be used here".into()))? {
            Request::Run(line) if line.programs().count() == 1 => {
                Ok(Plan::new(*line, settings::check).map_err(|failure| failure.message)?.hosts)
            }
            _ => Err("the doctor takes only flags, as in: shrimpi doctor -hosts node1,node2".into()),
        }
    }

    /// Runs `probe` as one rank on each of `hosts`.
    fn run(&self, hosts: &[&Host], transport: Option<&str>, probe: &Probe) -> Captured {
        let list = hosts.iter().map(|host| host.login()).collect::<Vec<_>>().join(",");
        let (ranks, seconds) = (hosts.len().to_string(), (self.seconds + hosts.len() as u64).to_string());
        let place = [":", "-host", &list, "-n", &ranks, "-ppn", "1", "-wdir", "/", "-timeout", &seconds];
        let mut arguments = self.flags.to_vec();
        arguments.extend(place.map(OsString::from));
        let transports = transport.map(|transport| ("TRANSPORTS", transport));
        for (name, value) in [("DEBUG", ""), ("STATS", "")].into_iter().chain(transports) {
            arguments.extend(["-genv".into(), format!("SHRIMPI_{name}={value}").into()]);
        }
        arguments.extend([self.executable.clone().into(), probe::FLAG.into(), probe::encode(probe).into()]);
        shrimpi_launcher::capture_checked(arguments, settings::check)
    }

    fn survey(&self, host: &Host) -> Result<Survey, Row> {
        let job = self.run(&[host], None, &Probe::Survey);
        probe::answers(&job.stdout).pop().ok_or_else(|| diagnosis::of_login(&job))
    }

    fn transfer(&self, transport: &str, from: &Patient, to: &Patient) -> Row {
        let job = self.run(&[from.host, to.host], Some(transport), &Probe::Transfer);
        let why_apart = (!std::ptr::eq(from, to))
            .then_some(|| diagnosis::of_no_connection(&from.host.name, &to.host.name, self.reach(from, to)));
        diagnosis::of_transfer(transport, &job, why_apart)
    }

    /// One job on all `hosts`, by the transports that a program would get.
    fn pairs(&self, hosts: &[&Host]) -> Vec<(String, Row)> {
        if hosts.len() < 2 {
            return Vec::new();
        }
        let job = self.run(hosts, None, &Probe::Pairs);
        if job.status != 0 {
            let row = Row::fault("pairs", String::from_utf8_lossy(&job.stderr), "mend any other fault first");
            return vec![("all".into(), row)];
        }
        pairs::judge(
            &Vec::from_iter(hosts.iter().map(|host| host.name.as_str())),
            &probe::answers(&job.stdout),
        )
    }

    /// An address of `to` that is in a subnet of `from`, or at which ssh's port answers it.
    fn reach(&self, from: &Patient, to: &Patient) -> Option<IpAddr> {
        let ours = &from.survey.networks;
        let mut addresses = Vec::from_iter(to.survey.networks.iter().map(IpNet::addr));
        // Both would have that of a container bridge.
        addresses.retain(|&address| ours.iter().all(|own| own.addr() != address));
        addresses.iter().copied().find(|address| ours.iter().any(|own| own.contains(address))).or_else(|| {
            let job = self.run(&[from.host], None, &Probe::Reach(addresses, to.survey.ssh_port));
            probe::answers(&job.stdout).pop()
        })
    }
}

fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let mut results = Vec::new();
    for batch in items.chunks(AT_ONCE) {
        std::thread::scope(|scope| {
            let threads = Vec::from_iter(batch.iter().map(|item| scope.spawn(|| work(item))));
            results.extend(threads.into_iter().map(|thread| thread.join().expect("a check does not panic")));
        });
    }
    results
}
