//! Puts RDMA on top of TCP, and prints what it has to say.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use shrimpi_core::Result;
use shrimpi_core::transport::{Job, Transport};
use shrimpi_verbs::{Caching, Config, Notice};

use super::report::say;
use crate::settings::Settings;

/// Returns the transport and its card: `tcp` itself and no bytes, on a host without RDMA.
pub fn add_verbs(
    job: &Job,
    settings: &Settings,
    required: bool,
    tcp: Box<dyn Transport>,
) -> Result<(Box<dyn Transport>, Vec<u8>)> {
    let mut config = Config { required, ..settings.verbs.clone() };
    if cfg!(debug_assertions) && std::env::var_os("SHRIMPI_TEST_BLIND_CACHE").is_some() {
        config.caching = Caching::Blind;
    }
    let (speaker, debug) = (job.clone(), settings.debug);
    let notify = move |notice| match notice {
        Notice::Warning(text) if is_first_to_warn(&speaker) => say(speaker.rank, &format!("warning: {text}")),
        Notice::Detail(text) if debug => say(speaker.rank, &text),
        _ => {}
    };
    let Some(ports) = shrimpi_verbs::find(job, &config)? else {
        notify(Notice::Detail("does not use verbs: its host has no RDMA device or library".into()));
        return Ok((tcp, Vec::new()));
    };
    let (verbs, card) = shrimpi_verbs::open(job, &config, ports, tcp, notify)?;
    Ok((Box::new(verbs), card))
}

/// One fault is met by every pair of ranks on two hosts, and one warning is enough. The host's ranks
/// race for an abstract socket name, which leaves nothing behind.
fn is_first_to_warn(job: &Job) -> bool {
    let mut hasher = DefaultHasher::new();
    (job.secret, job.directory.host_name(job.rank)).hash(&mut hasher);
    let name = SocketAddr::from_abstract_name(format!("shrimpi-warned-{:x}", hasher.finish()));
    match name.and_then(|name| UnixListener::bind_addr(&name)) {
        Ok(claim) => {
            std::mem::forget(claim);
            true
        }
        Err(error) => error.kind() != ErrorKind::AddrInUse,
    }
}
