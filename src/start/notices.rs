//! What becomes of the router's notices in a real job.

use std::io::ErrorKind;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use shrimpi_core::above_streams;
use shrimpi_core::transport::Job;

use super::digest;
use super::report::say;
use super::router::Notice;

/// Prints details only if `debug`.
pub fn handler(job: &Job, debug: bool) -> impl Fn(Notice) + Send + 'static {
    let job = job.clone();
    move |notice| match notice {
        Notice::Warning(text) if is_first_to_warn(&job) => say(job.rank, &format!("warning: {text}")),
        Notice::Detail(text) if debug => say(job.rank, &text),
        _ => {}
    }
}

/// One fault is met by every pair of ranks on two hosts, and one warning is enough. The host's ranks
/// race for an abstract socket name, which leaves nothing behind.
fn is_first_to_warn(job: &Job) -> bool {
    let host = digest((job.secret, job.directory.host_name(job.rank)));
    let name = SocketAddr::from_abstract_name(format!("shrimpi-warned-{host:x}"));
    let claim = name.and_then(|name| above_streams(|| UnixListener::bind_addr(&name)));
    !claim.map(std::mem::forget).is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
}
