//! What becomes of the router's notices in a real job.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::sync::OnceLock;

use shrimpi_core::above_streams;
use shrimpi_core::transport::Job;
use shrimpi_verbs::wire::FaultKind;

use super::report::say;
use super::router::Notice;

static FIRST_FAULT: OnceLock<FaultKind> = OnceLock::new();

/// The first fault of RDMA that this rank has met in setting up a link, for the doctor.
pub fn rdma_fault() -> Option<FaultKind> {
    FIRST_FAULT.get().copied()
}

/// Prints details only if `debug`.
pub fn handler(job: &Job, debug: bool) -> impl Fn(Notice) + Send + 'static {
    let job = job.clone();
    move |notice| match notice {
        Notice::Warning(text) if is_first_to_warn(&job) => say(job.rank, &format!("warning: {text}")),
        Notice::Detail(text) if debug => say(job.rank, &text),
        Notice::Fault(kind) => _ = FIRST_FAULT.set(kind),
        _ => {}
    }
}

/// One fault is met by every pair of ranks on two hosts, and one warning is enough. The host's ranks
/// race for an abstract socket name, which leaves nothing behind.
fn is_first_to_warn(job: &Job) -> bool {
    let mut hasher = DefaultHasher::new();
    (job.secret, job.directory.host_name(job.rank)).hash(&mut hasher);
    let name = SocketAddr::from_abstract_name(format!("shrimpi-warned-{:x}", hasher.finish()));
    match name.and_then(|name| above_streams(|| UnixListener::bind_addr(&name))) {
        Ok(claim) => {
            std::mem::forget(claim);
            true
        }
        Err(error) => error.kind() != ErrorKind::AddrInUse,
    }
}
