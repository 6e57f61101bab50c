//! The small jobs that the doctor runs on the hosts.

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::net::{IpAddr, TcpStream};
use std::time::{Duration, Instant};

use if_addrs::IfAddr;
use ipnet::IpNet;
use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};
use shrimpi::start::Process;
use shrimpi_core::{Buffer, Comm, error};

use crate::VERSION;
use crate::table::{Row, Verdict};

/// The first argument of a probe.
pub const FLAG: &str = "--shrimpi-probe";

/// The sizes of the two transfers. The second takes many packets of the largest size.
pub const SMALL: usize = 8;
pub const LARGE: usize = 1 << 20;

/// What a host says about itself.
#[derive(Serialize, Deserialize)]
pub struct Survey {
    /// Its addresses that other hosts might reach, each with its prefix.
    pub networks: Vec<(IpAddr, u8)>,
    /// The port on which its sshd listens.
    pub ssh_port: u16,
    pub has_rdma: bool,
    pub rows: Vec<Row>,
}

/// Runs the probe that `arguments` name, and returns what is left to print.
pub fn run(arguments: &[OsString]) -> Result<String, String> {
    let words: Vec<&str> = arguments.iter().filter_map(|word| word.to_str()).collect();
    match words[..] {
        ["survey"] => {
            let bytes = postcard::to_stdvec(&survey()?).map_err(|error| error.to_string())?;
            std::io::stdout().write_all(&bytes).map_err(|error| error.to_string())?;
        }
        ["transfer"] => transfer().map_err(|error| error.to_string())?,
        ["knock", port, ref addresses @ ..] => return Ok(knock(port, addresses).unwrap_or_default().into()),
        _ => return Err(format!("{words:?} is not a probe")),
    }
    Ok(String::new())
}

fn survey() -> Result<Survey, String> {
    let mut interfaces =
        if_addrs::get_if_addrs().map_err(|error| format!("cannot list addresses: {error}"))?;
    interfaces
        .retain(|it| !it.is_loopback() && !matches!(it.ip(), IpAddr::V6(ip) if ip.is_unicast_link_local()));
    let network = |it: &if_addrs::Interface| match &it.addr {
        IfAddr::V4(address) => (it.ip(), address.prefixlen),
        IfAddr::V6(address) => (it.ip(), address.prefixlen),
    };
    let listed: Vec<_> =
        interfaces.iter().map(|it| format!("{} {}/{}", it.name, it.ip(), network(it).1)).collect();
    let listed = if listed.is_empty() { "loopback only".into() } else { listed.join(", ") };

    let (has_rdma, findings) = rdma()?;
    let mut rows = vec![Row::ok("version", VERSION), Row::ok("addresses", listed)];
    rows.extend(findings);
    if rows.iter().all(|row| row.check != "locked memory") {
        rows.push(locked_memory_without_rdma());
    }
    let ssh_port =
        std::env::var("SSH_CONNECTION").ok().and_then(|ends| ends.rsplit(' ').next()?.parse().ok());
    Ok(Survey {
        networks: interfaces.iter().map(network).collect(),
        ssh_port: ssh_port.unwrap_or(22),
        has_rdma,
        rows,
    })
}

#[cfg(feature = "verbs")]
fn rdma() -> Result<(bool, Vec<Row>), String> {
    let settings = shrimpi::settings::Settings::from_env().map_err(|error| error.to_string())?;
    let survey = shrimpi_verbs::survey(&settings.verbs);
    let rows = survey.findings.into_iter().map(|finding| match finding.remedy {
        Some(remedy) => Row::fault(finding.subject, finding.detail, remedy),
        None => Row::ok(finding.subject, finding.detail),
    });
    Ok((survey.usable, rows.collect()))
}

#[cfg(not(feature = "verbs"))]
fn rdma() -> Result<(bool, Vec<Row>), String> {
    let has_device =
        std::fs::read_dir("/sys/class/infiniband").is_ok_and(|mut devices| devices.next().is_some());
    let unused = Row::fault(
        "RDMA port",
        "there is a device, but this build cannot use it",
        "build with the `verbs` feature",
    );
    let row =
        if has_device { Row { verdict: Verdict::Note, ..unused } } else { Row::ok("RDMA port", "no device") };
    Ok((false, vec![row]))
}

/// Only RDMA locks memory, so without it a low limit is no fault.
fn locked_memory_without_rdma() -> Row {
    let limit = getrlimit(Resource::Memlock).maximum;
    let detail = format!(
        "the locked-memory limit is {}",
        limit.map_or("unlimited".into(), |n| format!("{} KiB", n >> 10))
    );
    if limit.is_none_or(|bytes| bytes >= 8 << 20) {
        return Row::ok("locked memory", detail);
    }
    let remedy =
        "before using RDMA, raise it with `ulimit -l` or a memlock line in /etc/security/limits.conf";
    Row {
        verdict: Verdict::Note,
        ..Row::fault("locked memory", detail + ", which is too low for RDMA", remedy)
    }
}

/// Sends each size from rank 0 to rank 1 and back. Rank 0 prints a line when the job has started, and
/// the seconds one way after each size, so that the output shows how far it got.
fn transfer() -> shrimpi_core::Result<()> {
    let process = Process::start()?;
    let world = process.world();
    let report = |line: &str| (world.rank() == 0).then(|| println!("{line}"));
    report("started");
    for (size, rounds) in [(SMALL, 20), (LARGE, 1)] {
        // The first round makes the connection, and touches the memory.
        round_trips(world, size, 1)?;
        report(&round_trips(world, size, rounds)?.as_secs_f64().to_string());
    }
    process.finalize()
}

fn round_trips(world: &Comm, size: usize, rounds: u32) -> shrimpi_core::Result<Duration> {
    let sent: Vec<u8> = (0..size).map(|at| (at % 251) as u8 + 1).collect();
    let (mut received, peer) = (vec![0; size], 1 - world.rank());
    // SAFETY: both vectors outlive the blocking calls, and only `incoming` is written.
    let (outgoing, incoming) =
        unsafe { (Buffer::bytes(sent.as_ptr(), size), Buffer::bytes(received.as_mut_ptr(), size)) };
    let began = Instant::now();
    for turn in 0..2 * rounds as usize {
        if turn % 2 == world.rank() {
            world.send(&outgoing, peer, 0)?;
        } else {
            let _ = world.recv(incoming.clone(), Some(peer), Some(0))?.ok()?;
        }
    }
    let one_way = began.elapsed() / (2 * rounds);
    if received == sent {
        Ok(one_way)
    } else {
        Err(error!(Other, "a message of {size} bytes arrived changed"))
    }
}

/// One of `addresses` that answers on `port`, even if only with a refusal.
fn knock<'a>(port: &str, addresses: &[&'a str]) -> Option<&'a str> {
    let port: u16 = port.parse().ok()?;
    let answers = |address: &str| {
        let connect = |ip: IpAddr| TcpStream::connect_timeout(&(ip, port).into(), Duration::from_secs(2));
        address.parse().is_ok_and(|ip| {
            connect(ip).map_or_else(|error| error.kind() == ErrorKind::ConnectionRefused, |_| true)
        })
    };
    addresses.iter().copied().take(8).find(|address| answers(address))
}

impl Survey {
    /// The addresses of `other` that this host does not have too, as both would a container bridge's.
    pub fn addresses_of(&self, other: &Survey) -> Vec<IpAddr> {
        let theirs = other.networks.iter().map(|&(address, _)| address);
        theirs.filter(|address| self.networks.iter().all(|(own, _)| own != address)).collect()
    }

    /// Whether `address` is in one of this host's networks.
    pub fn is_neighbour(&self, address: &IpAddr) -> bool {
        self.networks
            .iter()
            .any(|&(own, prefix)| IpNet::new(own, prefix).is_ok_and(|net| net.contains(address)))
    }
}
