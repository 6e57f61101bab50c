//! The probe that describes a host.

use std::net::IpAddr;

use if_addrs::IfAddr;
use ipnet::IpNet;
use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};
use shrimpi::start::hardware;
use shrimpi_core::{Result, error};

use crate::VERSION;
use crate::table::Row;

/// What a host says about itself.
#[derive(Serialize, Deserialize)]
pub struct Survey {
    /// Its addresses that other hosts might reach, each with its prefix.
    pub networks: Vec<IpNet>,
    /// The port on which its sshd listens.
    pub ssh_port: u16,
    pub has_rdma: bool,
    pub rows: Vec<Row>,
}

pub fn survey() -> Result<Survey> {
    let mut interfaces =
        if_addrs::get_if_addrs().map_err(|error| error!(Other, "cannot list addresses: {error}"))?;
    interfaces
        .retain(|it| !it.is_loopback() && !matches!(it.ip(), IpAddr::V6(ip) if ip.is_unicast_link_local()));
    let network = |it: &if_addrs::Interface| match &it.addr {
        IfAddr::V4(address) => IpNet::new_assert(it.ip(), address.prefixlen),
        IfAddr::V6(address) => IpNet::new_assert(it.ip(), address.prefixlen),
    };
    let listed: Vec<_> = interfaces.iter().map(|it| format!("{} {}", it.name, network(it))).collect();
    let listed = if listed.is_empty() { "loopback only".into() } else { listed.join(", ") };

    let (has_rdma, findings) = rdma()?;
    let mut rows = vec![Row::ok("version", VERSION), Row::ok("addresses", listed), cpus()];
    rows.extend(findings);
    let ssh_port =
        std::env::var("SSH_CONNECTION").ok().and_then(|ends| ends.rsplit(' ').next()?.parse().ok());
    let networks = interfaces.iter().map(network).collect();
    Ok(Survey { networks, ssh_port: ssh_port.unwrap_or(22), has_rdma, rows })
}

/// The CPUs that the host's ranks share. A scheduler may have given its agent fewer than the job's.
fn cpus() -> Row {
    let cpus = hardware::cpus();
    let detail = format!("ranks get {} ({})", cpus.len(), hardware::list(&cpus));
    let threads =
        std::env::var("OMP_NUM_THREADS").ok().and_then(|text| text.split(',').next()?.trim().parse().ok());
    let Some(threads) = threads.filter(|&threads: &usize| threads > cpus.len()) else {
        return Row::ok("CPUs", detail);
    };
    let remedy = "ask the scheduler for as many CPUs for each task, or lower OMP_NUM_THREADS";
    Row::note("CPUs", format!("{detail}, and each has {threads} threads"), remedy)
}

#[cfg(feature = "verbs")]
fn rdma() -> Result<(bool, Vec<Row>)> {
    use shrimpi_verbs::Subject;

    let settings = shrimpi::settings::Settings::from_env()?;
    let survey = shrimpi_verbs::survey(&settings.verbs);
    let has_limit = survey.findings.iter().any(|finding| finding.subject == Subject::LockedMemory);
    let rows = survey.findings.into_iter().map(|finding| {
        let check = match finding.subject {
            Subject::Port => "RDMA port",
            Subject::LockedMemory => "locked memory",
            Subject::Cache => "registration cache",
        };
        match finding.remedy {
            Some(remedy) => Row::fault(check, finding.detail, remedy),
            None => Row::ok(check, finding.detail),
        }
    });
    Ok((survey.usable, rows.chain((!has_limit).then(locked_memory_without_rdma)).collect()))
}

#[cfg(not(feature = "verbs"))]
fn rdma() -> Result<(bool, Vec<Row>)> {
    let has_device =
        std::fs::read_dir("/sys/class/infiniband").is_ok_and(|mut devices| devices.next().is_some());
    let (detail, remedy) =
        ("there is a device, but this build cannot use it", "build with the `verbs` feature");
    let row =
        if has_device { Row::note("RDMA port", detail, remedy) } else { Row::ok("RDMA port", "no device") };
    Ok((false, vec![row, locked_memory_without_rdma()]))
}

/// Only RDMA locks memory, so without it a low limit is no fault.
fn locked_memory_without_rdma() -> Row {
    let limit = getrlimit(Resource::Memlock).maximum;
    let amount = limit.map_or("unlimited".into(), |bytes| format!("{} KiB", bytes >> 10));
    let detail = format!("the locked-memory limit is {amount}");
    if limit.is_none_or(|bytes| bytes >= 8 << 20) {
        return Row::ok("locked memory", detail);
    }
    let remedy =
        "before using RDMA, raise it with `ulimit -l` or a memlock line in /etc/security/limits.conf";
    Row::note("locked memory", detail + ", which is too low for RDMA", remedy)
}
