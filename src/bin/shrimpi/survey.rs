//! The probe that describes a host.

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
        shrimpi_tcp::interfaces().map_err(|error| error!(Other, "cannot list addresses: {error}"))?;
    interfaces.retain(|(_, network)| !network.addr().is_loopback());
    let listed = Vec::from_iter(interfaces.iter().map(|(name, network)| format!("{name} {network}")));
    let listed = if listed.is_empty() { "loopback only".into() } else { listed.join(", ") };

    let (has_rdma, findings) = rdma()?;
    let mut rows = vec![Row::ok("version", VERSION), Row::ok("addresses", listed), cpus()];
    rows.extend(findings);
    let ssh_port =
        std::env::var("SSH_CONNECTION").ok().and_then(|ends| ends.rsplit(' ').next()?.parse().ok());
    let networks = interfaces.into_iter().map(|(_, network)| network).collect();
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
    let (is_usable, findings) = shrimpi_verbs::survey(&shrimpi::settings::Settings::from_env()?.verbs);
    let has_limit = findings.iter().any(|(check, ..)| *check == "locked memory");
    let rows = findings.into_iter().map(|(check, detail, remedy)| match remedy {
        Some(remedy) => Row::fault(check, detail, remedy),
        None => Row::ok(check, detail),
    });
    Ok((is_usable, rows.chain((!has_limit).then(locked_memory_without_rdma)).collect()))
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
