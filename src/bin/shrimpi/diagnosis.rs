//! What the doctor makes of a probe's job: the likely cause, and its remedy.

use std::net::IpAddr;

use shrimpi_launcher::Captured;
use shrimpi_verbs::wire::FaultKind;

use crate::probe;
use crate::table::Row;
use crate::transfer::{Step, speeds};

/// A cause and its remedy.
type Diagnosis = (String, &'static str);

/// The row for a host that gave no survey. ssh exits with 255 for every fault, so only words tell which.
pub fn of_login(job: &Captured) -> Row {
    let complaint = String::from_utf8_lossy(&job.stderr).replace("mpiexec: ", "");
    let causes = [
        ("shrimpi version", "version", "install the same release at the same path on every host"),
        ("cannot be run", "version", "install shrimpi there, or on a file system that the hosts share"),
        ("refused", "ssh", "start sshd on that host, and let its port through the firewall"),
        ("Permission denied", "ssh", "give that user your public key with ssh-copy-id"),
        ("Host key", "ssh", "log in once by hand, and check and accept the host's key"),
        ("resolve", "ssh", "correct the name, or give the host's address"),
    ];
    let other = ("", "ssh", "check that the host is up, and that no firewall drops ssh");
    let (_, check, remedy) = causes.into_iter().find(|(sign, ..)| complaint.contains(sign)).unwrap_or(other);
    Row::fault(check, complaint, remedy)
}

/// The row for a transfer. One between two hosts comes with a way to learn why TCP did not connect.
pub fn of_transfer(transport: &str, job: &Captured, apart: Option<impl FnOnce() -> Diagnosis>) -> Row {
    let steps = probe::answers(&job.stdout);
    let stderr = String::from_utf8_lossy(&job.stderr);
    // The first line is the runtime's own account, if it gave one.
    let evidence = stderr.lines().next().unwrap_or_default();
    let stops_at_large = apart.is_some() && matches!(steps[..], [Step::Started, Step::Small(_)]);
    let are_large_lost = stops_at_large || steps.contains(&Step::Fault(FaultKind::LargeLost));
    let (cause, remedy) = match (transport, &steps[..], apart) {
        (_, [Step::Started, Step::Small(small), Step::Large(large)], _)
            if job.status == 0 && evidence.is_empty() =>
        {
            return Row::ok(transport, speeds([*small, *large]));
        }
        _ if steps.contains(&Step::Fault(FaultKind::LockedMemory)) => (
            "the locked-memory limit is too low".into(),
            "raise it with `ulimit -l` or in /etc/security/limits.conf",
        ),
        _ if are_large_lost => (
            "small packets pass, but large packets are dropped".into(),
            "set the same MTU on both hosts and on every switch between them",
        ),
        (shrimpi_tcp::NAME, [Step::Started], Some(why_no_connection)) => why_no_connection(),
        (shrimpi_verbs::NAME, ..) => (
            "RDMA does not work".into(),
            "check the ports, GIDs and switch, or set SHRIMPI_TRANSPORTS=shm,tcp",
        ),
        _ => ("the transfer failed".into(), "see the message above; SHRIMPI_DEBUG=1 shows more in a job"),
    };
    Row::fault(transport, format!("{cause}\n{evidence}"), remedy)
}

/// Tells a firewall from a missing network, by whether some address is `reached` otherwise.
pub fn of_no_connection(here: &str, there: &str, reached: Option<IpAddr>) -> Diagnosis {
    match reached {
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
